"""Pointwise intervals that allow for autocorrelated errors.

A local quantile fit has the variance J^-1 Lambda J^-1. J weighs x x' by the error density at zero,
and Lambda is the variance of the weighted sum of the scores x psi(e). Neighbours in time get nearly
the same weight, so every autocovariance of the scores counts in Lambda; the formula for independent
errors leaves them out. A curve tuned for accuracy has a bias as large as its noise, so intervals
are built around a fit with a narrower window.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from martingauge.estimators.quantile.sample import Curve, Sample
from martingauge.estimators.quantile.solver import Floats, quantile_regression

UNDERSMOOTHING = 0.5
FEWEST_IN_TAIL = 8  # rows of a window beyond the fit, for each coefficient
MOST_WINDOWS = 2000


@dataclass(frozen=True)
class Spread:
    """A covariance matrix, and the degrees of freedom of the Student law that goes with it."""

    covariance: Floats
    freedom: float

    def margins(self, level: float, contrasts: Floats) -> Floats:
        """Half the width of the interval for each row of contrasts times the coefficients."""
        if np.isinf(self.covariance).any():
            return np.full(len(contrasts), np.inf)
        sizes = abs(contrasts).max(axis=1)  # taken out first, since their squares may overflow
        unit = contrasts / sizes[:, None]
        errors = sizes * np.sqrt(abs(np.einsum("ij,jk,ik->i", unit, self.covariance, unit)))
        return np.asarray(stdtrit(self.freedom, (1 + level) / 2) * errors)


def _residual_bandwidth(residual: Floats, tau: float, effective: float) -> float:
    """Hall and Sheather's (1988) bandwidth on the residuals' scale, widened past any ties."""
    z = ndtri(tau)
    shape = 1.5 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1))
    reach = (ndtri(0.975) ** 2 * shape / effective) ** (1 / 3)
    while True:
        low, high = np.quantile(residual, [max(tau - reach, 0), min(tau + reach, 1)])
        if high > low or reach > 1:
            return float(high - low) / (2 * 3**0.5)
        reach *= 2


def _lag_window(scores: Floats, effective: float) -> int:
    """Twice Andrews' (1991) Bartlett window for the most persistent score, within limits."""
    lagged, power = (scores[1:] * scores[:-1]).sum(axis=0), (scores**2).sum(axis=0)
    rho = np.clip(np.max(lagged / np.maximum(power, 1e-300)), 0, 0.97)
    andrews = 1.1447 * (2 * rho / (1 - rho**2)) ** (2 / 3)
    return int(np.ceil(min(max(1.5, 2 * andrews) * effective ** (1 / 3), effective / 3)))


def sandwich(x: Floats, residual: Floats, w: Floats, tau: float, robust: bool = True) -> Spread:
    """The spread of a fit with weights w that sum to 1, on consecutive rows.

    It is zero if the fit is exact, and infinite if the rows do not determine the coefficients.
    """
    p, effective = x.shape[1], 1 / float(w @ w)
    unknown = Spread(np.full((p, p), np.inf), 1.0)
    if len(w) <= p:
        return unknown
    residual = np.where(abs(residual) < 1e-12, 0, residual)
    free = np.argsort(abs(residual))[
        p:
    ]  # p rows are fitted exactly, and say nothing of the density
    bandwidth = _residual_bandwidth(residual, tau, effective)
    if bandwidth == 0:
        return Spread(np.zeros((p, p)), np.inf)
    bump = w[free] * np.exp(-0.5 * np.minimum(abs(residual[free]) / bandwidth, 30) ** 2)
    hessian = (x[free].T * bump) @ x[free] / (bandwidth * np.sqrt(2 * np.pi))
    eigenvalues = np.linalg.eigvalsh(hessian)
    if eigenvalues[0] <= 1e-13 * eigenvalues[-1] or bump.sum() < 1e-12:
        return unknown
    influence = np.linalg.solve(hessian, x.T * w).T
    noise = 2 * (bump @ bump) / bump.sum() ** 2  # of the density, as 1 / degrees of freedom
    if not robust:
        return Spread(tau * (1 - tau) * influence.T @ influence, 1 / noise)
    # Rows on the fit share the score that balances the rest, as they must at a minimum.
    signs = tau - (residual < 0)
    if (tied := residual == 0).any():
        signs[tied] = np.clip(-(w[~tied] @ signs[~tied]) / (w[tied].sum() or 1), tau - 1, tau)
    scores = influence * signs[:, None]
    lags = _lag_window(scores, effective)
    running = np.cumsum(np.pad(scores, ((lags, lags - 1), (0, 0))), axis=0)
    sums = running[lags:] - running[:-lags]  # the Bartlett sum is the mean square of moving sums
    hidden = (tau * (1 - tau) - signs[tied] ** 2).clip(0)  # the variance that ties conceal
    covariance = sums.T @ sums / lags + (influence[tied].T * hidden) @ influence[tied]
    share = lags / effective  # the fit absorbs about this much of the scores' long-run variance
    return Spread(covariance / (1 - share + share**2 / 3), 1 / (noise + share / 1.5))


@dataclass(frozen=True)
class Band:
    """The undersmoothed fit, and its spread at some times."""

    centre: Curve
    times: Floats
    spreads: list[Spread]


def _triangle(sample: Sample, centre: int, reach: float) -> tuple[slice, Floats]:
    """The rows within `reach` moments of `centre`, and their weights: the limit of spun Haar."""
    ends = [int(np.floor(centre - reach)) + 1, int(np.ceil(centre + reach))]
    rows = slice(*sample.starts[np.clip(ends, 0, len(sample.moments))])
    w = reach - abs(sample.moment_of_row[rows] - centre)
    return rows, w / w.sum()


def band(sample: Sample, tau: float, curve: Curve, width: float, robust: bool) -> Band:
    """The band for a tuned `curve` whose estimates each draw on `width` moments."""
    (n, p), moments = sample.x.shape, len(sample.moments)
    reach = max(UNDERSMOOTHING * width, 1.0)
    enough = max(FEWEST_IN_TAIL * p / min(tau, 1 - tau) * moments / n, 4 * moments / MOST_WINDOWS)
    count = min(moments, int(4 * moments / max(reach, enough)) + 2)
    centres = np.linspace(0, moments - 1, count).round().astype(int)
    times, spreads = sample.moments[centres], []
    if reach >= enough:
        coef = np.empty((count, p))
        for k, centre in enumerate(centres):
            rows, w = _triangle(sample, centre, reach)
            x, y = sample.x[rows], sample.y[rows]
            coef[k] = quantile_regression(x, y, tau, w)
            spreads.append(sandwich(x, y - x @ coef[k], w, tau, robust))
        return Band(Curve(times, coef), times, spreads)

    # The window is too small for a fit or a variance of its own. Keep the tuned curve, learn the
    # noise from its residuals in a wider window, and scale that up to the small one. Smoothing
    # leaves residuals negatively correlated, which must not be allowed to narrow the band.
    residual = sample.residuals(curve(sample.time))
    for centre in centres:
        (rows, w), (_, small) = _triangle(sample, centre, enough), _triangle(sample, centre, reach)
        both = [sandwich(sample.x[rows], residual[rows], w, tau, kind) for kind in (False, robust)]
        wider = max(both, key=lambda spread: spread.covariance.trace())
        spreads.append(Spread(wider.covariance * (small @ small) / (w @ w), wider.freedom))
    return Band(curve, times, spreads)

"""Strongly mixing regressions, and the wavelet estimate of them at one time.

The covariates are an intercept and a Gaussian AR(1); the errors are another AR(1), shifted to have
their tau-quantile at zero. Both come from the PyMC model in `sim.covariates`, scaled to variance 1.
So J is the normal density at that quantile times the identity, and the long-run variance of the
scores has a closed form. An estimate at one time needs only the rows with a weight, so only those
are drawn.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri, owens_t

from martingauge.checks.exhibits import Cell
from martingauge.estimators.arrays import Floats
from martingauge.estimators.quantile.sample import Sample
from martingauge.estimators.quantile.wavelets import WaveletKernel, scaling, weighted_fits
from martingauge.sim.covariates import gaussian_ar1

COVARIATE_MEMORY = 0.5
ROWS_IN_CHUNK = 250_000


def smooth_coefficients(time: Floats) -> Floats:
    return np.column_stack([np.sin(2 * np.pi * time), 1 + time**2])


def grid(n: int, power: int = 1) -> Sample:
    """The times u^power for even u, as a sample with no data."""
    return Sample(np.empty((n, 0)), np.empty(n), ((np.arange(n, dtype=float) + 0.5) / n) ** power)


_ar1 = lru_cache(maxsize=8)(gaussian_ar1)  # a process keeps its prepared loops


def _unit_ar1(a: float, rng: np.random.Generator, size: int, n: int) -> Floats:
    return np.asarray(_ar1(a).process.paths(rng, size, n, ["X"])["X"] * np.sqrt(1 - a * a))


@dataclass(frozen=True)
class ARDesign:
    """A regression whose errors have the autocorrelation `memory`, at the times u^`power`."""

    wavelet: str = "haar"
    tau: float = 0.5
    memory: float = 0.5
    power: int = 1

    @property
    def parameters(self) -> dict[str, Cell]:
        times = "even" if self.power == 1 else f"u^{self.power}"
        return {"wavelet": self.wavelet, "τ": self.tau, "AR": self.memory, "times": times}

    @property
    def density(self) -> float:
        return float(np.exp(-(ndtri(self.tau) ** 2) / 2) / np.sqrt(2 * np.pi))

    def kappa(self, t: float) -> float:
        """One over the density of the times."""
        return float(self.power * t ** (1 - 1 / self.power))

    def long_run_variances(self) -> Floats:
        """The diagonal of Lambda. Owen's T gives the probability of two negative errors."""
        lags, tau = np.arange(1, 400), self.tau
        rho = self.memory**lags
        covariances = tau * (1 - tau) - 2 * owens_t(ndtri(tau), np.sqrt((1 - rho) / (1 + rho)))
        factors = np.array([np.ones(len(lags)), COVARIATE_MEMORY**lags])
        return np.asarray(tau * (1 - tau) + 2 * factors @ covariances)

    def draw(self, rng: np.random.Generator, size: int, time: Floats, coef: Floats) -> Sample:
        """`size` independent samples, one after the other."""
        covariate = _unit_ar1(COVARIATE_MEMORY, rng, size, len(time))
        noise = _unit_ar1(self.memory, rng, size, len(time)) - ndtri(self.tau)
        y = coef[:, 0] + coef[:, 1] * covariate + noise
        x = np.column_stack([np.ones(covariate.size), covariate.ravel()])
        return Sample(x, y.ravel(), np.tile(time, size))

    def fit_each(self, samples: Sample, weights: Floats) -> Floats:
        """The estimate from each run of len(weights) rows."""
        rows, size = len(samples.y), len(samples.y) // len(weights)
        entries = (np.tile(weights, size), np.arange(rows), np.arange(0, rows + 1, len(weights)))
        return weighted_fits(samples, self.tau, csr_array(entries, (size, rows)))[0]


@lru_cache(maxsize=32)
def window(design: ARDesign, n: int, level: int, t: float) -> tuple[Floats, Floats]:
    """The times of the consecutive rows that have a weight at t, and those weights."""
    times = grid(n, design.power)
    weights = (
        WaveletKernel(times, scaling(design.wavelet), level).weights(np.array([t])).toarray()[0]
    )
    first, last = np.flatnonzero(abs(weights) > 1e-14)[[0, -1]]
    return times.time[first : last + 1].copy(), weights[first : last + 1].copy()

"""The weight of the noise's tail, and its exponential moment, from draws alone.

If a tail is exponential, its weighted spacings are exponential with one mean. Those are the gaps
between the largest values, each times its rank. Under a tail like x^(−1/ξ) the mean grows like
rank^(−ξ). That regression is fitted to |ζ| and to ζ². All of this takes the tail to go on as it
does among the largest draws, which no sample can show.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special
from scipy.optimize import minimize_scalar

from martingauge.theory.language.floats import Array

from ..stability.noise import Noise
from .derived import finite_noise

#: A tail is at most so many values, and at most this share of them.
LONGEST_TAIL, TAIL_SHARE = 4_000, 0.1
SHORTEST_TAIL = 50
#: A mixture of light tails looks like a power where one gives way to the next. So a power must show
#: in a tail's outer part and, by itself, in an inner part that is this much longer.
INNER = 8
#: Under a power the gaps between the few largest values vary more than the model allows.
ERRATIC = 8
#: A tail with fewer distinct values is taken to end at the largest.
FEWEST_LEVELS = 4
#: The model is refused at this level, and fitted again to a quarter as many values.
MISFIT = 1e-3
#: Tails such as χ²'s are exponential, yet show a ξ of up to the first at the depths that draws
#: reach. A gamma law with a small shape shows up to the second.
LIGHT_SHAPE, HEAVY_SHAPE = 0.02, 0.05
#: Above this, a tail is not taken for a light one, however wide the estimate's limits are.
DOUBTFUL_SHAPE = 0.15
STANDARD_ERRORS = 3  # of the limits for γ, and of doubt about a shape
CELLS = 40  # in the body of the fitted law
TAIL_NODES = 16  # of Gauss and Laguerre's rule, for its exponential tail


@dataclass(frozen=True)
class TailFit:
    """The shape ξ among the largest `count` values. It `fits` if the model describes them."""

    shape: float
    error: float
    count: int
    fits: bool = True

    @property
    def is_light(self) -> bool:
        return self.shape <= min(LIGHT_SHAPE + STANDARD_ERRORS * self.error, DOUBTFUL_SHAPE)

    @property
    def excess(self) -> float:
        """By how many standard errors the shape is that of a power."""
        return (self.shape - HEAVY_SHAPE) / self.error if self.fits else -math.inf


class Tail:
    """The largest values of |ζ|, in falling order, out of `total`."""

    def __init__(self, values: Array) -> None:
        self.total = len(values)
        kept = min(INNER * LONGEST_TAIL, int(TAIL_SHARE * self.total)) + 1
        self.top = np.sort(np.partition(np.abs(values), -kept)[-kept:])[::-1]

    @cached_property
    def fit(self) -> TailFit:
        """On the longest tail that the model describes, or else on the shortest."""
        found = _fitted(self.top[: LONGEST_TAIL + 1])
        while not found.fits and found.count >= 4 * SHORTEST_TAIL:
            found = _fitted(self.top[: found.count // 4 + 1])
        return found

    @cached_property
    def power(self) -> TailFit:
        """On the longest tail, whether or not the model describes it."""
        return _fitted(self.top[: LONGEST_TAIL + 1], ERRATIC)

    def is_heavy(self, level: float) -> bool:
        """Whether it falls off like a power, at this level, and in both of its parts."""
        outer = len(self.top) // INNER
        parts = _fitted(self.top[: outer + 1], ERRATIC), _fitted(self.top, outer)
        is_in_both = all(part.excess > STANDARD_ERRORS for part in parts)
        return is_in_both and self.power.excess > -special.ndtri(level)

    @property
    def is_gaussian(self) -> bool:
        """Whether ζ² has an exponential tail, by being nearer to that than Laplace's square is."""
        top = self.top[: self.fit.count + 1]
        laplace = 1 / (math.log(self.total / len(top)) + 2)
        return _fitted(top**2).shape <= laplace / 2


def _fitted(top: Array, skipped: int = 0) -> TailFit:
    """By maximum likelihood, on the gaps between these values but for the first few."""
    count = len(top) - 1
    levels, first, ties = np.unique(-top, return_index=True, return_counts=True)
    if len(levels) < FEWEST_LEVELS:
        return TailFit(-math.inf, 1.0, count)
    spread = np.interp(np.arange(count + 1), first + ties - 1, levels)  # ties are spread out evenly
    ranks = np.arange(skipped + 1, count + 1)
    gaps, depths = ranks * np.diff(spread[skipped:]), np.log(count / ranks)
    if not gaps.any():
        return TailFit(-math.inf, 1.0, count)
    depths -= depths.mean()
    found = minimize_scalar(lambda x: np.log(gaps @ np.exp(-x * depths)), bounds=(-2, 5))
    scaled = gaps * np.exp(-found.x * depths)
    # In blocks of ranks that double, each mean should be the same. This is their deviance.
    blocks = np.maximum(np.log2(ranks / max(ranks[0], 4)), 0).astype(int)
    sizes = np.bincount(blocks)
    means = np.bincount(blocks, scaled) / sizes / scaled.mean()
    deviance = -2 * sizes @ np.log(np.maximum(means, 1e-300))
    fits = special.chdtrc(max(len(sizes) - 2, 1), deviance) > MISFIT
    return TailFit(float(found.x), 1 / math.sqrt(depths @ depths), count, bool(fits or found.x < 0))


@dataclass(frozen=True)
class FittedNoise:
    """The drawn law with a fitted tail, and approximate limits for its γ."""

    noise: Noise
    low: float
    high: float


def fitted_noise(values: Array, alpha: int, size: float) -> FittedNoise:
    """The law of `size` times the values. Beyond the largest ones, |ζ|^α is exponential."""
    tail = Tail(values)
    top = tail.top[: min(tail.fit.count, LONGEST_TAIL // 2) + 1] ** alpha
    is_continuous = len(top) > SHORTEST_TAIL and len(np.unique(top)) > 0.9 * len(top)
    is_far = np.abs(values) ** alpha > (top[-1] if is_continuous else np.inf)
    body, far = values[~is_far], values[is_far]
    cells = np.digitize(body, np.linspace(body.min(), body.max(), CELLS + 1)[1:-1])
    counts, sums, squares = (np.bincount(cells, x) for x in (None, body, body**2))
    counts, sums, squares = (x[counts > 0] for x in (counts, sums, squares))
    middles, widths = sums / counts, np.sqrt(np.maximum(squares / counts - (sums / counts) ** 2, 0))
    nodes, weights = special.roots_laguerre(TAIL_NODES)

    def with_tail(stretch: float) -> Noise:
        """Two atoms keep the mean and the variance of each cell."""
        atoms, masses = [middles - widths, middles + widths], [counts / 2, counts / 2]
        for side in (-1, 1) if far.size else ():
            atoms.append(
                side * (top[-1] + stretch * (top[:-1] - top[-1]).mean() * nodes) ** (1 / alpha)
            )
            masses.append(np.count_nonzero(side * far > 0) * weights)
        points, chances = np.concatenate(atoms), np.concatenate(masses)
        return finite_noise(size * points[chances > 0], chances[chances > 0], alpha)

    # Besides chance: the scale of a tail such as χ²'s has yet to move by about half of 1/depth.
    doubt = STANDARD_ERRORS / math.sqrt(len(top)) + 0.5 / math.log(len(values) / len(top))
    noise = with_tail(1.0)
    mu = noise.constants["mu"]
    payoffs = np.exp(
        mu * size**alpha * np.minimum(np.abs(values) ** alpha, np.abs(body).max() ** alpha)
    )
    error = STANDARD_ERRORS * payoffs.std() / math.sqrt(len(values))
    low, high = (with_tail(math.exp(side * doubt)).moment(mu) + side * error for side in (-1, 1))
    return FittedNoise(noise, max(low, 1.0), high)

"""Confidence limits for a mean or a median that are valid at every sample size.

Counts get Clopper and Pearson's limits. Other values get a betting limit. Stake a share f of one's
wealth on each value y ≥ 0 against the mean m: wealth is multiplied by 1 + f(y/m − 1), and if m is
right it reaches 1/α with probability at most α. Fan, Grama and Liu's inequality bounds that wealth
from below by the first two moments, so chunks need send back nothing else. It is an empirical
Bernstein limit that needs a bound on one side only: a floor for a lower limit, a cap for an upper
one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import scipy

from martingauge.theory.language.floats import Array

STAKE_RATIO = 1.7  # the odds of the shares that are tried differ by this factor
BOLDEST_ODDS = 10.0


@dataclass(frozen=True)
class Moments:
    """The mean of some values, and their mean squared distance from it. `+` pools two samples."""

    count: int
    mean: float
    variance: float

    @classmethod
    def of(cls, values: Array) -> Moments:
        return cls(len(values), float(values.mean()), float(values.var()))

    def __add__(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(count, self.mean + share * gap, variance)

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return math.sqrt(self.variance / self.count)


def clopper_pearson(hits: float, count: int, level: float) -> tuple[float, float]:
    """Limits for a probability. Each of them is wrong with probability at most `level`."""
    low = scipy.special.betaincinv(hits, count - hits + 1, level) if hits > 0 else 0.0
    high = scipy.special.betainccinv(hits + 1, count - hits, level) if hits < count else 1.0
    return float(low), float(high)


def median_limits(values: Array, level: float) -> tuple[float, float, float]:
    """The median of independent values, between one-sided confidence limits at this `level`.

    They are the order statistics of the sign test, and infinite if the values are too few.
    """
    ordered = np.pad(np.sort(values), 1, constant_values=(-np.inf, np.inf))
    rank = np.count_nonzero(scipy.special.bdtr(np.arange(len(values)), len(values), 0.5) <= level)
    return float(ordered[rank]), float(np.median(values)), float(ordered[-1 - rank])


def lower_limit(sample: Moments, level: float) -> float:
    """For independent values that are at least 0. It passes the mean with probability ≤ `level`."""
    return sample.mean - _distance(sample.count, sample.mean, sample.variance, level)


def upper_limit(sample: Moments, cap: float, level: float) -> float:
    """For independent values that are at most `cap`."""
    return sample.mean + _distance(sample.count, cap - sample.mean, sample.variance, level)


def _distance(count: int, mean: float, variance: float, level: float) -> float:
    """The least d for which some stake wins against mean − d: the small root of a quadratic."""
    if mean <= 0:
        return 0.0
    stakes = math.ceil(math.log(BOLDEST_ODDS * count, STAKE_RATIO))
    odds = BOLDEST_ODDS / STAKE_RATIO ** np.arange(stakes)
    share = odds / (1 + odds)
    cost, goal = -np.log1p(-share) - share, math.log(stakes / level) / count
    a, b, c = share + cost + goal, share + 2 * goal, cost * (variance / mean / mean) + goal
    wins = b * b >= 4 * a * c
    roots = 2 * c[wins] / (b[wins] + np.sqrt((b * b - 4 * a * c)[wins]))
    return mean * float(roots.min(initial=1.0))

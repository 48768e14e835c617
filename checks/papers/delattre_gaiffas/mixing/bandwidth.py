"""The random bandwidth H_w of (17), on simulated paths of a covariate.

H_w is the least h within which the path has `needed(h)` points. The count rises with h and the
need falls, so a bisection over the sorted distances finds it, with no grid of bandwidths.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from martingauge.sim.executor import Executor, Key
from martingauge.sim.process import Simulator
from martingauge.theory.language.floats import Array
from martingauge.theory.paper.rates import Rates

STEPS_PER_CHUNK = 1_000_000
DEPTHS = np.linspace(0, 30, 30_001)  # values of log(h0/h), between which `needed` is interpolated
NEAR_SHARE = 8  # H_w seldom holds more than one point in so many, so only those are sorted at first


@lru_cache(maxsize=8)
def _log_needs(rates: Rates) -> Array:
    return np.asarray(np.log(rates.needed(rates.h0 * np.exp(-DEPTHS))))


def _reaches(count: Array | int, distance: Array, rates: Rates) -> Array:
    """Whether the search for H_w ends at or before the point of this rank and distance."""
    with np.errstate(all="ignore"):
        return np.asarray((distance > rates.h0) | (count >= rates.needed(distance)))


def sort_nearest(distances: Array, moduli: Sequence[Rates]) -> None:
    """Sort each row in place, as far as the bandwidth of any of the `moduli` reaches."""
    near = -(-distances.shape[1] // NEAR_SHARE)
    distances.partition(near - 1)
    distances[:, :near].sort()
    settled = np.all([_reaches(near, distances[:, near - 1], rates) for rates in moduli], axis=0)
    for row in np.flatnonzero(~settled):
        distances[row, near:].sort()


def bandwidths(distances: Array, rates: Rates) -> Array:
    """H_w for each row of distances, sorted as far as it reaches. It is infinite where Ω₀ fails."""
    size, n = distances.shape
    rows = np.arange(size)
    short, enough = np.zeros(size, dtype=int), np.full(size, n + 1)
    with np.errstate(all="ignore"):
        while (unsettled := enough - short > 1).any():
            count = np.clip((short + enough) // 2, 1, n)
            done = _reaches(count, distances[rows, count - 1], rates)
            short = np.where(unsettled & ~done, count, short)
            enough = np.where(unsettled & done, count, enough)
        # Either the next point completes the count, or the need falls to the count before it.
        reach = np.where(short < n, distances[rows, np.minimum(short, n - 1)], np.inf)
        falls = rates.h0 * np.exp(-np.interp(np.log(short), _log_needs(rates), DEPTHS))
    falls = np.where(short >= rates.needed(rates.h0), falls, np.inf)
    return np.asarray(np.minimum(np.where(reach <= rates.h0, reach, np.inf), falls))


def draw_bandwidths(
    executor: Executor, key: Key, process: Simulator, moduli: Sequence[Rates], n: int, paths: int
) -> Array:
    """H_w on so many paths of n points, with a row for each of the `moduli`."""
    task = partial(_chunk, process, moduli, n)
    return np.hstack(list(executor.chunks(task, key, paths, math.ceil(STEPS_PER_CHUNK / n))))


def _chunk(
    process: Simulator, moduli: Sequence[Rates], n: int, rng: np.random.Generator, size: int
) -> Array:
    paths = process.paths(rng, size, n, ["X"])["X"]
    return bandwidths_of(np.abs(paths, out=paths), moduli)


def bandwidths_of(distances: Array, moduli: Sequence[Rates]) -> Array:
    """H_w on each path, with a row for each of the `moduli`. It reorders the distances."""
    sort_nearest(distances, moduli)
    return np.array([bandwidths(distances, rates) for rates in moduli])


def rate_ratios(drawn: Array, rates: Rates, n: int) -> Array:
    """w(H_w)/w(h_w), which is infinite where Ω₀ fails."""
    return np.asarray(rates.w(drawn) / rates.rate(n))


def failures(ratios: Array) -> int:
    """The number of paths outside Proposition 1's event."""
    return int(np.count_nonzero((ratios < 1 / 4) | (ratios > 4)))

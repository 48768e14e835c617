"""How the noise's mean and spread vary with the past, from draws alone.

The steps are sorted into groups by something that is known before them. A martingale difference has
the mean 0 in every such group, and a betting limit tests that under any dependence. The limit needs
a bound on the noise, for which twice the largest draw stands in: no sample can rule out a rarer and
larger value that would restore the mean.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import signal

from martingauge.checks.exhibits import Plot, Series
from martingauge.checks.montecarlo.confidence import Moments, lower_limit
from martingauge.checks.verdict import Case
from martingauge.theory.language.floats import Array

from .paths import Paths
from .stationarity import cross_correlation, quantiles

#: The quantiles between the groups. The outer ones show what happens after an extreme past.
CUTS = (0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999)
MOST_LAGS = 500
MEMORY = 0.85  # of the moving average of squares, as in a typical GARCH process
CANDIDATES = 20  # of a family's groups, those with the largest scores get a limit
FEWEST_IN_A_GROUP = 200  # steps, for its spread to be estimated
STANDARD_ERRORS = 5  # by which two spreads must differ, as some hundred pairs are compared
#: A spread that gains this much from the second most extreme group to the last has not settled.
GROWTH = 1.1
#: Two features that mark a time and not a state, so that no new draw has a more extreme value.
STEP, SEASON = "the step's number", "the excess of this step's squares on earlier paths"


@dataclass(frozen=True, eq=False)
class Groups:
    """Steps sorted by `label`. Each group has its count, and its sums of ζ, ζ² and ζ⁴."""

    label: str
    edges: Array
    codes: Array
    counts: Array
    sums: Array
    squares: Array
    fourths: Array

    def words(self, index: int) -> str:
        low, high = np.pad(self.edges, 1, constant_values=(-np.inf, np.inf))[index : index + 2]
        ends = [
            f"{word} {x:.4g}" for word, x in (("over", low), ("at most", high)) if abs(x) < np.inf
        ]
        return f"{self.label} is {' and '.join(ends) or 'anything'}"

    def spreads(self) -> tuple[Array, Array]:
        """Limits for the mean square in each group. They are NaN in one that is too small."""
        counts = np.where(self.counts >= FEWEST_IN_A_GROUP, self.counts, np.nan)
        means = self.squares / counts
        errors = STANDARD_ERRORS * np.sqrt(np.maximum(self.fourths / counts - means**2, 0) / counts)
        return means - errors, means + errors


class Dependence:
    """The noise of some paths, in groups. It is held in units of its root mean square, `size`."""

    def __init__(self, paths: Paths, size: float) -> None:
        self.size, self._running = size, paths.running
        self._noise = paths.series["noise"] / size
        self.values = self._taken(self._noise)
        self._reach = 2 * float(np.abs(self.values).max())
        squares = self.values**2
        powers = (None, self.values, squares, squares**2)
        self.groups = [self._grouped(label, x, powers) for label, x in _features(paths)]

    def _taken(self, values: Array) -> Array:
        return values.ravel() if self._running is None else values[self._running]

    def _grouped(self, label: str, feature: Array, powers: tuple[Array | None, ...]) -> Groups:
        taken = self._taken(np.broadcast_to(feature, self._noise.shape))
        edges = np.unique(quantiles(taken, [*CUTS]))
        codes = np.zeros(len(taken), np.uint8)
        for edge in edges:
            codes += taken > edge
        return Groups(label, edges, codes, *(np.bincount(codes, x, len(edges) + 1) for x in powers))

    def _sure_part(self, total: float, squares: float, level: float) -> float:
        """A lower limit for the size of a sum's conditional mean. It may be negative."""
        count = len(self.values)
        mean = abs(total) / count
        shifted = Moments(count, mean + self._reach, max(squares / count - mean**2, 0.0))
        return count * (lower_limit(shifted, level / 2) - self._reach)

    def resolution(self, level: float) -> float:
        """The least mean that would be found, as a share of the noise's size."""
        return -self._sure_part(0.0, len(self.values), level / 4) / len(self.values)

    def mean_off_zero(self, level: float) -> Case | None:
        """The clearest case of a mean that is not 0. A false one has at most this chance."""
        for words, counts, sums, squares, share in self._families():
            scores = np.abs(sums) / (np.sqrt(squares) + self._reach)
            for index in np.argsort(-scores)[:CANDIDATES]:
                sure = self._sure_part(sums[index], squares[index], level * share / len(sums))
                if sure > 0:
                    mean = self.size * sums[index] / counts[index]
                    error = abs(mean) - self.size * sure / counts[index]
                    note = f"{words(index)} is {mean:.3g} ± {error:.2g}, not 0."
                    return Case(left=mean, left_error=error, right=0.0, note=note)
        return None

    def _families(self) -> Iterator[tuple[Callable[[int], str], Array, Array, Array, float]]:
        """Sums of ζ under predictable weights: their words, counts, sums, squares and level."""
        noise, whole = self._noise, self.groups[0]
        count, total, square = (
            x.sum(keepdims=True) for x in (whole.counts, whole.sums, whole.squares)
        )
        yield lambda _: "The noise's mean", count, total, square, 1 / 4
        for x in sorted(self.groups, key=_largest_score, reverse=True):
            words = partial(_given, x)
            yield words, x.counts, x.sums, x.squares, 1 / 4 / len(self.groups)
        running = np.ones(noise.shape, bool) if self._running is None else self._running
        columns = running.sum(axis=0), noise.sum(axis=0), np.square(noise).sum(axis=0)
        yield (lambda k: f"The noise's mean at step {k + 1:,}", *columns, 1 / 4)
        lags = np.arange(1, min(noise.shape[1], MOST_LAGS + 1))
        if lags.size:
            counts, squares = (np.cumsum(x[::-1])[::-1][lags] for x in columns[::2])
            yield _lagged, counts, _sign_correlations(noise)[lags], squares, 1 / 4

    def widest(self) -> tuple[str, Array] | None:
        """The group in which the noise is surely widest, if it is wider there than overall."""
        lows = [np.nan_to_num(x.spreads()[0]) for x in self.groups]
        groups, low = max(zip(self.groups, lows, strict=True), key=lambda pair: pair[1].max())
        index = int(low.argmax())
        return (groups.words(index), self.values[groups.codes == index]) if low[index] > 1 else None

    def still_growing(self) -> str:
        """The words for an outermost group in which the spread still grows, if there is one."""
        for groups in (x for x in self.groups if x.label not in (STEP, SEASON)):
            low, high = groups.spreads()
            known = np.flatnonzero(np.isfinite(low))
            for outer, inner in (known[:2], known[:-3:-1]) if len(known) > 3 else ():
                if low[outer] > GROWTH**2 * max(high[inner], 1):
                    return groups.words(outer)
        return ""

    def plot(self) -> Plot:
        """The mean and the spread along the feature on which the mean seems to depend most."""
        groups = max(self.groups, key=_largest_score)
        shown = groups.counts >= FEWEST_IN_A_GROUP
        counts, x = groups.counts[shown], np.flatnonzero(shown) + 1
        mean, spread = groups.sums[shown] / counts, np.sqrt(groups.squares[shown] / counts)
        mean, spread, bars = (self.size * y for y in (mean, spread, 2 * spread / np.sqrt(counts)))
        return Plot(
            title="The noise, given the past",
            x_label=f"group, from low to high values of {groups.label}",
            y_label="noise",
            series=(
                Series(
                    label="mean", x=x, y=mean, low=mean - bars, high=mean + bars, style="points"
                ),
                Series(label="root mean square", x=x, y=spread),
            ),
            caption=f"Of {len(self.groups)} ways to group the steps, this one has the mean that is "
            "furthest from 0. Bars span two standard errors either way.",
        )


def _largest_score(groups: Groups) -> float:
    return float(np.max(np.abs(groups.sums) / np.sqrt(groups.squares + 1)))


def _given(groups: Groups, index: int) -> str:
    return f"The mean depends on the past. Where {groups.words(index)}, the noise's mean"


def _lagged(index: int) -> str:
    return (
        f"The mean depends on the past. Times its own sign at the lag {index + 1}, the noise has a "
        "mean that"
    )


def _sign_correlations(noise: Array) -> Array:
    """For each lag, the sum of the noise times the sign that it had so many steps before."""
    blocks = np.array_split(noise, math.ceil(len(noise) * (noise.shape[1] + MOST_LAGS) / 1e6))
    return np.asarray(sum(cross_correlation(x, np.sign(x), MOST_LAGS) for x in blocks))


def _features(paths: Paths) -> Iterator[tuple[str, Array]]:
    """Things that are known before each step, with their names."""

    def before(values: Array, lag: int = 1) -> Array:
        return np.pad(values, ((0, 0), (lag, 0)))[:, :-lag]

    noise = paths.series["noise"]
    steps = np.arange(1.0, noise.shape[1] + 1)
    yield "the last noise", before(noise)
    yield "the noise before the last", before(noise, 2)
    yield "the product of the last two noises", before(noise) * before(noise, 2)
    yield "the sum of the noise so far, over √k", before(np.cumsum(noise, axis=1) / np.sqrt(steps))
    squares = noise**2
    yield "the recent mean square", before(signal.lfilter([1 - MEMORY], [1, -MEMORY], squares))
    yield "the mean square so far", before(np.cumsum(squares, axis=1) / steps)
    yield STEP, steps
    roots = np.sqrt(np.arange(1, len(noise) + 1))[:, None]
    earlier = np.cumsum(noise, axis=0) / roots
    yield "the scaled sum of this step's noise on earlier paths", before(earlier.T).T
    excess = np.cumsum(squares - squares.mean(), axis=0) / roots
    yield SEASON, before(excess.T).T
    if "scale" in paths.series:
        yield f"the same step's scale {paths.names['scale']}", paths.series["scale"]
    if "covariate" in paths.series:
        yield f"the last {paths.names['covariate']}", before(paths.series["covariate"])

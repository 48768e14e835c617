"""The β-mixing coefficients of a covariate, from its chain or else from its paths."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from martingauge.sim.covariates import chain_beta
from martingauge.theory.language import Name, Node, substitute
from martingauge.theory.language.building import ZERO
from martingauge.theory.language.floats import Array
from martingauge.theory.process import DRAWN, STEPS, Distribution
from martingauge.theory.process.conditions import at
from martingauge.theory.process.model import LawSet
from martingauge.theory.process.moments import polynomial

from .paths import Paths
from .stationarity import BLOCK, cross_correlation, quantiles
from .step import Step, atoms, floats, is_known

LAGS, LAST_LAGS = 24, 3  # at which β is found, and by which it must have died out
#: A season is sought up to this share of the steps, and must show by so many standard errors.
LONGEST_SEASON, STANDARD_ERRORS = 0.8, 6
#: Cells of the grid on which a continuous chain is computed, and the most states of a finite one.
STATES = 200
REACH = 3.7  # the grid ends at the quantiles of so many standard deviations of a normal law
CELLS = 8  # into which an estimate sorts the values
BATCHES = 40  # of paths, whose spread gives its standard error


@dataclass(frozen=True, eq=False)
class Coefficients:
    """β at some `lags`, and `how` it was found. Only an estimate has standard `errors`."""

    lags: Array
    values: Array
    how: str
    errors: Array | None = None

    @property
    def at_the_end(self) -> tuple[int, float]:
        """Among the longest lags, the one at which it is largest, and its value there."""
        place = len(self.lags) - 1 - int(self.values[::-1][:LAST_LAGS].argmax())
        return int(self.lags[place]), float(self.values[place])

    def __call__(self, lags: Any) -> Array:
        """At any lags, the value at the last one before. β never rises."""
        falling = np.maximum.accumulate(np.maximum(self.values, 0)[::-1])[::-1]
        return np.asarray(falling[np.searchsorted(self.lags, lags, side="right") - 1])


def coefficients(paths: Paths, first: int) -> Coefficients:
    """Those of the covariate from step `first` on, at lags up to a third of the steps left."""
    values = paths.series["covariate"][:, first:]
    lags = np.unique(np.geomspace(1, values.shape[1] // 3, LAGS).round().astype(int))
    if paths.design is not None:
        return Coefficients(lags, paths.design.beta(lags), "known for this design")
    if paths.lines is not None:
        step, name = paths.lines.step.after_step(first), paths.lines.roles["covariate"]
        if not step.reads(step.new(name)) - step.laws.keys():
            return Coefficients(
                lags, np.zeros(len(lags)), "known, since its values are independent"
            )
        if (matrix := _transitions(step, name, values)) is not None:
            lazy = np.linalg.matrix_power((matrix + np.eye(len(matrix))) / 2, 2**30).mean(axis=0)
            found = chain_beta(matrix, lazy / lazy.sum(), lags)
            return Coefficients(lags, found, f"computed from its chain, on {len(matrix)} states")
    return _estimated(values, lags)


def _transitions(step: Step, name: str, values: Array) -> Array | None:
    """The transition matrix, if the covariate is a Markov chain with one draw for each step."""
    new = step.new(name)
    draws, state = step.draws(new), step.reads(new) - step.laws.keys()
    if len(draws) != 1 or len(state) != 1 or STEPS in state or step.new(min(state)) != new:
        return None
    function, law = substitute(new, {draws[0]: DRAWN}), step.laws[draws[0]]
    matrix = (_finite_chain if atoms(law) else _gridded_chain)(function, law, min(state), values)
    is_whole = matrix is not None and np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-9)
    return matrix if is_whole else None


def _finite_chain(function: Node, law: LawSet, state: str, values: Array) -> Array | None:
    """On the states that the paths reached. The next state is `function` of the draw."""
    if len(points := np.unique(values)) > STATES:
        return None
    matrix = np.zeros((len(points), len(points)))
    for z, p in atoms(law):
        reached, chance = (floats(x, {state: points}) + 0 * points for x in (at(function, z), p))
        matrix += np.isclose(reached[:, None], points) * chance[:, None]
    return matrix


def _gridded_chain(function: Node, law: LawSet, state: str, values: Array) -> Array | None:
    """Between cells at the paths' quantiles, if the next state is linear in the draw."""
    powers = polynomial(function) or {}
    if not (is_known(law) and isinstance(law, Distribution) and law.kind.cdf):
        return None
    if max(powers, default=0) != 1:
        return None
    grid = quantiles(values, special.ndtr(np.linspace(-REACH, REACH, 2 * STATES - 1)))
    points, edges = (x.ravel() for x in np.meshgrid(grid[::2], grid[1::2], indexing="ij"))
    slope, offset = (floats(powers.get(k, ZERO), {state: points}) for k in (1, 0))
    with np.errstate(all="ignore"):
        given = {state: points, "the draw": (edges - offset) / slope}
    under = floats(law.formula(law.kind.cdf, z=Name("the draw")), given)
    if np.ndim(under) != 1:
        return None
    return np.diff(np.where(slope > 0, under, 1 - under).reshape(STATES, -1), prepend=0, append=1)


def _estimated(values: Array, lags: Array) -> Coefficients:
    """The distance from independence of two values, in cells. The true β is at least that.

    Half of the paths say which pairs of cells are too likely, and the others by how much. So noise
    does not add up to a distance.
    """
    codes = np.zeros(values.shape, np.uint8)
    largest = values.max()
    for cut in quantiles(values, np.arange(1, CELLS) / CELLS):
        codes += values > cut if cut < largest else values == cut
    if (season := _seasonal_lag(codes, lags[-2:][0])) is not None:
        lags = np.union1d(lags, [season])
    found = [_distance(codes[:, :-lag], codes[:, lag:]) for lag in lags]
    estimates, errors = np.array(found).T
    return Coefficients(lags, estimates, "estimated from pairs of its values", errors)


def _seasonal_lag(codes: Array, least: int) -> int | None:
    """The long lag at which the cells' autocorrelation is largest, if it is significant.

    A season of each path's own shows only at the multiples of its period. Two indicators are
    tried: that of the upper cells, and that of the two outermost.
    """
    steps, scores = codes.shape[1], []
    lags, some = np.arange(least, int(LONGEST_SEASON * steps)), codes[: max(BLOCK // steps, 1)]
    for event in (2 * some >= some.max(), some % (CELLS - 1) == 0):
        centred = event - event.mean()
        sums = cross_correlation(centred, centred, steps)[lags]
        scores.append(abs(sums) / np.sqrt(len(some) * (steps - lags)) / (centred.var() or 1))
    best = np.max(scores, axis=0)
    return int(lags[best.argmax()]) if best.max(initial=0) > STANDARD_ERRORS else None


def _distance(first: Array, second: Array) -> tuple[float, float]:
    pairs = first * CELLS + second
    batches = np.array(
        [
            np.bincount(x.ravel(), minlength=CELLS**2) / x.size
            for x in np.array_split(pairs, BATCHES)
        ]
    )
    halves = batches.reshape(2, -1, CELLS, CELLS)

    def excess(joint: Array, whole: Array) -> Array:
        """Over independence, to the first order around the `whole` law."""
        rows, columns = whole.sum(axis=1, keepdims=True), whole.sum(axis=0, keepdims=True)
        own_rows, own_columns = joint.sum(axis=-1, keepdims=True), joint.sum(axis=-2, keepdims=True)
        return np.asarray(joint - own_rows * columns - rows * own_columns + rows * columns)

    gaps = [excess(half, half.mean(axis=0)) for half in halves]
    parts = np.concatenate(
        [(np.sign(a.mean(axis=0)) * b).sum(axis=(1, 2)) / 2 for a, b in (gaps, gaps[::-1])]
    )
    return float(parts.mean()), float(parts.std(ddof=1) / np.sqrt(len(parts)))

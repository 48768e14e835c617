"""A bound on one probability under free scales, where the number of steps limits the adversary.

Each step then has its own best size: a small one near the event, and far from it one so large that
the walk starts afresh. So the size is optimised state by state, for each number of steps left.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from martingauge.checks.claims.backends import costs
from martingauge.checks.claims.backends.base import Estimate, Growth, Offer, enclosures
from martingauge.checks.claims.backends.lattice.bellman import (
    SETTLED,
    WORTH_A_TEST,
    exceeded,
    spread_of,
)
from martingauge.checks.claims.backends.lattice.controlled_scale import (
    APPROACH_STEPS,
    LOG_RANGE,
    UNSETTLED,
    ControlledScaleGrid,
    has_free_scales,
)
from martingauge.checks.claims.backends.policy_text import policy_text
from martingauge.checks.claims.backends.sampling.plan import SamplingPlan
from martingauge.checks.claims.evaluators import Point
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.checks.guarantees import DETECTABLE_VIOLATION
from martingauge.theory.language import Apply, Name, substitute
from martingauge.theory.language.domain import ALL_REALS, ExactPoint
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import FAMILIES, Law, formula
from martingauge.theory.process import HORIZON, Assign
from martingauge.theory.solvers.bellman import quadrature
from martingauge.theory.solvers.passage import Axis, Passage, best_passage
from martingauge.theory.solvers.rule import GridPolicy

#: Ever finer grids: the spacing of M/√V in standard deviations, the factor between two sizes of
#: step, and the most steps that are solved for. Further steps are extrapolated.
GRIDS = ((0.12, 2.0, 24), (0.06, 2**0.5, 60), (0.03, 2**0.5, 60))
#: Ratios of a step to √V. After the last, the walk is correlated with its past by only 1/30.
LONG_STEPS = (4.0, 8.0, 30.0)
#: The first grid's steps overshoot, the more so the rarer the event. Where it gives p, finer ones
#: have given at most (1 + ROUGH)·p^(1 - ROUGH).
ROUGH = 0.13
GROSS = 1.3  # so many times the bound on the first grid needs no finer one
FLOOR = 0.01  # the least relative error
SCALE_IN_WORDS = "√V times a ratio from the solver's table: small near the event, and else large"
CAUTION = 1.5  # an error that goes as the spacing is as large as the change from halving that
GRADING = 0.4  # by this share at most does one gap between levels differ from the next


@dataclass(frozen=True)
class Solved:
    """A solution with its grids, and limits for its value at the horizon."""

    passage: Passage
    axis: Axis
    levels: Array
    ratios: Array
    low: float
    high: float


def _extrapolated(values: Array, n: float) -> tuple[float, float]:
    """Limits for the value after n steps. The hazard of a step may go on falling, or stay level."""
    count, quarter = len(values), len(values) // 4
    if n <= count:
        return float(values[-1]), float(values[-1])
    hazards = -np.log1p(-np.clip(values[[-1 - 2 * quarter, -1 - quarter, -1]], 0, 1 - 1e-15))
    earlier, later = np.maximum(np.diff(hazards), 1e-300)
    rate, more = min(later / earlier, 1 - 1e-15), (n - count) / quarter
    gains = later * np.array([rate * (1 - rate**more) / (1 - rate), more])
    low, high = -np.expm1(-hazards[-1] - gains)
    return float(low), float(high)


class FewStepsGrid(ControlledScaleGrid):
    """Value iteration over the steps left. The limit of ever smaller steps is its ceiling."""

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        if not has_free_scales(task) or not task.source.choices[0].predictable:
            return None
        (family,) = map(FAMILIES.get, task.policy.families)
        crossing = task.inequality.bounds_a_probability and task.inequality.adverse_event
        if not crossing or not family or not family.density or family.lattice:
            return None
        if super().offer(task, tuning) is None:  # the scale cannot be 0, only as small as one likes
            return Offer(Growth.SLOWLY, shortest=2)
        if task.n_is_only_a_horizon and task.space.horizons.most >= APPROACH_STEPS:
            return None
        return Offer(Growth.SLOWLY, shortest=2, longest=APPROACH_STEPS - 1)

    def _levels(self, point: Point, law: Law, axis: Axis, spacing: float) -> Array:
        """Values of log V: close where the event moves across the cells, and sparse far out."""
        low, high = np.log(self.core(point, law))
        outer = np.geomspace(spacing, LOG_RANGE, 200)
        logs = np.concatenate([low - outer[::-1], np.arange(low, high, spacing / 2), high + outer])
        v = np.exp(logs)[:, None]
        moved = np.diff(self.event(point, law, axis.nodes() * np.sqrt(v), v), axis=0) != 0
        rises, middles = np.diff(logs), (logs[1:] + logs[:-1]) / 2
        gaps = np.where((low < middles) & (middles < high), 6 * spacing, np.inf)
        with np.errstate(divide="ignore"):  # the event may move by two cells from level to level
            cells = np.convolve(moved.sum(axis=1), np.ones(5) / 5, "same")
            gaps = np.fmin(gaps, rises * np.maximum(2 / cells, 1))
        for order in (np.s_[:], np.s_[::-1]):
            slope = GRADING * abs(middles[order] - middles[order][0])
            gaps[order] = np.minimum.accumulate(gaps[order] - slope) + slope
        counts = np.append(0, np.cumsum(rises / gaps))
        return np.asarray(np.interp(np.linspace(0, counts[-1], int(counts[-1]) + 2), counts, logs))

    def _solved(self, point: Point, law: Law, grid: int, longest: float = math.inf) -> Solved:
        """No step's scale is over `longest` times √V."""
        (spacing, factor, steps), n, sd = GRIDS[grid], point[HORIZON], spread_of(law)
        faintest, reach = self.faintest(point), math.ceil(self.reach(point))
        core = 8.0
        if not law.family.sigma:  # one draw may go far; a power of 2 lets matrices be used again
            rare = 3e-3 * self.inequality.level(point) / min(n, APPROACH_STEPS)
            far = float(exceeded(quadrature(law, 301, faintest), rare)) / sd
            core, reach = 4.0, 2 ** math.ceil(math.log2(max(far, reach)))
        axis = Axis(spacing * sd, core * sd, reach * sd)
        small = 2 * spacing * factor ** np.arange(math.log(1.4 / spacing, factor))
        ratios = np.unique(np.minimum([*small, *LONG_STEPS], longest))
        if not self.law_policy.symmetric and self.scale.within == ALL_REALS:
            ratios = np.append(ratios, -ratios)
        levels, steps = self._levels(point, law, axis, spacing), int(min(n, steps))
        sizes = len(levels), len(axis.nodes()), len(ratios), steps
        work = costs.value_iteration(*sizes, self.inequality.size)
        self.resources.require(work)
        self.work += work

        def event(m: Array, v: Array) -> Array:
            return self.event(point, law, m, v)

        passage = best_passage(event, law, axis, levels, ratios.tolist(), steps, faintest)
        return Solved(passage, axis, levels, ratios, *_extrapolated(passage.values, n))

    def most_steps(self, point: Point) -> float:
        """The inherited lattice is here the ceiling, which holds for any number of steps."""
        return math.inf

    def coarsely(self, law: Law, point: Point) -> Estimate:
        found = self._solved(point, law, 0)
        high = found.high
        if high > (1 + ROUGH) * found.low:
            high = np.clip(super().coarsely(law, point).terms[0, 0], found.low, high)
        return _between(*_roughly(found.low, high))

    def _compared(self, point: Point, law: Law, grid: int, before: Solved) -> tuple[Solved, Array]:
        """The solution on a grid, and limits for the true value from the change that it made."""
        found = self._solved(point, law, grid)
        steps = len(before.passage.values)
        pairs = (
            (before.passage.values[-1], found.passage.values[steps - 1]),
            (before.low, found.low),
        )
        change = max(abs(old - new) / (max(old, new) + 1e-300) for old, new in pairs)
        share = FLOOR + CAUTION * change
        return found, np.array([found.low * max(1 - share, 0), found.high * (1 + share)])

    def refined(self, point: Point) -> Estimate:
        law = self.law_near(point)
        assert law is not None
        return _between(*self._compared(point, law, 1, self._solved(point, law, 0))[1])

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        (laws,), inequality = self.laws(exact), self.inequality
        (law,), values = laws.values(), self.evaluators.values(exact)
        bound = float(inequality.sides(point, np.zeros((1, 1)))[1][0])

        def result(low: float, high: float) -> CaseResult:
            high = min(high, 1.0)
            sides = inequality.exact_sides(
                values, enclosures([(low + high) / 2], [(high - low) / 2])
            )
            text = policy_text(self.task, exact, laws)
            held = self.described(CaseResult("held", self.method, sides, text), None, drawn=True)
            return replace(held, policy=replace(held.policy, scale=SCALE_IN_WORDS))

        found = self._solved(point, law, 0)
        low, high = _roughly(found.low, found.high)
        for grid in range(1, len(GRIDS) if low < GROSS * bound else 1):
            found, (low, high) = self._compared(point, law, grid, found)
            slack = bound * (1 + DETECTABLE_VIOLATION) - found.high
            change = (high - (1 + FLOOR) * found.high) / CAUTION
            if change < SETTLED * slack and inequality.nearly_holds(result(low, high).sides):
                return result(low, high)
            if found.low > bound * (1 + DETECTABLE_VIOLATION):
                break
            ceiling = self._ceiling(point, law, bound) if grid == 1 else math.inf
            if found.low < ceiling < bound * (1 + DETECTABLE_VIOLATION):
                return result(low, ceiling)
        if found.high <= bound * (1 + WORTH_A_TEST):
            return replace(result(low, high), outcome="undecided", note=UNSETTLED)
        longest = math.sqrt(math.expm1(min(1.6 * LOG_RANGE / point[HORIZON], 50)))
        if longest < LONG_STEPS[-1]:  # V must stay within the range of floats
            found = self._solved(point, law, 1, longest)
        excess = found.high / (bound + 1e-300) - 1
        plan = self._plan(point, law, found) if excess > WORTH_A_TEST else None
        return self.by_draws(
            point, exact, plan, SCALE_IN_WORDS, result(low, high), excess, may_hold=False
        )

    def _ceiling(self, point: Point, law: Law, bound: float) -> float:
        """An upper limit for any number of steps, if it is no clear violation; else infinity."""
        terms, errors = (float(x[0, 0]) for x in self.limit(point, law, self.fine(point, law))[:2])
        slack = bound * (1 + DETECTABLE_VIOLATION) - terms
        clear = terms > bound * (1 + WORTH_A_TEST)
        return math.inf if clear or self.unsettled(point, law, slack) else terms + errors

    def _plan(self, point: Point, law: Law, found: Solved) -> SamplingPlan | None:
        """The solution as a table. With more steps than were solved for, one table serves all."""
        n, event, roles = (
            int(point[HORIZON]),
            self.inequality.adverse_event,
            self.transform.statistics,
        )
        assert event is not None
        choices = found.passage.choices[::-1]
        values = [found.ratios[x] for x in (choices if len(choices) == n - 1 else choices[:1])]
        values.insert(0, np.full((1, 1), found.passage.first))
        axes = [[np.zeros(1)] * 2] + [[found.levels, found.axis.nodes()]] * (len(values) - 1)
        known = {**roles, "value": Name(GridPolicy.NAME), "event": event}
        known["V1"] = substitute(formula("V + (V == 0)"), roles)
        lines = tuple(
            Assign(x, substitute(formula(x.replace("V", "V1")), known))
            for x in ("log(V)", "M/sqrt(V)")
        )
        stops = [np.zeros(x.shape, dtype=bool) for x in values]
        table = GridPolicy(tuple(line.name for line in lines), axes, values, stops)
        # Where the scale cannot be 0, it falls to a billionth of √V once the event holds.
        can_stop = ControlledScaleGrid.offer(self.task, self.resources.tuning) is not None
        if not can_stop and not self.compiles:
            return None
        source = (
            "value*sqrt(V1)" if can_stop else "(value*(not (V > 0 and event > 0)) + 1e-9)*sqrt(V1)"
        )
        scale = {self.scale.name: substitute(formula(source), known)}
        stop = Apply("or", (event, substitute(formula("V > 1e240"), roles))) if can_stop else None
        laws, least = {self.transform.draw.name: law}, found.passage.first**2
        variances = (least, 1e4 * least) if law.name == "normal" else None
        return SamplingPlan(
            laws, scale, stop, n, (event,), table=table, lines=lines, variances=variances
        )


def _roughly(low: float, high: float) -> tuple[float, float]:
    """Limits for the true value, from those on the first grid."""
    return (1 - ROUGH / 2) * low, min((1 + ROUGH) * high ** (1 - ROUGH), 1)


def _between(low: float, high: float) -> Estimate:
    terms, errors = np.reshape([(low + high) / 2, (high - low) / 2], (2, 1, 1))
    return Estimate(terms, errors, np.zeros((1, 1), dtype=bool))

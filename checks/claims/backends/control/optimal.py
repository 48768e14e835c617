"""The worst policy by dynamic programming, at ever finer resolutions until its value settles.

The search runs at a coarse resolution. Under finite laws each value is that of a real policy, so it
is a lower limit, and the kernel confirms it. Under any other law it is an approximation, and fresh
draws confirm a violation. A case holds only if further refinement has stopped paying.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from martingauge.checks.claims.backends.base import (
    Backend,
    ErrorSource,
    Estimate,
    Growth,
    Offer,
    batch_of,
    enclosures,
    exactly,
    points_of,
)
from martingauge.checks.claims.backends.control import witness
from martingauge.checks.claims.backends.control.plans import Plan, Planner
from martingauge.checks.claims.backends.dinkelbach import worst_weights
from martingauge.checks.claims.backends.outcomes import EXACT_STATES, SECOND_LOOK_STATES
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.inequality import HUGE
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.checks.guarantees import DETECTABLE_VIOLATION, SETTLED_SHARE
from martingauge.theory.language import Name, substitute
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.tree import COMPARISONS, Algebra, operations
from martingauge.theory.laws import FAMILIES
from martingauge.theory.process import HORIZON
from martingauge.theory.process.analysis import decides_within_a_step
from martingauge.theory.solvers.control import PICK, State, Strategy, ValueFunction, lay_grids
from martingauge.theory.solvers.rule import GridPolicy

MOST_STATISTICS = 5  # with the time; a grid in more has too few nodes on each axis
#: Of all the resolutions together, in calls of NumPy alone. A named horizon may take more.
WORK_FOR_A_STEP, IF_NAMED = 5e3, 8
COARSE_WORK, COARSEST = 6e3, 20  # of an estimate in the search, and the resolution that will do
#: Rounding a threshold to the lattice of resolution R can cost about this much over R, relatively.
ROUNDING_LOSS = 3.0
NOISE = 0.004  # a smaller relative change between resolutions is no trend
FEWEST_FOLLOWED = 300  # states that the forward pass may always follow at each step
UNSETTLED = (
    "the worst policy was still improving at the finest resolution within reach, by too much for "
    "the slack that is left; try a smaller n, or more effort"
)
UNCONFIRMED = "the worst policy seems to break it, but could not be confirmed; try a smaller n"


@dataclass(frozen=True, eq=False)
class Solution:
    """The terms under a plan's best policy, and the bounded side's `excess` over the bound.

    By its value function, the best policy has an excess of up to `promise`. Both are in units of
    the larger side.
    """

    plan: Plan
    values: ValueFunction
    strategy: Strategy | None
    found: Estimate
    excess: float
    promise: float
    size: float


def _cell_share(op: str) -> Callable[[Any, Any], Array]:
    """An ordering on cells of a continuous law, along the last axis: the share where it holds."""
    sign, tie = 1 if ">" in op else -1, 1e-300 if "=" in op else -1e-300

    def share(a: Any, b: Any) -> Array:
        gap = np.atleast_1d(sign * (a - b))
        slope = np.abs(np.gradient(gap, axis=-1)) if gap.shape[-1] > 1 else 0.0
        return np.asarray(np.clip(0.5 + (gap + tie) / (slope + 1e-310), 0, 1))

    return share


class OptimalControl(Backend):
    """For a step with one draw, whose law or whose choice the adversary picks from the past."""

    method = "exact"
    error_source = ErrorSource.DISCRETISATION
    costly = True
    discontinuous = True
    line_points = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        (law,) = self.task.policy.draws.values()
        self.is_finite = law.optimised or law.atoms > 0
        self.has_density = not self.is_finite and not FAMILIES[law.family].lattice
        self.jumps = bool(operations(*self.inequality.integrands) & {*COMPARISONS, "floor", "ceil"})

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        policy, law, choices = task.policy, task.policy.law, task.source.choices
        if not task.draw or not law or not (law.optimised or policy.optimises_choices):
            return None
        if len(choices) > 1 or decides_within_a_step(task.source) or len(policy.options) > 1:
            return None
        if len(task.state) > MOST_STATISTICS:
            return None
        if not (law.optimised or law.atoms):  # with no forward pass, only one mean is known
            affine = task.inequality.affine and len(task.inequality.terms) == 1
            if not affine or (task.keeps_only("M", "V", "W", "T") and task.scales_are_unbounded):
                return None
        longest = (
            tuning.refining / WORK_FOR_A_STEP * (IF_NAMED if task.space.horizons.listed else 1)
        )
        return Offer(Growth.POLYNOMIALLY, longest=min(policy.longest, math.floor(longest)))

    @property
    def on_reachable_states(self) -> bool:
        return False

    @property
    def longer_is_worse(self) -> bool:
        """A shorter horizon has finer grids, and the longest may be out of reach."""
        return False

    def _gain(self, point: Point, weights: Array, state: State) -> Array:
        """The weighted sum of the integrands, each less the 1 of a bound 1 + c."""
        values, inequality = {**point, **state}, self.inequality
        if self.has_density and self.jumps:
            shares = evaluate(inequality.integrands[0], values, self._on_cells)
            if np.isfinite(shares).all():
                return np.asarray(weights[0, 0] * (shares - inequality.offset))
        pairs = zip(weights[:, 0], self.integrands(values, weights[:, 0]), strict=True)
        return np.asarray(sum(weight * (x - inequality.offset) for weight, x in pairs))

    @cached_property
    def _on_cells(self) -> Algebra[Any]:
        orderings = {op: _cell_share(op) for op in ("<", "<=", ">", ">=")}
        return self.evaluators.floats.extended({**orderings, "and": np.minimum, "or": np.maximum})

    def _solved(self, point: Point, plan: Plan) -> Solution:
        inequality, grids = self.inequality, lay_grids(plan.dynamics, plan.moves, plan.nodes)
        if plan.dynamics.may_lack_room(grids):  # a backend that follows real paths must say
            raise BudgetExceededError
        solved: dict[bytes, tuple[ValueFunction, Strategy | None, Estimate, float]] = {}

        def solve(weights: Array) -> Array:
            gain = partial(self._gain, point, weights)
            values = ValueFunction(plan.dynamics, plan.moves, grids, gain, self.task.may_stop)
            if self.is_finite:
                strategy = values.strategy(max(plan.nodes, FEWEST_FOLLOWED))
                found = self.mean_over(*strategy.ends, batch_of(point), 1)
                reached = float((weights * (found.terms - inequality.offset)).sum())
                unrealised = max(values.value - reached, strategy.forgone)
            else:
                terms = values.value / weights + inequality.offset
                strategy, found, unrealised = (
                    None,
                    Estimate.rounded(terms, terms, terms > HUGE),
                    0.0,
                )
            self.work += plan.dynamics.horizon * plan.step_work
            self.work += values.edges / plan.moves.spread.size * plan.node_work
            solved[weights.tobytes()] = values, strategy, found, unrealised
            return found.terms

        worst = worst_weights(inequality, point, 1, solve)
        self.mixture_violates |= worst.mixture_violates
        values, strategy, found, unrealised = solved[worst.weights.tobytes()]
        bounded, bound = (
            float(x[0]) - inequality.offset for x in inequality.sides(point, found.terms)
        )
        size = max(abs(bound), abs(bounded)) or float(found.errors.max()) * 1e9 or 1e-9
        excess = bounded - bound
        return Solution(plan, values, strategy, found, excess, excess + unrealised, size)

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate | None:
        found = []
        for point in points_of(batch):
            plans = Planner(self, point, exactly(point)).plans(COARSE_WORK, overheads=2)
            coarse = list(_until(plans, COARSEST))[-1:] or self._first_plan(point)
            if not coarse:
                return None
            self.resources.require(point[HORIZON] * coarse[0].step_work)
            found.append(self._solved(point, coarse[0]).found)
        return Estimate.joined(found)

    def _first_plan(self, point: Point) -> list[Plan]:
        """The coarsest, with a share of the work of a refinement. None if there is no law."""
        if not self.task.policy.picks_laws and not self.laws_near(point):
            return []
        plans = Planner(self, point, exactly(point)).plans(self.resources.tuning.refining / 4)
        if (plan := next(plans, None)) is None:
            raise BudgetExceededError
        return [plan]

    def _refinements(self, point: Point, exact: ExactPoint) -> Iterator[list[Solution]]:
        """The solutions so far, after each finer one, until the next would change no verdict."""
        found: list[Solution] = []
        for plan in Planner(self, point, exact).plans(self.resources.tuning.refining):
            found.append(last := self._solved(point, plan))
            yield found
            slack = -max(x.excess for x in found)
            rounding = ROUNDING_LOSS / plan.resolution if self.jumps else 1 / plan.resolution
            quiet = (
                len(found) > 2 and max(_change(found), _change(found[:-1])) <= SETTLED_SHARE * slack
            )
            if quiet and rounding * (last.size - slack) <= slack and plan.resolution >= 8:
                return

    def refined(self, point: Point) -> Estimate:
        *_, found = [None, *self._refinements(point, exactly(point))]
        if found is None:
            raise BudgetExceededError
        best = max(found, key=lambda x: x.excess) if self.is_finite else found[-1]
        slopes = np.abs(self.inequality.weights(point, best.found.terms)) + 1e-300
        room = _change(found) + NOISE * best.size
        return replace(best.found, errors=best.found.errors + room / slopes)

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        """The coarsest policy that breaks the claim makes the simplest witness."""
        found: list[Solution] = []
        for found in self._refinements(point, exact):
            last = found[-1]
            if (
                last.strategy
                and last.excess > (-1e-9 if self.inequality.strict else 1e-9) * last.size
            ):
                with suppress(BudgetExceededError):
                    if (result := self._exactly(exact, last, EXACT_STATES)).outcome == "violated":
                        return result
            elif not last.strategy and last.excess > 3 * _change(found) + 0.05 * last.size:
                break
        if not found:
            raise BudgetExceededError
        best = max(found, key=lambda x: x.excess) if self.is_finite else found[-1]
        if not self.is_finite and best.excess > NOISE * best.size:
            return self._by_draws(point, exact, best)
        result = self._as_found(exact, best, _change(found))
        if best.excess > NOISE * best.size:
            return replace(result, outcome="undecided", note=result.note or UNCONFIRMED)
        if _change(found) > max(-SETTLED_SHARE * best.excess, NOISE * best.size):
            return replace(result, outcome="undecided", note=UNSETTLED)
        return result

    def _exactly(self, exact: ExactPoint, solution: Solution, most: float) -> CaseResult:
        plan, strategy = solution.plan, solution.strategy
        if strategy is None or sum(len(x.masses) for x in strategy.layers) * self.task.bulk > most:
            raise BudgetExceededError
        return witness.confirmed(self, exact, plan.dynamics, strategy, plan.scales, plan.laws.exact)

    def _as_found(self, exact: ExactPoint, solution: Solution, change: float) -> CaseResult:
        """By the kernel, if that is quick, and else as the floats have it."""
        with suppress(BudgetExceededError):
            return self._exactly(exact, solution, SECOND_LOOK_STATES / 4)
        found, laws = solution.found, self.laws(exact)
        errors = found.errors + (0 if self.is_finite else change + NOISE * solution.size)
        result = self.result(exact, enclosures(found.terms[:, 0], errors[:, 0]), laws)
        return replace(result, outcome="held", method="numeric", rigorous=False, note="")

    def _by_draws(self, point: Point, exact: ExactPoint, solution: Solution) -> CaseResult:
        from martingauge.checks.claims.backends.sampling import confirmation, plan  # loads numba

        values, (laws,), choice = solution.values, self.laws(exact), solution.plan.scales
        dynamics, steps = values.dynamics, range(values.dynamics.horizon)
        event = self.inequality.adverse_event if self.task.may_stop else None
        table = GridPolicy(
            dynamics.statistics,
            [values.onward[t].axes for t in steps],
            [values.moves.picks[values.options[t]] for t in steps],
            [values.stops(t) & (event is None) for t in steps],
        )
        rule = substitute(choice.formula, {PICK: Name(table.NAME)})
        choices = {line.name: rule for line in self.task.source.choices}
        stop, integrands = event or self.task.process.stop_condition, self.inequality.integrands
        sampled = plan.SamplingPlan(laws, choices, stop, len(steps), integrands, table=table)
        drawn = confirmation.by_draws(self, point, exact, sampled, True, insist=True)
        if drawn.outcome == "held" and solution.excess > DETECTABLE_VIOLATION * solution.size:
            return replace(drawn, outcome="undecided", note=UNCONFIRMED)
        return replace(drawn, details=lambda: [table])


def _until(plans: Iterator[Plan], resolution: int) -> Iterator[Plan]:
    for plan in plans:
        yield plan
        if plan.resolution >= resolution:
            return


def _change(found: Sequence[Solution]) -> float:
    """How far the last refinement moved the worst case, or promised to."""
    *before, last = found
    if not before:
        return np.inf
    if last.strategy is None:
        return abs(last.excess - before[-1].excess)
    return max(last.promise - max(x.excess for x in before), 0.0)

"""Claims in M and V: the Bellman solver, over all stopping times and, if they are free, all scales.

The search runs on a coarse lattice. A case is settled on two finer ones, from which the limit of
ever smaller steps is extrapolated. If that comes out above the bound, the solver's rule is handed
to fresh draws, since a lattice in floats refutes nothing.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from martingauge.checks.claims.asymptotics import climbing
from martingauge.checks.claims.backends import costs
from martingauge.checks.claims.backends.base import (
    Backend,
    ErrorSource,
    Estimate,
    enclosures,
    points_of,
)
from martingauge.checks.claims.backends.dinkelbach import worst_weights
from martingauge.checks.claims.backends.policy_text import policy_text
from martingauge.checks.claims.backends.ranges import (
    chernoff_bound,
    integrand_ranges,
    may_hide_mass,
)
from martingauge.checks.claims.backends.sampling.confirmation import HIDDEN, LARGE, by_draws
from martingauge.checks.claims.backends.sampling.plan import SamplingPlan
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.inequality import TINY
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.guarantees import DETECTABLE_VIOLATION
from martingauge.theory.language import exact as ex
from martingauge.theory.language import spans
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import COMPARISONS, names, operations
from martingauge.theory.laws import Law
from martingauge.theory.process import HORIZON
from martingauge.theory.process.analysis import Role
from martingauge.theory.solvers.bellman import Atoms, quadrature, solve
from martingauge.theory.solvers.blocks import OVERSHOOT
from martingauge.theory.solvers.rule import Lattice, Rule

MEAN_REACH = 11.0  # standard deviations of M that the lattice covers for a mean
#: A coarse lattice's relative error at jumps. It doubles at a probability of e^-10.
ROUGH = 0.05
NOISE_FLOOR = 2e-3  # the least error that a fine lattice is given, as a share; twice it at jumps
STEEPENING = 0.25  # of that, more for each factor e by which an event is rare: its tail is steeper
WORTH_A_TEST = 0.012  # a smaller excess over the bound is within what a lattice can be off by
#: A refinement must move the value by under this share of the slack that is left.
SETTLED = 1 / 3
#: Payoffs that one pass may spend on locating jumps, and the most points that a cell then gets.
SAMPLED, MOST_SAMPLES = 1e5, 64
HEAVY_CELLS = 30  # a step that can reach every cell costs one light step for each so many


@dataclass(frozen=True)
class LatticePlan:
    """A lattice, with the moves that a policy may make on it.

    `step` is the lattice's step in log time where that stands for smaller ones, and else 0. `later`
    gives levels from which the steps have other laws. `shifts` says, level by level, how near an
    event counts as in it. That makes up for the crossings between two levels, as in Siegmund's
    corrected diffusion approximation. `lost` is the probability of a jump off the lattice that may
    matter.
    """

    lattice: Lattice
    moves: tuple[int, ...] = (1,)
    step: float = 0.0
    later: Sequence[tuple[int, Atoms]] = ()
    shifts: Array | None = None
    lost: float = 0.0


@dataclass(frozen=True)
class LatticeSolution:
    """The terms under the worst rule, the means of the integrands' sizes, and that rule."""

    terms: Array
    sizes: Array
    rule: Rule


@lru_cache(maxsize=32)
def spread_of(law: Law) -> float:
    """The standard deviation or, where that is infinite, a typical size."""
    variance = chernoff_bound(law).variance
    return math.sqrt(variance) if math.isfinite(variance) else float(law.grid(2, 0.05)[1])


def exceeded(atoms: Atoms, probabilities: float | Array) -> Array:
    """The sizes that a draw passes with at most these probabilities."""
    order = np.argsort(-abs(atoms[0]))
    places = atoms[1][order].cumsum().searchsorted(probabilities, side="right")
    return np.asarray(abs(atoms[0][order][np.minimum(places, len(order) - 1)]))


def has_heavy_tails(law: Law) -> bool:
    return law.family.tilts == ("0", "0")


def fits_a_lattice(task: Task) -> bool:
    """Whether the task is about a martingale transform's sum and its variance, with no own stop."""
    transform, law = task.transform, task.policy.law
    if not transform or not law or law.optimised or task.process.stop_condition:
        return False
    # Under a symmetric law on two atoms, the squares are the variances.
    squares: list[Role] = ["Q"] if law.atoms == 2 and law.symmetric else []
    return {"M", "V"} <= transform.statistics.keys() and task.has_only("M", "V", "W", "T", *squares)


class LatticeBellman(Backend):
    """Optimal stopping and control on a lattice of (M, V). A subclass lays out the lattice."""

    method = "numeric"
    error_source = ErrorSource.DISCRETISATION
    costly = True
    line_points = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        inequality = self.inequality
        assert self.task.transform is not None and self.task.transform.scale is not None
        self.transform, self.scale = self.task.transform, self.task.transform.scale
        (self.law_policy,), self.may_stop = self.task.policy.draws.values(), self.task.may_stop
        self.crossing = inequality.bounds_a_probability and inequality.adverse_event is not None
        #: Whether a simulation can read the event. A user's own function is not compiled.
        self.compiles = not operations(*inequality.integrands) & {*inequality.statement.functions}
        self.jumps = bool(operations(*inequality.integrands) & {*COMPARISONS, "floor", "ceil"})

    @property
    def on_reachable_states(self) -> bool:
        return False

    @abstractmethod
    def coarse(self, point: Point, law: Law) -> LatticePlan | None: ...

    @abstractmethod
    def fine(self, point: Point, law: Law, finer: int = 1) -> tuple[LatticePlan, LatticePlan]:
        """Two finer plans. Where a limit is extrapolated, the second has a quarter of the step."""

    @abstractmethod
    def by_role(self, point: Point, law: Law, m: Array, v: Array) -> Batch:
        """The statistics where M is m and V is v, by their roles."""

    def statistics(self, point: Point, law: Law, m: Array, v: Array) -> Batch:
        return self.transform.by_name(self.by_role(point, law, m, v))

    @abstractmethod
    def times_to_probe(self, point: Point, lattice: Lattice) -> list[tuple[float, float]]:
        """Some numbers of steps, with their scale, at which to look for hidden mass."""

    @abstractmethod
    def realisations(
        self, point: Point, law: Law, rules: Sequence[tuple[Rule, float]], excess: float
    ) -> Iterator[tuple[SamplingPlan, str]]:
        """Processes that realise the solver's value, best first, each with its scale in words.

        Each rule comes with the share that it reaches of the way from the bound to the limit. The
        limit passes the bound by the share `excess`.
        """

    @abstractmethod
    def in_log_time(self, point: Point, law: Law, length: float) -> LatticePlan:
        """A rough plan that runs on for this much more of log V."""

    def beyond_the_horizon(self, point: Point) -> str | None:
        law = self.law_near(point)
        if (
            not self.may_stop
            or law is None
            or HORIZON in names(self.inequality.statement.comparison)
        ):
            return None
        plans = (self.in_log_time(point, law, length) for length in (40, 80, 160, 320))
        found = [self.solved(point, law, plan, 2).terms for plan in plans]
        tightness = self.inequality.tightness(
            *self.inequality.sides(point, np.concatenate(found, axis=1))
        )
        return climbing(tightness, 1e-6 if self.jumps else 0.02)

    def bias(self, point: Point, law: Law, plan: LatticePlan, found: LatticeSolution) -> Array:
        """The error in the terms that a finer lattice does not mend."""
        return np.full(found.terms.shape, plan.lost)

    def unsettled(self, point: Point, law: Law, slack: float) -> str:
        """Why the worst case may pass a bound that has this `slack` on the lattice, if it may."""
        return ""

    def faintest(self, point: Point) -> float:
        """The mass of one draw's tail that is left out. It takes few values, to suit caches."""
        return float(1e-20 ** math.ceil(math.log(1e-14 * self.inequality.level(point), 1e-20)))

    def reach(self, point: Point) -> float:
        """How many standard deviations of M matter."""
        if not all(self.inequality.events):
            return MEAN_REACH
        return min(1.5 + math.sqrt(-2 * math.log(self.inequality.level(point) * 1e-2)), 38.0)

    def solved(self, point: Point, law: Law, plan: LatticePlan, samples: int) -> LatticeSolution:
        inequality, lattice = self.inequality, plan.lattice
        means = [place for place, event in enumerate(inequality.events) if not event]
        first = inequality.first_weights(point, 1)[:, 0]
        noise = quadrature(law, 301, self.faintest(point))
        cells, columns = len(lattice.variances) * len(lattice.y), len(first) + len(means)
        paid = cells if self.may_stop else len(lattice.y)
        samples *= int(np.clip(SAMPLED / paid / 2, 1, MOST_SAMPLES / samples))
        samples = samples if self.jumps else 1
        looks = samples * (1 if plan.shifts is None else 3) * paid / cells
        moves = len(plan.moves) * (1 + has_heavy_tails(law) * len(lattice.y) / HEAVY_CELLS)
        work = costs.lattice_pass(cells, looks, inequality.size, columns * moves)
        self.resources.require(work)
        found = {}

        def payoff(m: Array, v: Array) -> list[Array]:
            v = np.maximum(v, lattice.variances[1])  # no rule stops at level 0
            paid = self.integrands({**point, **self.statistics(point, law, m, v)}, first)
            if plan.shifts is not None:
                shift = np.interp(v, lattice.variances, plan.shifts)
                for moved in (m - shift, m + shift):
                    near = self.integrands(
                        {**point, **self.statistics(point, law, moved, v)}, first
                    )
                    paid = list(map(np.maximum, paid, near))
            return [
                *(x - inequality.offset for x in paid),
                *(abs(paid[i] - inequality.offset) for i in means),
            ]

        def run(weights: Array) -> Array:
            solution = solve(
                payoff,
                lattice,
                noise,
                moves=plan.moves,
                weights=[*weights[:, 0], *[0.0] * len(means)],
                may_stop=self.may_stop,
                samples=samples,
                later=plan.later,
            )
            found[weights.tobytes()] = solution
            return solution.values[: len(weights), None] + inequality.offset

        terms, weights, calls, mixed = worst_weights(
            inequality, point, 1, run, rounds=3 if self.may_stop else 1
        )
        self.mixture_violates |= mixed
        best, sizes = found[weights.tobytes()], np.abs(terms)
        sizes[means, 0] = best.values[len(terms) :]
        self.work += costs.lattice_setup() + calls * work
        return LatticeSolution(terms, sizes, best.rule)

    def first_unsafe(self, point: Point, law: Law, lattice: Lattice) -> int | None:
        """The first level at which a mean draws on the lattice's edge."""
        if all(self.inequality.events):
            return None
        y = np.array([-lattice.y[-1], -2, -1, 1, 2, lattice.y[-1]])
        m, v = lattice.widths[1:, None] * y, lattice.variances[1:, None]
        deviations = m / (spread_of(law) * np.sqrt(v))
        values = {**point, **self.statistics(point, law, m, v)}
        unsafe = np.zeros(len(v), dtype=bool)
        for payoff in self.integrands(values, np.ones(len(self.inequality.terms))):
            parts = np.abs(payoff + 0 * m)
            inner = np.maximum.accumulate(parts[:, 1:-1].max(axis=1))
            edges = (parts * np.exp(-(deviations**2) / 2))[:, [0, -1]].max(axis=1)
            unsafe |= ~(edges <= 1e-5 * inner + 1e-20)
        return int(unsafe.argmax()) + 1 if unsafe.any() else None

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate | None:
        law = self.law_near(process)
        if law is None or not law.fits_floats:
            return None
        return Estimate.joined(self.coarsely(law, point) for point in points_of(batch))

    def coarsely(self, law: Law, point: Point) -> Estimate:
        nothing = np.full((len(self.inequality.terms), 1), np.nan)
        plan = self.coarse(point, law) if spread_of(law) > 0 else None
        if plan is None:
            self.work += costs.REFUSAL
            return Estimate(nothing, nothing, nothing > 0)
        found = self.solved(point, law, plan, samples=2)
        share = np.minimum(ROUGH * (1 + self._rarity(found) / 10), 6 * ROUGH)
        errors = (share if self.jumps else ROUGH / 5) * found.sizes + self.bias(
            point, law, plan, found
        )
        terms = found.terms
        if self.jumps and self.may_stop and plan.shifts is None:
            # Smaller steps overshoot less, by which an event z deviations out gains up to this.
            z = np.sqrt(1 + 2 * self._rarity(found))
            gain = found.sizes * np.expm1(np.minimum(OVERSHOOT * z * math.sqrt(plan.step), 1))
            rise = gain / 2 * self.crossing
            terms, errors = terms + rise, errors + gain - rise
        unsafe = self.first_unsafe(point, law, plan.lattice) is not None
        open_ended = np.array([[unsafe and not event] for event in self.inequality.events])
        return Estimate(terms, errors, open_ended)

    def _rarity(self, found: LatticeSolution) -> Array:
        """Minus the log of each probability, and 0 for a mean."""
        events = np.array(self.inequality.events)[:, None]
        return np.asarray(-np.log(np.clip(found.sizes, TINY, 1)) * events)

    def limit(
        self, point: Point, law: Law, plans: Sequence[LatticePlan]
    ) -> tuple[Array, Array, LatticeSolution]:
        """The terms as the step goes to 0, their errors, and the finer solution behind them."""
        first, second = self.solved(point, law, plans[0], 4), self.solved(point, law, plans[1], 5)
        terms, change = second.terms, second.terms - first.terms
        errors = np.abs(change) * (1.5 if plans[1].shifts is None else 0.8)
        extrapolate = plans[1].step and self.may_stop and plans[1].shifts is None
        if extrapolate and self.jumps:  # the error goes as the step's root
            factor = np.divide(terms, first.terms, out=np.ones(terms.shape), where=first.terms != 0)
            terms = terms * np.clip(factor, 0.5, 2)
            errors = np.abs(change) * np.abs(factor - 1) / 2
        elif extrapolate:
            terms, errors = terms + change / 3, np.abs(change) / 6
        floor = NOISE_FLOOR * (1 + self.jumps + STEEPENING * self._rarity(second))
        errors += floor * second.sizes + self.bias(point, law, plans[1], second)
        underflow = TINY if self.inequality.bounds_a_probability else 0.0
        return terms, errors + underflow, second

    def refined(self, point: Point) -> Estimate:
        law = self.law_near(point)
        assert law is not None
        terms, errors, _ = self.limit(point, law, self.fine(point, law))
        return Estimate(terms, errors, np.zeros(terms.shape, dtype=bool))

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        (laws,), inequality, values = (
            self.laws(exact),
            self.inequality,
            self.evaluators.values(exact),
        )
        (law,) = laws.values()
        for finer in (1, 3):
            terms, errors, last = self.limit(point, law, plans := self.fine(point, law, finer))
            if not np.isfinite(terms + errors).all():
                raise BudgetExceededError
            sides = inequality.exact_sides(values, enclosures(terms[:, 0], errors[:, 0]))
            bounded, bound = (float(x[0]) for x in inequality.sides(point, terms))
            size = abs(bound - inequality.offset) or float(last.sizes.max())
            below = bounded - bound <= WORTH_A_TEST * size and inequality.nearly_holds(sides, size)
            if below or ex.surely(sides.violated):
                break
        text = policy_text(self.task, exact, laws)
        found = self.described(CaseResult("held", self.method, sides, text), last.rule, drawn=False)
        if not below:
            rules = []
            for plan in plans:
                real = self.solved(point, law, replace(plan, shifts=None), 3)
                excess = float(np.subtract(*inequality.sides(point, real.terms))[0])
                rules.append((real.rule, excess / (bounded - bound) if bounded > bound else 1.0))
            most = math.inf if ex.surely(sides.violated) else DETECTABLE_VIOLATION
            excess = min((bounded - bound) / (size or TINY), most)
            realised, scale = next(self.realisations(point, law, rules, excess), (None, ""))
            return self.by_draws(point, exact, realised, scale, found, excess, rules[-1][0])
        if doubt := self.unsettled(point, law, bound - bounded + DETECTABLE_VIOLATION * size):
            return replace(found, outcome="undecided", note=doubt)
        ranges = integrand_ranges(self.task, inequality.integrands, values, laws, {})
        unbounded = [spans.magnitude(within).high > LARGE * size for within in ranges]
        sizes = np.where(unbounded, np.maximum(last.sizes[:, 0], size), np.inf)
        lattice = last.rule.lattice
        times = self.times_to_probe(point, lattice)
        if may_hide_mass(self.task, values, law, times, lattice.y[-1], list(sizes)):
            return replace(found, outcome="undecided", note=HIDDEN)
        return found

    def described(self, found: CaseResult, rule: Rule | None, drawn: bool) -> CaseResult:
        """The result with the rule that gave it, whether it was `drawn` or only computed."""
        return replace(found, details=lambda: [rule] if self.may_stop and rule else [])

    def by_draws(
        self,
        point: Point,
        exact: ExactPoint,
        plan: SamplingPlan | None,
        scale: str,
        solved: CaseResult,
        excess: float,
        rule: Rule | None = None,
        may_hold: bool = True,
    ) -> CaseResult:
        """Put a predicted `excess` to the test. If it `may_hold`, draws overrule a small one."""
        reason = "the solver puts the worst case above the bound, but "
        is_clear = excess > DETECTABLE_VIOLATION or not may_hold
        try:
            if plan is None:
                raise BudgetExceededError
            plan = replace(plan, excess=min(plan.excess or excess, 1.0) * (excess > WORTH_A_TEST))
            drawn = by_draws(self, point, exact, plan, apparent_violation=True, insist=True)
        except BudgetExceededError:
            reason += "on paths too long to simulate; try a smaller n, or more effort"
            return replace(solved, outcome="undecided", note=reason)
        if drawn.outcome != "violated" and is_clear:
            reason += "fresh draws could not confirm it; try more effort"
            return replace(solved, outcome="undecided", note=reason)
        drawn = replace(drawn, policy=replace(drawn.policy, scale=scale or drawn.policy.scale))
        return self.described(drawn, plan.rule or rule, drawn=True)

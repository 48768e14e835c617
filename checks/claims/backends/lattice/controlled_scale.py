"""A claim on the Bellman solver's lattice, where every size of scale is allowed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from martingauge.checks.claims.asymptotics import climbing
from martingauge.checks.claims.backends.base import Growth, Offer
from martingauge.checks.claims.backends.lattice.approach import CLOSING_IN, SIZE, approach_lines
from martingauge.checks.claims.backends.lattice.bellman import (
    SETTLED,
    WORTH_A_TEST,
    LatticeBellman,
    LatticePlan,
    LatticeSolution,
    exceeded,
    fits_a_lattice,
    spread_of,
)
from martingauge.checks.claims.backends.ranges import chernoff_bound
from martingauge.checks.claims.backends.sampling.plan import SamplingPlan
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.policies.choices import allows_every_size
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.theory.language import Apply, Name, Node, Number, substitute
from martingauge.theory.language.domain import ALL_REALS
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number, walk
from martingauge.theory.laws import Law, formula
from martingauge.theory.process import HORIZON
from martingauge.theory.solvers.bellman import Atoms, quadrature
from martingauge.theory.solvers.blocks import OVERSHOOT
from martingauge.theory.solvers.rule import Lattice, Rule

APPROACH_STEPS = 5_000  # enough for ever smaller steps to come near a boundary with no overshoot
LOG_RANGE = 300.0  # of V, on each side of the claim's own sizes: their ratio still fits floats
WIDE = 80.0  # a window that is longer in log V takes longer steps, so that its levels stay few
ADAPTING = 4  # steps of set sizes that gain at least as much in a mean as one that adapts its size
UNSETTLED = "the worst case still moves as the scales are refined, or spread wider; try a smaller n"


def has_free_scales(task: Task) -> bool:
    """Whether the task optimises over every size of scale, in a claim that ignores the time."""
    scale = task.transform.scale if task.transform else None
    if not scale or not task.policy.optimises_choices or not allows_every_size(scale):
        return False
    return fits_a_lattice(task) and task.has_only("M", "V", "W", "Q")


def _normal(sd: float) -> Atoms:
    return quadrature(Law("normal", (number(sd),)), 301, 1e-300)


def _stretch(unit: float, end: float) -> float:
    return max((math.log(end) - math.log(unit)) / WIDE, 1.0)


def _tilted_over(law: Law, lattice: Lattice) -> tuple[float, float] | None:
    """The range of V for tilts that go by the scale, which only a normal law has."""
    first, last = lattice.variances[[1, -1]].tolist()
    return (first, last) if law.name == "normal" else None


def _strides(rule: Rule) -> str:
    first, second = np.diff(rule.lattice.variances)[[0, min(1, len(rule.moves) - 2)]]
    if rule.moves.max() > 1 or rule.moves.min() < 0:
        return "the solver's table of steps, which grow with √V"
    return (
        f"√({first:.3g} + {second / first - 1:.3g}·V), until V = {rule.lattice.variances[-1]:.3g}"
    )


class ControlledScaleGrid(LatticeBellman):
    """Any scale at any step: even steps of log V, over the sizes that the claim names."""

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        if not has_free_scales(task):
            return None
        (scale,) = task.source.choices
        within = scale.within or ALL_REALS
        may_idle = scale.predictable and (within == ALL_REALS or not within.low_open)
        return Offer(Growth.SLOWLY, shortest=2) if task.may_stop or may_idle else None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.may_stop = True  # a scale of 0 from some time on stops too
        numbers = (
            x.value
            for payoff in self.inequality.integrands
            for x in walk(payoff)
            if isinstance(x, Number)
        )
        self.constants = [float(x) for x in numbers if x < 10**9]

    @property
    def longer_is_worse(self) -> bool:
        return self.task.n_is_only_a_horizon

    def most_steps(self, point: Point) -> float:
        return point[HORIZON]

    def core(self, point: Point, law: Law) -> tuple[float, float]:
        """A range of V that holds the sizes which the claim names."""
        sizes = [
            *self.constants,
            *(
                abs(point[name])
                for name in self.inequality.statement.domain.names
                if name != HORIZON
            ),
        ]
        sizes = [min(max(size, 1e-4), 1e9) for size in (1.0, *sizes) if size]
        variance = spread_of(law) ** 2
        return min(sizes) ** 2 / 30 / max(variance, 1), max(sizes) ** 2 * 1e5 / min(variance, 1)

    def event(self, point: Point, law: Law, m: Array, v: Array) -> Array:
        """The first integrand, at each of these values of M and V."""
        values = {**point, **self.statistics(point, law, m, v)}
        return np.asarray(self.integrands(values, np.ones(len(self.inequality.terms)))[0] + 0 * m)

    def _window(self, point: Point, law: Law) -> tuple[float, float]:
        """The core, and each V at which a fresh start may pay as much as it does there.

        For a bound on a probability that is where the event is within reach. Otherwise it is as far
        as the integrands neither die down nor grow, as in a self-normalised sum.
        """
        low, high = self.core(point, law)
        logs = np.linspace(math.log(low) - LOG_RANGE, math.log(high) + LOG_RANGE, 200)
        v, (z, masses) = np.exp(logs)[:, None], quadrature(law, 101, self.faintest(point))
        z, masses = np.append(z, -z), np.append(masses, masses) / 2  # a scale may have either sign
        values = {**point, **self.statistics(point, law, z * np.sqrt(v), v)}
        paid = [x + 0 * z * v for x in self.integrands(values, np.ones(len(self.inequality.terms)))]
        if self.crossing:  # the whole range holds some thousands of nearly independent tries
            pays = (
                paid[0] @ masses * min(point[HORIZON], 10 * LOG_RANGE)
                > self.inequality.level(point) / 10
            )
        else:
            spreads = sum(abs(x - (x @ masses)[:, None]) @ masses for x in map(np.asarray, paid))
            nearest = np.interp(np.clip(logs, math.log(low), math.log(high)), logs, spreads)
            pays = np.zeros(len(logs), dtype=bool)
            pays[[0, -1]] = ((spreads > nearest / 30) & (spreads < 30 * nearest))[[0, -1]]
        return float(v[pays].min(initial=low)), float(v[pays].max(initial=high))

    def solved(self, point: Point, law: Law, plan: LatticePlan, samples: int) -> LatticeSolution:
        """A non-random sequence cannot pick its signs on the way, so each sign is tried."""
        found = [super().solved(point, law, plan, samples)]
        if not self.scale.predictable and not self.law_policy.symmetric:
            found.append(super().solved(point, law, replace(plan, moves=(-1,)), samples))
        return max(found, key=lambda x: np.subtract(*self.inequality.sides(point, x.terms))[0])

    def plan(
        self, point: Point, law: Law, unit: float, end: float, step: float, spacing: float = 0.11
    ) -> LatticePlan:
        """Levels from V = 0 to `end`, and cells that are at most `spacing` apart in M/√V."""
        length, sd = math.log(end + unit) - math.log(unit), spread_of(law)
        needed = length / self.most_steps(point) * (1 + 1e-9)
        light = bool(law.family.sigma) or (self.law_policy.symmetric and self.law_policy.atoms == 2)
        reach = self.reach(point) * (1 if light or law.atoms else 2)
        if self.crossing and not (light or law.atoms):  # one draw may go far
            far = exceeded(
                quadrature(law, 301, self.faintest(point)), 1e-3 * self.inequality.level(point)
            )
            reach = max(reach, float(far) / sd)
        rise = max(step, needed)
        variances = unit * np.expm1(np.minimum(rise * np.arange(math.ceil(length / rise) + 1), 700))
        spacing = max(min(math.sqrt(-math.expm1(-rise)) / 3, spacing), reach * spacing / 40)
        lattice = Lattice.over(variances, unit, spacing, reach, sd)
        if (unsafe := self.first_unsafe(point, law, lattice)) is not None and unsafe > 2:
            lattice = replace(
                lattice, variances=lattice.variances[:unsafe], widths=lattice.widths[:unsafe]
            )
        if light and self._may_approach(point):  # small steps of such a law are Brownian motion
            shifts = OVERSHOOT * math.sqrt(2 * math.sinh(rise / 2)) * lattice.widths
            return LatticePlan(lattice, (1,), step, [(0, _normal(sd))], shifts)
        moves: tuple[int, ...] = (1,)
        if self.scale.predictable and not light:  # up to a step that multiplies V by about 20
            moves = tuple(4**k for k in range(max(math.ceil(math.log(3 / rise, 4)), 2) + 1))
        if (
            not self.law_policy.symmetric
            and self.scale.predictable
            and self.scale.within == ALL_REALS
        ):
            moves += tuple(-move for move in moves)
        return LatticePlan(lattice, moves, step if step >= needed else 0.0)

    def _may_approach(self, point: Point) -> bool:
        return self.crossing and self.scale.predictable and self.most_steps(point) >= APPROACH_STEPS

    def coarse(self, point: Point, law: Law) -> LatticePlan | None:
        window = self._window(point, law)
        return self.plan(point, law, *window, 0.12 * min(_stretch(*window), 3))

    def _tightness(self, point: Point, law: Law, unit: float, end: float) -> float:
        step = 0.09 * min(_stretch(*self._window(point, law)), 3)
        terms = self.solved(point, law, self.plan(point, law, unit, end, step), 3).terms
        tightness = self.inequality.tightness(*self.inequality.sides(point, terms))
        return float(np.nan_to_num(tightness[0]))

    def _narrowed(self, point: Point, law: Law) -> tuple[float, float]:
        """The shortest window that loses next to nothing, or gains where steps are few."""
        (low, high), (unit, end) = self.core(point, law), self._window(point, law)
        sizes = np.geomspace(low, high, min(int(math.log10(high / low)) + 2, 11))
        wider = np.exp([10, 40, 160])
        sizes = np.unique(np.clip([unit, *low / wider, *sizes, *high * wider, end], unit, end))
        found = np.array([self._tightness(point, law, unit, size) for size in sizes[1:]])
        end = float(sizes[1:][np.argmax(found >= found.max() - 2e-4 * abs(found.max()))])
        found = np.array([self._tightness(point, law, size, end) for size in sizes[sizes < end]])
        loss = (3e-3 if self.jumps else 3e-4) * abs(found.max())
        unit = float(sizes[np.flatnonzero(found >= found.max() - loss)[-1]])
        if self.plan(point, law, unit, end, 0.04).step:
            return unit, end

        def shortfall(logs: Array) -> float:
            return -self._tightness(point, law, *np.exp(logs))

        # With few steps, it matters just where they fall.
        start = np.log([unit, end])
        options = {"initial_simplex": start + np.array([[0, 0], [1, 0], [0, -1]]), "maxfev": 40}
        limits = [(math.log(low) - LOG_RANGE - 1, math.log(high) + LOG_RANGE + 1)] * 2
        best = optimize.minimize(
            shortfall, start, method="Nelder-Mead", bounds=limits, options=options
        )
        return math.exp(best.x[0]), math.exp(best.x[1])

    def fine(self, point: Point, law: Law, finer: int = 1) -> tuple[LatticePlan, LatticePlan]:
        unit, end = self._narrowed(point, law)
        step = 0.04 * _stretch(unit, end) / finer
        first = self.plan(point, law, unit, end, step, 0.11 / finer)
        step *= 0.25 if first.shifts is None else 0.55
        second = self.plan(point, law, unit, end, step, 0.06 / finer)
        return first if second.step else self.plan(
            point, law, unit, end, step, 0.11 / finer
        ), second

    def unsettled(self, point: Point, law: Law, slack: float) -> str:
        """See how much is gained by a wider window, and by steps that adapt their sizes."""
        (low, high), (unit, end) = self.core(point, law), self._window(point, law)

        def gaps(plans: Iterable[LatticePlan]) -> tuple[Array, Array]:
            """The bounded side less its bound, and the tightness, under each plan."""
            terms = np.concatenate([self.solved(point, law, x, 3).terms for x in plans], axis=1)
            bounded, bound = self.inequality.sides(point, terms)
            return bounded - bound, self.inequality.tightness(bounded, bound)

        steps = self.most_steps(point)
        if self.scale.predictable and steps < APPROACH_STEPS and not (law.atoms or self.crossing):
            more = {**point, HORIZON: ADAPTING * steps}
            found, _ = gaps(self.plan(x, law, *self._narrowed(x, law), 0.04) for x in (point, more))
            if found[1] - found[0] >= slack:
                return UNSETTLED
        if max(math.log(end / high), math.log(low / unit)) < 0.9 * LOG_RANGE:
            return ""
        parts = ((low * (unit / low) ** x, high * (end / high) ** x) for x in (0.25, 0.5, 1))
        found, tightness = gaps(self.plan(point, law, *part, 0.3) for part in parts)
        # Steps that multiply V by 1,000 need so many more doublings of the window.
        further = max(math.log2(7 * steps / (2 * LOG_RANGE)), 0)
        moved = found[-1] - found[-2] >= SETTLED * slack
        return UNSETTLED if moved or climbing(tightness, 0.01, further) else ""

    def by_role(self, point: Point, law: Law, m: Array, v: Array) -> Batch:
        return {
            "M": m,
            "V": v,
            "W": v * chernoff_bound(law).variance,
            "Q": v * chernoff_bound(law).variance,
        }

    def times_to_probe(self, point: Point, lattice: Lattice) -> list[tuple[float, float]]:
        levels = np.geomspace(lattice.variances[1], lattice.variances[-1], 4)
        return [(400.0, math.sqrt(v / 400)) for v in levels]

    def realisations(
        self, point: Point, law: Law, rules: Sequence[tuple[Rule, float]], excess: float
    ) -> Iterator[tuple[SamplingPlan, str]]:
        # An approach in small steps gains nothing from a law's skew or its heavy tails.
        enough = 0.6 if law.family.sigma or law.atoms else 0.25
        for rule, share in rules:
            if share > enough:
                yield replace(self._table(law, rule), excess=min(share, 1) * excess), _strides(rule)
        event, rule = self.inequality.adverse_event, rules[-1][0]
        if event and self.compiles and self._may_approach(point):
            yield self._approach(point, law, rule.lattice, event, excess)
        yield self._table(law, rule), _strides(rule)

    def _table(self, law: Law, rule: Rule) -> SamplingPlan:
        event, levels = self.inequality.adverse_event, len(rule.lattice.variances) - 1
        laws, integrands = {self.transform.draw.name: law}, self.inequality.integrands
        variances = _tilted_over(law, rule.lattice) if self.crossing else None
        return SamplingPlan(laws, {}, event, levels, integrands, rule, variances=variances)

    def _approach(
        self, point: Point, law: Law, lattice: Lattice, event: Node, excess: float
    ) -> tuple[SamplingPlan, str]:
        """Long strides far from the event and tiny ones near it, so that nothing overshoots.

        Unless the law is normal, a stride of r·√V loses a share of about r²·z⁴/12 at z standard
        deviations. It may lose half of the excess.
        """
        sd, roles, end = spread_of(law), self.transform.statistics, float(lattice.variances[-1])
        unit = float(f"{(lattice.widths[0] / sd) ** 2:.3g}")
        loss = math.log(self.inequality.level(point)) ** 2 / 3 * (law.name != "normal")
        parts = math.ceil(min(max(math.sqrt(2 * loss / max(excess, WORTH_A_TEST)), 2), 12))
        numbers = {"unit": number(unit), "parts": number(parts), "end": number(end)}
        longest, ended = (
            substitute(formula(x), {**roles, **numbers})
            for x in ("sqrt(unit + V)/parts", "V > end")
        )
        # The event is first probed at V = 0, where it may have no value.
        begun = {
            x: Apply("+", (Name(x), number(1e-9 * unit)))
            for x in self.transform.by_name({"V": 0, "W": 0})
        }
        lines = approach_lines(substitute(event, begun), roles["M"].name, longest, sd)
        strides = (parts**2 + 1) * (math.log(end) - math.log(unit))
        plan = SamplingPlan(
            {self.transform.draw.name: law},
            {self.scale.name: SIZE},
            Apply("or", (event, ended)),
            int(min(point[HORIZON], max(APPROACH_STEPS, 3 * strides))),
            self.inequality.integrands,
            steps=strides + CLOSING_IN,
            lines=lines,
            variances=_tilted_over(law, lattice),
        )
        return plan, f"√({unit:g} + V)/{parts}, and less wherever the event is within a few steps"

    def described(self, found: CaseResult, rule: Rule | None, drawn: bool) -> CaseResult:
        text = replace(
            found.policy,
            scale=found.policy.scale if drawn else "ever smaller steps",
            stop=found.policy.stop
            if self.task.stop
            else "T = n, with scales of 0, or next to 0, once the rule stops",
            claim_keys={key: x for key, x in found.policy.claim_keys.items() if key == "noise"},
        )
        return super().described(replace(found, policy=text), rule, drawn)

    def in_log_time(self, point: Point, law: Law, length: float) -> LatticePlan:
        unit, end = self.core(point, law)
        return self.plan({**point, HORIZON: 1e9}, law, unit, end * math.exp(length), 0.16)

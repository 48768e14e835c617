"""The process whose draws decide a case, the task that draws it, and the tilts that suit it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import arb, fmpq

from martingauge.checks.claims.backends import costs
from martingauge.checks.claims.backends.base import Backend, Laws
from martingauge.checks.montecarlo import Sample
from martingauge.sim.simulation import DRAW_SUM, LOG_WEIGHT, Simulation
from martingauge.sim.tilting import ladder
from martingauge.theory.language import Name, Node, names, spans, substitute
from martingauge.theory.language import exact as ex
from martingauge.theory.language.domain import ALL_REALS, ExactPoint
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.tree import Algebra, balanced, number, operations
from martingauge.theory.laws import Law, formula
from martingauge.theory.process import STEPS, Assign, Choose, Draw, Line, OpaqueProcess, Process
from martingauge.theory.solvers.rule import GridPolicy, Rule

COMMON = 0.02  # a probability this large needs no tilt
#: A flag of a path, which says that one of its statistics has left the range of floats.
OUT_OF_RANGE = "out of range"
IS_OUT_OF_RANGE = formula("x != 0 and not 1e-250 < abs(x) < 1e250")


def no_room_flag(choice: Choose) -> str:
    """The flag of a path on which this choice's interval was ever empty."""
    return f"no room for {choice.name}"


@dataclass(frozen=True)
class SamplingPlan:
    """A policy to simulate: a law for each draw, a formula for each choice, and a stop.

    A `rule` from the Bellman solver makes the choice in the formula's place. `steps` is how many a
    path takes on average, if fewer than n. A `schedule` of tilts, one for each step, gives only a
    lower limit. A `table` gives a value that the formulas read, and a further stop.
    """

    laws: Laws
    choices: Mapping[str, Node]
    stop: Node | None
    n: int
    integrands: tuple[Node, ...]
    rule: Rule | None = None
    steps: float = math.inf
    schedule: tuple[float, ...] = ()
    table: GridPolicy | None = None

    @property
    def may_stop_early(self) -> bool:
        by_table = self.table is not None and any(map(np.any, self.table.stops[1 : self.n]))
        return self.stop is not None or by_table

    @property
    def table_range(self) -> dict[str, ex.Exact]:
        """An interval that holds the table's values, by the name that the formulas read."""
        if self.table is None:
            return {}
        ends = (arb(float(end(x))) for x in self.table.values for end in (np.min, np.max))
        return {GridPolicy.NAME: spans.hull(*ends)}

    @property
    def formulas(self) -> Mapping[str, Node]:
        """The choices whose formulas are really simulated."""
        return {} if self.rule else self.choices


@dataclass(frozen=True)
class SamplingTask:
    """A task for the executor: the integrands at each of some points, on shared paths.

    `watch` is a stopping rule that the process itself does not know. It is applied to whole paths,
    at the first point.
    """

    process: Any
    n: int
    integrands: Sequence[Node]
    floats: Algebra[Any]
    points: Sequence[Mapping[str, float]]
    watch: Node | None = None
    tilted: bool = False

    def ends(self, rng: np.random.Generator, size: int, *also: str) -> dict[str, Array]:
        """The statistics that are needed, and `also` these, where each path stops."""
        read = names(*self.integrands, *filter(None, [self.watch])) - self.points[0].keys()
        wanted = {STEPS, *also, *read, *([LOG_WEIGHT] if self.tilted else [])}
        if self.watch is None:
            return dict(self.process.draw(rng, size, self.n, wanted))
        paths = self.process.paths(rng, size, self.n, wanted)
        when = first_step(
            evaluate(self.watch, {**self.points[0], **paths}, self.floats), size, self.n
        )
        return {name: values[np.arange(size), when] for name, values in paths.items()}

    def values(self, ends: Mapping[str, Array]) -> list[Array]:
        return [
            evaluate(node, {**point, **ends}, self.floats) + 0 * ends[STEPS]
            for point in self.points
            for node in self.integrands
        ]

    def __call__(self, rng: np.random.Generator, size: int) -> Sample:
        ends = self.ends(rng, size)
        return Sample(self.values(ends), ends.get(LOG_WEIGHT))


def first_step(condition: Array, size: int, n: int) -> Array:
    """For each path, the index of the first step at which a condition holds, or else the last."""
    holds = np.broadcast_to(condition == 1, (size, n))
    return np.where(holds.any(axis=1), holds.argmax(axis=1), n - 1)


def tiltable_law(backend: Backend, plan: SamplingPlan) -> Law | None:
    """The law of the step's only draw, if it is centred. The ladders of tilts are made for that."""
    law = plan.laws.get(backend.task.draw.name) if backend.task.draw else None
    return law if law is not None and law.centred else None


def planned_process(backend: Backend, plan: SamplingPlan) -> Process:
    """The task's process under the plan's policy."""
    process = replace(backend.task.source, stop=plan.stop)
    process = process.with_options({name: (node,) for name, node in plan.choices.items()})
    return process.with_lines(Draw(name, law) for name, law in plan.laws.items())


def sampler(backend: Backend, point: ExactPoint, plan: SamplingPlan) -> tuple[Any, Node | None]:
    """The process to draw at this point, and the stopping rule that is left to watch for."""
    task, evaluators = backend.task, backend.evaluators
    if isinstance(task.source, OpaqueProcess):
        arguments = {name: substitute(x, point) for name, x in task.source.arguments.items()}
        values = {name: _plain(value) for name, value in evaluators.values(arguments).items()}
        return task.source.sampler.at(**values), plan.stop
    process = _with_flags(backend, planned_process(backend, plan), plan)
    process = process.mapped(lambda node: evaluators.folded(node, point, to_floats=True))
    process = process.with_lines(Draw(name, law) for name, law in plan.laws.items())
    stop = process.stop_condition
    backend.resources.require(costs.COMPILING * sum(node.size for node in process.formulas))
    simulation = Simulation(process, schedule=plan.schedule, rule=plan.rule, table=plan.table)
    if stop is not None and operations(stop) & backend.inequality.statement.functions.keys():
        return replace(simulation, process=replace(process, stop=None)), stop
    return simulation, None


def _plain(value: ex.Exact) -> int | float:
    return int(value.p) if type(value) is fmpq and value.q == 1 else ex.to_float(value)


def _with_flags(backend: Backend, process: Process, plan: SamplingPlan) -> Process:
    """With lines that flag a path on which floats give out, or a choice has no room."""
    task, flags = backend.task, list[str]()
    state = set(process.state(names(*plan.integrands))) & {line.name for line in process.start}
    safe = {*task.transform.roles} if task.transform else {STEPS}
    if (
        task.transform and not task.has_constant_choices
    ):  # a sum that sets its own scale can explode
        safe -= {name for name, role in task.transform.roles.items() if role == "M"}

    def flag(name: str, *conditions: Node) -> Assign:
        flags.append(name)
        return Assign(name, balanced("max", [Name(name), *conditions]))

    lost = (substitute(IS_OUT_OF_RANGE, {"x": Name(name)}) for name in sorted(state - safe))
    step = [flag(OUT_OF_RANGE, *lost)]
    lines: list[Line] = []
    for line in process.step:
        if isinstance(line, Choose) and line.within and line.within != ALL_REALS:
            lines.append(flag(no_room_flag(line), line.within.is_empty))
        lines.append(line)
    start = (*process.start, *(Assign(name, number(0)) for name in flags))
    return replace(process, start=start, step=(*step, *lines))


def tilt_ladder(
    law: Law | None, plan: SamplingPlan, depth: float, stops: bool
) -> tuple[float, ...]:
    """Tilts that reach events of probability exp(-depth): at the horizon, or at any time."""
    if law is None or plan.steps < plan.n:
        return (0.0,)
    return ladder(law, plan.n, depth=depth, first=1 if stops else plan.n)


def tuned(
    backend: Backend,
    task: SamplingTask,
    plan: SamplingPlan,
    depth: float,
    keep_all: bool,
    countable: bool,
) -> SamplingTask:
    """Give most paths to the tilts under which the integrands were earned in a first run.

    `keep_all` leaves paths to every tilt. `countable` says that a count of 0 would settle the case.
    """
    if plan.schedule:
        return replace(task, tilted=True)
    law = tiltable_law(backend, plan)
    rungs = tilt_ladder(law, plan, depth, plan.may_stop_early)
    if law is None or not any(rungs):
        return task
    trial = replace(task, process=replace(task.process, tilt=rungs), tilted=True)
    rng = backend.resources.rng("tuning", backend.resources.tests)
    ends = trial.ends(rng, int(np.clip(4e6 / plan.n, 200, 6000)), DRAW_SUM)
    with np.errstate(all="ignore"):
        earned = np.nan_to_num(np.abs(trial.values(ends)) * np.exp(ends[LOG_WEIGHT]), posinf=0.0)
    if not earned.sum(axis=1).all():
        return task if countable else trial
    if not keep_all and earned.mean(axis=1).min() > COMMON:
        return task
    thetas = np.unique(rungs)
    likelihood = np.outer(ends[DRAW_SUM], thetas) - np.outer(ends[STEPS], law.log_mgf(thetas))
    credit = (earned / earned.sum(axis=1, keepdims=True)).mean(axis=0)
    shares = np.bincount(likelihood.argmax(axis=1), credit, len(thetas))
    counts = np.rint(shares * 4 * len(thetas)).astype(int) + keep_all
    tilts = (0.0,) * (len(thetas) // 2 + 1) + tuple(np.repeat(thetas, counts).tolist())
    return replace(trial, process=replace(task.process, tilt=tilts))

"""A simulator: a process whose draws are all PyMC's own, with values for its parameters.

Its formulas are those of the claim language in plain floating point, with `where(condition, a, b)`,
look-ups `table(index)` and binary searches `table(x, first, end)` besides. The names of the start
lines are the state. Being data, it is small to send to a worker, and its structure names its
compiled loop: every number in it is lifted out and passed in at run time.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from martingauge.sim import kernels
from martingauge.sim.arithmetic import FOLDING
from martingauge.sim.kernels import Runner
from martingauge.sim.steps import Drawable, Sampler, StepModel, Values
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language import Apply, Name, Node, parse
from martingauge.theory.language import names as names_in
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.tree import number, operations, rewrite
from martingauge.theory.process import (
    HORIZON,
    Assign,
    Distribution,
    Draw,
    ExternalLaw,
    Line,
    Process,
)
from martingauge.theory.process.model import earlier_stop

Lines = Mapping[str, str | Node | Distribution | ExternalLaw]


@lru_cache(maxsize=1024)
def formula(source: str | Node, tables: tuple[str, ...] = ()) -> Node:
    if not isinstance(source, str):
        return source
    return parse(source, {"where": 3, **dict.fromkeys(tables, 1)})


@dataclass(frozen=True, eq=False)
class Simulator(Process, Drawable):
    """A process with no choices, the values of its parameters, and the tables that it looks up."""

    params: Mapping[str, float] = field(default_factory=dict)
    tables: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, **parts: Any) -> Simulator:
        """The simulator with these `start`, `step`, `stop`, `params` and `tables`; see `then`."""
        return cls().then(**parts)

    def then(
        self,
        *,
        start: Lines | None = None,
        step: Lines | None = None,
        stop: str | Node | None = None,
        params: Mapping[str, float] | None = None,
        tables: Mapping[str, Array] | None = None,
    ) -> Simulator:
        """This process with further lines after its own. It stops at the earlier of two stops."""
        tables = {**self.tables, **{key: np.ravel(array) for key, array in (tables or {}).items()}}

        def read(lines: Lines | None) -> Iterable[Line]:
            for name, value in (lines or {}).items():
                if isinstance(value, Distribution | ExternalLaw):
                    yield Draw(name, value)
                else:
                    yield Assign(name, formula(value, tuple(tables)))

        condition = None if stop is None else formula(stop, tuple(tables))
        return self.joined(
            Simulator((*read(start),), (*read(step),), condition, params or {}, tables)
        )

    def joined(self, other: Simulator) -> Simulator:
        """The other's lines after this one's, in the start and in the step."""
        return Simulator(
            self.start + other.start,
            self.step + other.step,
            earlier_stop(self.stop, other.stop),
            {**self.params, **other.params},
            {**self.tables, **other.tables},
        )

    def renamed(self, new: Mapping[str, str]) -> Simulator:
        """With other names for some of its lines, parameters and tables."""

        def rename(node: Node) -> Node:
            if isinstance(node, Apply):
                op = new.get(node.op, node.op) if node.op in self.tables else node.op
                return Apply(op, tuple(map(rename, node.args)))
            return Name(new.get(node.name, node.name)) if isinstance(node, Name) else node

        changed = self.mapped(rename)
        start, step = (
            tuple(replace(line, name=new.get(line.name, line.name)) for line in part)
            for part in (changed.start, changed.step)
        )
        params = {new.get(name, name): value for name, value in self.params.items()}
        tables = {new.get(name, name): table for name, table in self.tables.items()}
        return Simulator(start, step, changed.stop, params, tables)

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that have a value, and any other name that a formula uses and no line gives."""
        return (*self.params, *sorted(self.free_names - {*self.params, HORIZON}))

    def _with(self, values: Values) -> Simulator:
        return self.then(params=values)

    def model(self, n: int) -> Any:
        return self._step_model(n).model(n)

    def prepare(self, n: int, names: tuple[str, ...]) -> Runner:
        needed = self.sliced(names)  # draws stay, so the paths do not depend on what is asked for
        unknown = (needed.free_names - {*self.params, HORIZON}) | (set(names) - set(self.outputs))
        for name in sorted(unknown):
            raise InputError(f"the process has no value {name!r}.{nearest(name, self.outputs)}")
        lifted = needed._lifted(n)
        values = {k: np.asarray(x) for k, x in (*lifted.params.items(), *lifted.tables.items())}
        tables = tuple((name, values[name].dtype.name) for name in lifted.tables)
        lines = lifted.start, lifted.step, lifted.stop_condition
        return _sampler(_Structure(*lines, (*lifted.params,), tables), names)(values, n)

    def _step_model(self, n: int) -> StepModel:
        from martingauge.sim.models.lines import step_model

        return step_model(self, {HORIZON: n, **self.params}, self.tables)

    def _lifted(self, n: int) -> Simulator:
        """The same process, with each largest constant part of a formula made a parameter."""
        assigned, known = set(self.outputs), {HORIZON: n, **self.params}
        params: dict[str, float] = {}

        def lift(node: Node) -> Node | None:
            if not names_in(node) & assigned and not operations(node) & self.tables.keys():
                params[slot := f"#{len(params)}"] = float(evaluate(node, known, FOLDING))
                return Name(slot)
            if isinstance(node, Apply) and node.op.endswith("**") and node.args[1] == number(2):
                return Apply("square", (rewrite(node.args[0], lift),))
            return None

        return replace(self.mapped(lambda node: rewrite(node, lift)), params=params)


@dataclass(frozen=True)
class _Structure:
    """A simulator without its numbers: the names of its parameters, and its tables' types."""

    start: tuple[Line, ...]
    step: tuple[Line, ...]
    stop: Node | None
    params: tuple[str, ...]
    tables: tuple[tuple[str, str], ...]


@lru_cache(maxsize=1024)
def _sampler(structure: _Structure, names: tuple[str, ...]) -> Sampler:
    params = dict.fromkeys(structure.params, 0.0)
    tables = {name: np.zeros(1, dtype) for name, dtype in structure.tables}
    blank = Simulator(structure.start, structure.step, structure.stop, params, tables)

    def translated() -> Any:
        from martingauge.sim.models.running import translation

        with kernels.PYTENSOR_LOCK:
            return translation(blank._step_model(1), names, [*params, *tables])

    if not any(isinstance(draw.laws, ExternalLaw) for draw in blank.draws):
        with suppress(kernels.UntranslatableError):
            loop = kernels.load(repr((structure, names)), lambda: translated().source)
            return lambda values, n: kernels.runner(
                loop, [*values.values()], n, names, lambda: translated().faults
            )
    return blank._step_model(1).sampler(names)

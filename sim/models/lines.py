"""Run a process's lines inside a PyMC model, which makes them a model of one step."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType

from martingauge.sim.models.graph import is_random
from martingauge.sim.models.operations import PYTENSOR
from martingauge.sim.steps import StepModel, Values
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language import Node
from martingauge.theory.process import (
    Choose,
    Distribution,
    Draw,
    ExternalLaw,
    Interpreter,
    Line,
    Process,
)


def step_model(process: Process, params: Values, tables: Values) -> StepModel:
    """The model of a process whose draws are all PyMC's own, and which has no choices."""

    def compute(node: Node, values: Values) -> Any:
        look_ups = {name: partial(_look_up, values[name]) for name in tables}
        return PYTENSOR.extended(look_ups).evaluate(node, values).astype("float64")

    def draw(line: Draw | Choose, values: Values) -> Values:
        assert isinstance(line, Draw)
        if isinstance(laws := line.laws, ExternalLaw):
            return {line.name: _registered_copy(line.name, laws.variable).astype("float64")}
        assert isinstance(laws, Distribution)
        arguments = {k: compute(x, values) for k, x in zip(laws.keywords, laws.args, strict=True)}
        return {line.name: _distribution(laws.name)(line.name, **arguments).astype("float64")}

    def run(lines: tuple[Line, ...], before: Values) -> Values:
        after = Interpreter(lines, lambda node: partial(compute, node)).run(before, draw)
        return {line.name: after[line.name] for line in lines}

    stop = partial(compute, process.stop_condition) if process.stop_condition else None
    start, step = partial(run, process.start), partial(run, process.step)
    return StepModel(start, step, stop, {**{k: float(x) for k, x in params.items()}, **tables})


def _distribution(name: str) -> Any:
    if name not in pm.distributions.__all__:
        raise InputError(
            f"PyMC has no distribution {name!r}.{nearest(name, pm.distributions.__all__)}"
        )
    return getattr(pm, name)


def _look_up(table: Any, index: Any, *ends: Any) -> Any:
    """An entry. With two `ends`, how many sorted entries between them are under `index`."""
    if ends:
        first, end = (x.astype("int64") for x in ends)
        return pt.searchsorted(table[first:end], index).astype("float64")
    return table[index.astype("int64")].astype("float64")


def streams_of(variable: Any) -> list[Any]:
    """The random streams that a user's noise draws from. It must be a random scalar."""
    streams = [
        part
        for part in (ancestors([variable]) if hasattr(variable, "owner") else ())
        if part.owner is None and isinstance(part.type, RandomGeneratorType)
    ]
    if not streams or variable.ndim:
        raise InputError("noise must be a law, or a scalar PyMC one such as pm.Logistic.dist().")
    return streams


def _registered_copy(name: str, variable: Any) -> Any:
    """An independent copy of a `.dist()` or of an expression in such, as part of the model."""
    fresh = {stream: pytensor.shared(np.random.default_rng()) for stream in streams_of(variable)}
    copy = graph_replace(variable, fresh)
    # What feeds a composite distribution, such as a mixture's components, is a part of it.
    parts = [part for part in ancestors([copy]) if is_random(part)]
    composite = [part for part in parts if not isinstance(part.owner.op, RandomVariable)]
    own = [part for part in ancestors([copy], blockers=composite) if is_random(part)]
    for index, part in enumerate(reversed(own)):
        pm.modelcontext(None).register_rv(part, name if part is copy else f"{name} {index}")
    return copy

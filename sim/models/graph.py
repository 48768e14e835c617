"""Trace a model of one step, to get the graph that every way of drawing starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from martingauge.sim.steps import StepModel, Values
from martingauge.theory.errors import InputError, nearest


@dataclass(frozen=True)
class StepGraph:
    """`after` and `stop` depend on `before`, which stands for the state, and on `draws`."""

    start: Values
    before: Values
    after: Values
    stop: Any
    draws: Sequence[Any]

    def outputs(self, names: Sequence[str]) -> list[Any]:
        for name in names:
            if name not in self.after:
                raise InputError(f"the process has no value {name!r}.{nearest(name, self.after)}")
        return [self.after[name] for name in names]


def is_random(variable: Any) -> bool:
    kinds = (RandomVariable, SymbolicRandomVariable)
    drawn = variable.owner is not None and isinstance(variable.owner.op, kinds)
    return drawn and isinstance(variable.type, pt.TensorType)


def replaced(outputs: Sequence[Any], swaps: Mapping[Any, Any]) -> list[Any]:
    """Copies of `outputs` that use the very variables in `swaps`, and look no further back."""
    copies = dict(swaps)
    for node in list(toposort(outputs, blockers=list(swaps))):
        copy = node.op.make_node(*(copies.get(variable, variable) for variable in node.inputs))
        copies |= zip(node.outputs, copy.outputs, strict=True)
    return [copies.get(output, output) for output in outputs]


def data(definition: StepModel) -> Values:
    """The parameters, as `pm.Data` of the current model."""
    params = {}
    for name, value in definition.params.items():  # pm.Data takes NaN only as a later value
        params[name] = variable = pm.Data(name, np.zeros_like(value))
        variable.set_value(np.asarray(value, dtype=variable.dtype))
    return params


def first_state(definition: StepModel, params: Values) -> Values:
    with pm.Model("start"):
        start = definition.start(params) if callable(definition.start) else definition.start
    return {name: _widened(value) for name, value in {"T": 0.0, **start}.items()}


def next_state(definition: StepModel, params: Values, state: Values) -> tuple[Values, Any]:
    """The values after one step in the current model, and whether the process then stops."""
    after = {**state, "T": state["T"] + 1}
    for name, given in definition.step({**params, **state}).items():
        value = _widened(given)
        if name in state and value.ndim != state[name].ndim:
            raise InputError(f"the step changes the shape of {name!r}; start it with that shape.")
        after[name] = (
            value.astype("float64") if state.get(name, value).dtype == "float64" else value
        )
    stop = definition.stop({**params, **after}) if definition.stop else 0
    return after, pt.gt(stop, 0)


def trace(definition: StepModel, params: Values) -> StepGraph:
    """The start joins the current model, and the step is traced in a model of its own."""
    start = first_state(definition, params)
    while True:
        before = {name: value.type(name) for name, value in start.items()}
        with pm.Model(model=None) as scratch:
            after, stop = next_state(definition, params, before)
        if all(after[name].dtype == value.dtype for name, value in start.items()):
            return StepGraph(start, before, after, stop, scratch.free_RVs)
        # A state that starts at a whole number, such as 0, has become real.
        start = {name: value.astype(after[name].dtype) for name, value in start.items()}


def _widened(value: Any) -> Any:
    tensor = pt.as_tensor(value)
    return tensor.astype("float64" if tensor.dtype.startswith("float") else "int64")

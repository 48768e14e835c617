"""Choose how a model of one step runs: as a translated loop if it can be, and else in batches."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from pytensor import config
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorConstant, TensorType

from martingauge.sim import kernels
from martingauge.sim.models.batched import Batched
from martingauge.sim.models.graph import StepGraph, data, trace
from martingauge.sim.models.translate import translate
from martingauge.sim.steps import Runner, StepModel


def source(definition: StepModel, names: Sequence[str], inputs: Sequence[str]) -> str:
    """The loop whose constants and tables are the parameters named in `inputs`."""
    with pm.Model(model=None), config.change_flags(floatX="float64"):
        params = data(definition)
        return translate(trace(definition, params), names, [params[name] for name in inputs])


def traced(definition: StepModel) -> StepGraph:
    with pm.Model(model=None), config.change_flags(floatX="float64"):
        return trace(definition, data(definition))


def runner(definition: StepModel, n: int, names: Sequence[str]) -> Runner:
    graph = traced(definition)
    inputs = [
        leaf
        for leaf in graph_inputs([*graph.start.values(), *graph.after.values(), graph.stop])
        if isinstance(leaf, SharedVariable | TensorConstant) and isinstance(leaf.type, TensorType)
    ]
    try:
        text = translate(graph, names, inputs)
    except kernels.UntranslatableError:
        return Batched(graph, n, names)
    values = [x.data if isinstance(x, TensorConstant) else x.get_value() for x in inputs]
    constants = np.array([value for value in values if not np.ndim(value)], dtype=float)
    arrays = [constants, *(value for value in values if np.ndim(value))]
    loop = kernels.load(text, lambda: text)
    return lambda rng, size, whole: kernels.run(loop, arrays, rng, (size, n), names, whole)

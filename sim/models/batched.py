"""The general sampler: any model of one step on a batch of paths, by PyMC's own compiler.

The graph is given a leading axis of paths, and each random variable a draw of its own on every
path. Python then drives the steps, and drops the paths that have stopped.
"""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from martingauge.sim.kernels import PYTENSOR_LOCK, Runner, invalid_draw
from martingauge.sim.models.arguments import InvalidArgumentError, checked
from martingauge.sim.models.graph import StepGraph, is_random, replaced
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array


def with_axis(outputs: Sequence[Any], batched: Mapping[Any, Any], size: Any) -> list[Any]:
    """`outputs` with a leading axis of this size, which the values of `batched` have already."""
    batched = dict(batched)
    for node in list(toposort(outputs, blockers=list(batched))):
        for variable in filter(is_random, node.outputs):
            batched[variable] = _draws(variable, batched, size)
    results = vectorize_graph(list(outputs), batched)
    return [
        new if new.ndim > old.ndim else pt.broadcast_to(new, (size, *new.shape))
        for old, new in zip(outputs, results, strict=True)
    ]


def _draws(variable: Any, batched: Mapping[Any, Any], size: Any) -> Any:
    node, op = variable.owner, variable.owner.op
    if isinstance(op, RandomVariable):
        params = with_axis(op.dist_params(node), batched, size)
        given = op.size_param(node)
        # With no size, a law that SciPy draws would lose the axis when one path is left.
        implied = _batch_shape(params, op.ndims_params)[1:]
        shape = (size, *(given if isinstance(given.type, pt.TensorType) else implied))
        stream = pytensor.shared(np.random.default_rng())
        return op.make_node(stream, shape, *params).outputs[1]
    inner = op.inner_outputs[variable.index]
    if not any(part.owner and isinstance(part.owner.op, Scan) for part in ancestors([inner])):
        opened = replaced([inner], dict(zip(op.inner_inputs, node.inputs, strict=True)))
        labels = dict.fromkeys(ancestors(opened, node.inputs), variable.name)
        return with_axis(checked(opened, labels, node.inputs), batched, size)[0]
    if batched.keys() & set(ancestors(node.inputs)):
        raise InputError(f"{op} draws in a loop of its own, so its parameters must be constants.")
    return change_dist_size(variable, (size,), expand=True)


def _batch_shape(params: Sequence[Any], core_ranks: Sequence[int]) -> list[Any]:
    """The shape to which a law's arguments broadcast. They all have as many batch axes."""
    shapes = [tuple(x.shape)[: x.ndim - rank] for x, rank in zip(params, core_ranks, strict=True)]
    return [reduce(pt.maximum, sizes) for sizes in zip(*shapes, strict=True)]


class Batched:
    """A step compiled by PyTensor for a batch of paths, with the loop that drives it."""

    def __init__(self, graph: StepGraph, params: Sequence[Any], names: Sequence[str]) -> None:
        self.names = names
        size = pt.lscalar("paths")
        state = {
            old: pt.tensor(dtype=old.dtype, shape=(None, *old.type.shape))
            for old in graph.before.values()
        }
        start = with_axis(list(graph.start.values()), {}, size)
        after = [graph.stop, *graph.outputs(names), *(graph.after[name] for name in graph.before)]
        step = with_axis(after, state, size)
        self.streams = find_rng_nodes(start + step)
        self.graphs = ([size, *params], start), ([size, *params, *state.values()], step)
        self.compiled = [_compiled(*graph, "NUMBA") for graph in self.graphs]

    @cached_property
    def interpreted(self) -> list[Any]:
        return [_compiled(*graph, "FAST_COMPILE") for graph in self.graphs]

    def runner(self, params: Sequence[Any], n: int) -> Runner:
        def run(rng: np.random.Generator, size: int, whole: bool) -> dict[str, Array]:
            job = (params, int(rng.integers(2**63)), (size, n), whole)
            with PYTENSOR_LOCK, np.errstate(all="ignore"):
                try:
                    return self._run(self.compiled, *job)
                except ZeroDivisionError:  # PyTensor 2 raises it for scalars, where NumPy gives inf
                    return self._run(self.interpreted, *job)

        return run

    def _run(
        self,
        functions: Sequence[Any],
        params: Sequence[Any],
        seed: int,
        shape: tuple[int, int],
        whole: bool,
    ) -> dict[str, Array]:
        (start, step), (size, n) = functions, shape
        reseed_rngs(self.streams, seed)
        state, running = _call(start, 0, size, *params), np.arange(size)
        latest: list[Array] = []
        history = []
        for time in range(1, n + 1):
            if running.size:
                stopped, *results = _call(step, time, running.size, *params, *state)
                values, state = results[: len(self.names)], results[len(self.names) :]
                latest = latest or [np.empty(value.shape) for value in values]
                for kept, value in zip(latest, values, strict=True):
                    kept[running] = value
                running, state = running[~stopped], [part[~stopped] for part in state]
            if whole:
                history.append([kept.copy() for kept in latest])
        if whole:
            latest = [np.stack(times, axis=1) for times in zip(*history, strict=True)]
        return dict(zip(self.names, latest, strict=True))


def _call(function: Any, step: int, *inputs: Any) -> Any:
    try:
        return function(*inputs)
    except InvalidArgumentError as error:
        raise invalid_draw(str(error).splitlines()[0], step) from None


def _compiled(inputs: Sequence[Any], outputs: Sequence[Any], mode: str) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return compile_graph(inputs, outputs, mode=mode, on_unused_input="ignore")

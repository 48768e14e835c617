"""Prior predictive draws of a user's PyMC variables, by PyMC itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from martingauge.sim.kernels import PYTENSOR_LOCK
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array


@contextmanager
def _drawing() -> Iterator[None]:
    try:
        with PYTENSOR_LOCK:
            yield
    except (NotImplementedError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"PyMC cannot draw from this model: {cause}. Give it proper priors and valid "
            "arguments, or give its posterior predictive draws."
        ) from error


def shape_of(variable: Any) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return tuple(variable.type.shape)
    with _drawing():
        return tuple(map(int, variable.shape.eval(mode="FAST_COMPILE")))


def has_a_scan(variables: Sequence[Any]) -> bool:
    ops = [x.owner.op for x in ancestors(variables) if x.owner]
    inner = (op.inner_outputs for op in ops if isinstance(op, OpFromGraph))
    return any(isinstance(op, Scan) for op in ops) or any(map(has_a_scan, inner))


def draws(variables: Sequence[Any], count: int, rng: np.random.Generator) -> list[Array]:
    """So many joint draws, along a first axis.

    They are made in the user's own mode, and not by numba: under PyTensor 2.38 that mixes up the
    vector states of a scan.
    """
    with _drawing():
        found = pm.draw(list(variables), draws=count, random_seed=rng)
    return [np.asarray(x, dtype=float) for x in found]

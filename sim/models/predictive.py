"""Prior predictive draws of a user's PyMC variables, by PyMC itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor import TensorVariable

from martingauge.sim.kernels import PYTENSOR_LOCK
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array

#: The laws with no exponential moment, by PyTensor's and PyMC's names.
HEAVY = dict.fromkeys(("t", "halfstudentt", "skewstudentt", "multivariate_studentt"), "Student")
HEAVY |= {"cauchy": "Cauchy", "halfcauchy": "Cauchy", "lognormal": "log-normal"}
HEAVY |= {"pareto": "Pareto", "invgamma": "inverse gamma"}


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


def _parts(variables: Sequence[Any], in_a_scan: bool = False) -> Iterator[tuple[Any, bool]]:
    """All that they are computed from, inner graphs included, with whether it is in a scan."""
    for part in (x for x in ancestors(variables) if x.owner):
        yield part, in_a_scan
        if isinstance(op := part.owner.op, OpFromGraph | Scan):
            yield from _parts(op.inner_outputs, in_a_scan or isinstance(op, Scan))


def has_a_scan(variables: Sequence[Any]) -> bool:
    return any(in_a_scan for _, in_a_scan in _parts(variables))


def heavy_laws(variable: Any) -> list[str]:
    """The laws with no exponential moment that it is made from, apart from priors of one number."""
    found = set()
    for part, in_a_scan in _parts([variable]):
        law = HEAVY.get(getattr(part.owner.op, "name", ""))
        if law and isinstance(part, TensorVariable) and (in_a_scan or not all(part.broadcastable)):
            found.add(law)
    return sorted(found)


def draws(variables: Sequence[Any], count: int, rng: np.random.Generator) -> list[Array]:
    """So many joint draws, along a first axis.

    They are made in the user's own mode, and not by numba: under PyTensor 2.38 that mixes up the
    vector states of a scan.
    """
    with _drawing():
        found = pm.draw(list(variables), draws=count, random_seed=rng)
    return [np.asarray(x, dtype=float) for x in found]

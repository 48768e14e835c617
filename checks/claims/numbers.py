"""How one claim's formulas are evaluated, in floats and exactly, the user's functions included."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from flint import arb

from martingauge.checks.claims.problem import Problem
from martingauge.theory.language import Apply, Name, Node, Number, spans
from martingauge.theory.language import exact as ex
from martingauge.theory.language.floats import FLOATS, Array, evaluate
from martingauge.theory.language.printing import text
from martingauge.theory.language.tree import number, walk

Point = dict[str, float]
Batch = dict[str, Array]  # many points: each name has one value for each
ExactPoint = Mapping[str, Node]  # each name has a formula with no names in it


def distinct(columns: Sequence[Array]) -> tuple[Array, Array]:
    """The first of each set of rows that agree to ten digits, and the set of each row."""
    key = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        bits = (np.add(column, 0.0).view(np.uint64) + np.uint64(1 << 17)) >> np.uint64(18)
        key = (key ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return first, group


def shown(node: Node) -> int | float | str:
    """An exact value as a JSON number where that loses nothing, and else as a formula."""
    if isinstance(node, Number) and abs(node.value) < 1e300:
        if node.value.denominator == 1 and abs(node.value) < 2**53:
            return int(node.value)
        if number(float(node.value)) == node:
            return float(node.value)
    return text(node)


class Numbers:
    def __init__(self, problem: Problem) -> None:
        self.tolerance = problem.tolerance if problem.functions else 0.0
        whole = {"T", "n", *(p.name for p in problem.parameters if p.integer)}
        calls = {
            name: partial(_call, function, _whole_places(problem, name, whole))
            for name, function in problem.functions.items()
        }
        self.floats = FLOATS.extended({name: partial(_on_arrays, f) for name, f in calls.items()})
        self.exact = ex.EXACT.extended({name: partial(self._ball, f) for name, f in calls.items()})

    def __call__(self, node: Node, values: Mapping[str, Any]) -> Array:
        return evaluate(node, values, self.floats)

    def values(self, point: ExactPoint) -> dict[str, ex.Exact]:
        return {name: self.exact.evaluate(node, {}) for name, node in point.items()}

    def reduced(self, node: Node) -> Node:
        """A constant formula as one number, if it is rational."""
        value = self.exact.evaluate(node, {})
        if value is ex.UNDEFINED or isinstance(value, spans.Span) or value.height_bits() > 250:
            return node
        return Number(Fraction(int(value.p), int(value.q)))

    def _ball(self, function: Callable[..., float], *args: ex.Exact) -> ex.Exact:
        if any(arg is ex.UNDEFINED for arg in args):
            return ex.UNDEFINED
        if any(float(low) != float(high) for low, high in map(ex.span, args)):
            return spans.EVERYTHING
        value = function(*map(ex.to_float, args))
        if math.isnan(value):
            return ex.UNDEFINED
        return spans.hull(*(arb(value) * (1 + sign * arb(self.tolerance)) for sign in (-1, 1)))


def _whole_places(problem: Problem, name: str, whole: set[str]) -> set[int]:
    """The arguments of a function that are always a count, and so are passed as int."""
    places = (problem.left, problem.right, problem.where, problem.stop, problem.scale)
    parts = (part for node in places if isinstance(node, Node) for part in walk(node))
    calls = [part.args for part in parts if isinstance(part, Apply) and part.op == name]
    return {
        place
        for place, given in enumerate(zip(*calls, strict=False))
        if all(isinstance(arg, Name) and arg.name in whole for arg in given)
    }


def _call(function: Callable[..., float], whole: set[int], *args: float) -> float:
    if any(map(math.isnan, args)):
        return math.nan
    given = (int(x) if i in whole and x.is_integer() else x for i, x in enumerate(args))
    try:
        return float(function(*given))
    except (ValueError, ArithmeticError):
        return math.nan


def _on_arrays(function: Callable[..., float], *args: Any) -> Array:
    """Call a function of plain numbers once for each distinct set of arguments."""
    arrays = np.broadcast_arrays(*(np.asarray(arg, dtype=float) for arg in args))
    columns = [array.ravel() for array in arrays]
    first, group = distinct(columns)
    rows = np.stack(columns, axis=1)[first].tolist()
    return np.array([function(*row) for row in rows])[group].reshape(arrays[0].shape)

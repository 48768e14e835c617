"""Exact evaluation that also answers whether a formula is defined.

The language's spans hold a function's values wherever it has any. A proof needs more: that there
is a value at every point. Here an operation raises `Stuck` unless its arguments are surely inside
its domain, and gives `UNDEFINED` if they are surely outside.
"""

from collections.abc import Callable, Mapping

from flint import fmpq

from martingauge.theory.language import Node, exact, spans
from martingauge.theory.language.exact import EXACT, MAYBE, NO, UNDEFINED, YES, Exact
from martingauge.theory.prover.algebra.functions import Stuck
from martingauge.theory.prover.work import spend


def _above(a: Exact, bound: int = 0) -> bool:
    return exact.surely(exact.less(fmpq(bound), a))


def _at_least(a: Exact, bound: Exact = NO) -> bool:
    return exact.surely_not(exact.less(a, bound))


def _nonzero(a: Exact) -> bool:
    return _above(a) or _above(exact.neg(a))


def _has_power(a: Exact, b: Exact) -> bool:
    if isinstance(b, fmpq) and b.q == 1:
        return b >= 0 or _nonzero(a)
    return _above(a) or (_at_least(a) and _at_least(b))


def _has_factorial(n: Exact, k: Exact = NO) -> bool:
    return _above(n, -1) or not spans.ball(exact.span(n)).contains_integer()


DOMAINS: dict[str, Callable[..., bool]] = {
    "/": lambda a, b: _nonzero(b),
    "**": _has_power,
    "log": _above,
    "sqrt": _at_least,
    "factorial": _has_factorial,
    "logfactorial": lambda a: _above(a, -1),
    "binomial": _has_factorial,
    "xlogy": lambda x, y: exact.surely_not(x) or _above(y),
    "kl": lambda *args: all(_at_least(a) and _at_least(YES, a) for a in args),
}


def _guarded(op: str) -> Callable[..., Exact]:
    def operation(*args: Exact) -> Exact:
        result = EXACT.operations[op](*args)
        if any(arg is UNDEFINED for arg in args):
            return UNDEFINED
        if DOMAINS[op](*args) == (result is UNDEFINED):
            raise Stuck
        if result is UNDEFINED and op == "xlogy" and not _nonzero(args[0]):
            raise Stuck
        return result

    return operation


GUARDED = EXACT.extended({op: _guarded(op) for op in DOMAINS})


def evaluate(node: Node, values: Mapping[str, Exact]) -> Exact:
    spend(2 * node.size)
    return GUARDED.evaluate(node, values)


def truth(condition: Node, values: Mapping[str, Exact]) -> Exact:
    """YES, NO, UNDEFINED, or MAYBE if the spans cannot tell."""
    try:
        return evaluate(condition, values)
    except Stuck:
        return MAYBE

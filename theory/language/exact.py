"""Evaluate a tree with no rounding error left unaccounted for.

A value is a rational number while it can be, so that ties are decided. After that it is a span
that surely holds it. A condition that the spans cannot decide is the span from 0 to 1, and 0/0 or
log(-1) is `UNDEFINED`, which spreads through everything but `false and …` and `true or …`.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from flint import arb, fmpq, fmpz

from martingauge.theory.language import spans
from martingauge.theory.language.spans import INF, Span
from martingauge.theory.language.tree import Algebra

Exact = Any  # an fmpq, a Span, or UNDEFINED
UNDEFINED = None
NO, YES, MAYBE = fmpq(0), fmpq(1), Span(spans.ZERO, spans.ONE)
PRECISION = 160
MAX_BITS = 8192  # longer rationals become spans


def rational(value: Fraction | int) -> Exact:
    return fmpq(value.numerator, value.denominator)


def span(value: Exact) -> Span:
    return value if isinstance(value, Span) else spans.hull(arb(value))


def to_float(value: Exact) -> float:
    if value is UNDEFINED:
        return math.nan
    low, high = span(value)
    return float(low) if low == high else float((low + high) / 2)


def is_enormous(value: Exact) -> bool:
    if value is UNDEFINED:
        return False
    low, high = spans.magnitude(span(value))
    return bool(low < INF and (high > arb("1e10000") or 0 < high < arb("1e-10000")))


def _strict(operation: Callable[..., Exact]) -> Callable[..., Exact]:
    """For one or two arguments: undefined if either is."""
    return lambda *args: (
        UNDEFINED if args[0] is UNDEFINED or args[-1] is UNDEFINED else operation(*args)
    )


def _short(value: Exact) -> Exact:
    return value if value.height_bits() <= MAX_BITS else span(value)


def _is(value: Exact, integer: int) -> bool:
    return type(value) is fmpq and bool(value == integer)


def _is_integer(value: Exact) -> bool:
    return type(value) is fmpq and bool(value.q == 1)


def add(a: Exact, b: Exact) -> Exact:
    if type(a) is fmpq and type(b) is fmpq:
        return _short(a + b)
    return UNDEFINED if a is UNDEFINED or b is UNDEFINED else spans.add(span(a), span(b))


def multiply(a: Exact, b: Exact) -> Exact:
    if type(a) is fmpq and type(b) is fmpq:
        return _short(a * b)
    if a is UNDEFINED or b is UNDEFINED:
        return UNDEFINED
    return NO if _is(a, 0) or _is(b, 0) else spans.multiply(span(a), span(b))


@_strict
def neg(a: Exact) -> Exact:
    return spans.neg(a) if isinstance(a, Span) else -a


def subtract(a: Exact, b: Exact) -> Exact:
    return add(a, neg(b))


@_strict
def divide(a: Exact, b: Exact) -> Exact:
    if _is(b, 0):
        return UNDEFINED
    return multiply(a, spans.reciprocal(b) if isinstance(b, Span) else 1 / b)


@_strict
def less(a: Exact, b: Exact) -> Exact:
    if type(a) is fmpq and type(b) is fmpq:
        return YES if a < b else NO
    a, b = span(a), span(b)
    return YES if a.high < b.low else NO if a.low >= b.high else MAYBE


def surely(condition: Exact) -> bool:
    return _is(condition, 1)


def surely_not(condition: Exact) -> bool:
    return _is(condition, 0)


def _not(a: Exact) -> Exact:
    return YES if surely_not(a) else NO if surely(a) else a


def _and(a: Exact, b: Exact) -> Exact:
    if surely_not(a) or surely_not(b):
        return NO
    return UNDEFINED if a is UNDEFINED or b is UNDEFINED else b if surely(a) else MAYBE


def _equal(a: Exact, b: Exact) -> Exact:
    return _and(_not(less(a, b)), _not(less(b, a)))


def _extreme(choose: Callable[..., Any]) -> Callable[..., Exact]:
    def extreme(a: Exact, b: Exact) -> Exact:
        for small, big in ((a, b), (b, a)):
            if surely_not(less(big, small)):
                return small if choose is min else big
        return Span(*map(choose, span(a), span(b)))

    return _strict(extreme)


minimum, maximum = _extreme(min), _extreme(max)


def _function(extension: Callable[[Span], Span], at: int, value: Exact) -> Callable[..., Exact]:
    """A function whose only rational value at a rational point is `value`, at `at`."""
    return _strict(lambda a: value if _is(a, at) else extension(span(a)))


exp = _function(spans.exp, 0, YES)


@_strict
def log(a: Exact) -> Exact:
    if surely_not(less(NO, a)):
        return UNDEFINED
    return NO if _is(a, 1) else spans.log(span(a))


@_strict
def power(a: Exact, b: Exact) -> Exact:
    if type(a) is fmpq and _is(b, 2):
        return _short(a * a)
    if _is(b, 0) or _is(a, 1):
        return YES
    if _is(a, 0):
        return NO if surely(less(NO, b)) else UNDEFINED if surely(less(b, NO)) else spans.EVERYTHING
    if _is_integer(b) and abs(b) < 2**60:
        k = int(b.p)
        if type(a) is fmpq and a.height_bits() * abs(k) <= MAX_BITS:
            return a**k
        return spans.integer_power(span(a), k)
    if type(b) is not fmpq or _is_integer(b):
        if span(a).low < 0:  # the exponent may be an integer
            whole = _is_integer(b) or spans.ball(span(b)).contains_integer()
            if whole:
                return spans.EVERYTHING
    elif type(a) is fmpq and a > 0 and b.q <= 64:
        root = fmpq(a.p.root(int(b.q)), a.q.root(int(b.q)))
        if root ** int(b.q) == a:
            return power(root, fmpq(b.p))
    if surely(less(a, NO)):
        return UNDEFINED
    if type(b) is fmpq and b == fmpq(1, 2):
        return spans.sqrt(span(a))
    return spans.exp(spans.multiply(span(b), spans.log(span(a))))


def _rounding(name: str) -> Callable[..., Exact]:
    def rounded(a: Exact) -> Exact:
        if type(a) is fmpq:
            return fmpq(getattr(a, name)())
        low, high = spans.increasing(getattr(arb, name))(a)
        return fmpq(low.unique_fmpz()) if low == high and abs(low) < 2**1000 else Span(low, high)

    return _strict(rounded)


@_strict
def _factorial(a: Exact) -> Exact:
    if _is_integer(a) and a < 0:
        return UNDEFINED
    if _is_integer(a) and a <= 900:
        return fmpq(fmpz.fac_ui(int(a.p)))
    return spans.hull((spans.ball(span(a)) + 1).gamma())


@_strict
def _binomial(n: Exact, k: Exact) -> Exact:
    if _is_integer(n) and n < 0:
        return UNDEFINED
    if _is_integer(n) and _is_integer(k) and n <= MAX_BITS:
        return fmpq(math.comb(int(n.p), int(k.p))) if 0 <= k <= n else NO
    top, low = spans.ball(span(n)), spans.ball(span(k))
    return spans.hull((top + 1).gamma() * (low + 1).rgamma() * (top - low + 1).rgamma())


@_strict
def _xlogy(x: Exact, y: Exact) -> Exact:
    return NO if _is(x, 0) else multiply(x, log(y))


@_strict
def _kl(p: Exact, q: Exact) -> Exact:
    total = NO
    for a, b in ((p, q), (subtract(YES, p), subtract(YES, q))):
        if surely(less(a, NO)) or surely(less(b, NO)):
            return UNDEFINED
        if _is(b, 0) and not _is(a, 0):
            total = add(total, Span(INF if surely(less(NO, a)) else spans.ZERO, INF))
        elif not _is(a, 0):  # a log(a/b) is at least a - b, also where a comes close to 0
            total = add(total, maximum(_xlogy(a, divide(a, b)), subtract(a, b)))
    return maximum(total, NO)


def _normal_cdf(x: spans.Ball) -> spans.Ball:
    return (-x / arb(2).sqrt()).erfc() / 2


EXACT: Algebra[Exact] = Algebra(
    rational,
    {
        "+": add,
        "-": subtract,
        "*": multiply,
        "/": divide,
        "**": power,
        "neg": neg,
        "<": less,
        ">": lambda a, b: less(b, a),
        "<=": lambda a, b: _not(less(b, a)),
        ">=": lambda a, b: _not(less(a, b)),
        "==": _equal,
        "!=": lambda a, b: _not(_equal(a, b)),
        "and": _and,
        "or": lambda a, b: _not(_and(_not(a), _not(b))),
        "not": _not,
        "pi": lambda: spans.hull(arb.pi()),
        "oo": lambda: Span(INF, INF),
        "exp": exp,
        "log": log,
        "sqrt": lambda a: power(a, fmpq(1, 2)),
        "abs": _strict(lambda a: spans.magnitude(a) if isinstance(a, Span) else abs(a)),
        "min": minimum,
        "max": maximum,
        "floor": _rounding("floor"),
        "ceil": _rounding("ceil"),
        "sin": _function(spans.wave(arb.sin), 0, NO),
        "cos": _function(spans.wave(arb.cos), 0, YES),
        "sinh": _function(spans.increasing(arb.sinh), 0, NO),
        "cosh": _function(spans.cosh, 0, YES),
        "tanh": _function(spans.increasing(arb.tanh, -spans.ONE, spans.ONE), 0, NO),
        "erf": _function(spans.increasing(arb.erf, -spans.ONE, spans.ONE), 0, NO),
        "Phi": _function(spans.increasing(_normal_cdf, spans.ZERO, spans.ONE), 0, fmpq(1, 2)),
        "factorial": _factorial,
        "logfactorial": lambda a: log(_factorial(a)),
        "binomial": _binomial,
        "xlogy": _xlogy,
        "kl": _kl,
    },
)

"""A domain as a union of pieces, each of which a search can walk.

There is a piece for each alternative of the `where`. An equality leaves a curve or a point, which
no sample would hit, so it is solved for one parameter. In the piece, that parameter is a formula
in the others, and its range has become a condition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from martingauge.theory.language import Apply, Node, names, substitute
from martingauge.theory.language import exact as ex
from martingauge.theory.language.building import form, joined, operands
from martingauge.theory.language.conditions import OPPOSITE, membership
from martingauge.theory.language.domain import Domain, Parameter
from martingauge.theory.language.equations import solutions
from martingauge.theory.language.tree import COMPARISONS, operations
from martingauge.theory.process import HORIZON

MOST_PIECES = 32  # each gets a search, and a normal form may be exponentially long
STEPWISE = ("floor", "ceil", *COMPARISONS)
ARITHMETIC = frozenset(("+", "-", "*", "/", "neg"))


@dataclass(frozen=True)
class Piece:
    """A part of the `alternative`. It `is_thin` if it has an equality that was not solved."""

    domain: Domain
    alternative: Node
    is_thin: bool = False


def pieces(domain: Domain) -> list[Piece]:
    """A `where` with too many alternatives stays whole, and counts as thin."""
    assert domain.where is not None
    found = (
        Piece(own, alternative, is_thin)
        for alternative in _alternatives(domain.where)
        for own, is_thin in _solved(domain.parameters, operands(alternative, "and"))
    )
    first = list(islice(found, MOST_PIECES + 1))
    too_many = max(len(first), len(_alternatives(domain.where))) > MOST_PIECES
    return [Piece(domain, domain.where, is_thin=True)] if too_many else first


def _alternatives(condition: Node, holds: bool = True) -> list[Node]:
    """The first terms of the disjunctive normal form of the condition, or else of its negation."""
    op, args = (condition.op, condition.args) if isinstance(condition, Apply) else ("", ())
    if op == "not":
        return _alternatives(args[0], not holds)
    if op not in ("and", "or"):
        opposite = Apply(OPPOSITE[op], args) if op in OPPOSITE else Apply("not", (condition,))
        return [condition if holds else opposite]
    first, second = (_alternatives(part, holds) for part in args)
    if (op == "or") == holds:
        return first + second
    return [Apply("and", pair) for pair in islice(product(first, second), MOST_PIECES + 1)]


def _solved(
    parameters: Sequence[Parameter], conditions: Sequence[Node]
) -> Iterator[tuple[Domain, bool]]:
    """Domains that together have the points that meet all conditions, and whether each is thin."""
    for each in reversed(parameters):
        if len(each.values) == 1:
            conditions = [substitute(x, {each.name: each.values[0]}) for x in conditions]
    truths = [_truth(x) for x in conditions]
    if any(x is ex.UNDEFINED or ex.surely_not(x) for x in truths):
        return
    conditions = [x for x, truth in zip(conditions, truths, strict=True) if not ex.surely(truth)]
    equalities = [x for x in conditions if isinstance(x, Apply) and x.op == "=="]
    for equality in sorted(equalities, key=lambda x: not _is_linear(x, parameters)):
        rest = [x for x in conditions if x is not equality]
        for unknown in _unknowns(parameters, equality):
            found = solutions(equality.args[0], equality.args[1], unknown.name) or ()
            cases = [(_with_value(parameters, unknown, x.value), x) for x in found]
            if cases and all(own for own, _ in cases):
                for own, (value, needed) in cases:
                    more = [*needed, *(_in_range(value, unknown) if value else ())]
                    yield from _solved(own, [*(y for x in more for y in operands(x, "and")), *rest])
                return
    real = {each.name for each in parameters if each.is_real}
    is_thin = any(_continuous_in(side) & real for x in equalities for side in x.args)
    yield Domain(tuple(parameters), joined("and", *conditions) if conditions else None), is_thin


def _is_linear(equality: Apply, parameters: Sequence[Parameter]) -> bool:
    """Whether it gives some unknown by arithmetic alone, and so puts no root in the others."""
    left, right = equality.args
    found = (solutions(left, right, x.name) for x in _unknowns(parameters, equality))
    return any(
        own and all(operations(x.value) <= ARITHMETIC for x in own if x.value) for own in found
    )


def _truth(condition: Node) -> ex.Exact:
    """What is known of a condition with no parameter's value at hand."""
    plain = not names(condition) and operations(condition) <= ex.EXACT.operations.keys()
    return ex.EXACT.evaluate(condition, {}) if plain else ex.MAYBE


def _continuous_in(node: Node) -> frozenset[str]:
    """The names that it reads other than through a step function."""
    if not isinstance(node, Apply):
        return names(node)
    return frozenset().union(*map(_continuous_in, () if node.op in STEPWISE else node.args))


def _unknowns(parameters: Sequence[Parameter], equality: Apply) -> list[Parameter]:
    """The real parameters to solve for or, if it has none, the whole ones but the horizon.

    Those with an open or infinite end come last, since the search must approach such an end.
    """
    read = _continuous_in(Apply("-", equality.args))
    ranged = [(x, x.interval) for x in reversed(parameters) if x.interval and x.name in read]
    ranged.sort(key=lambda each: each[1].low_open + each[1].high_open)
    return [x for x, _ in ranged if x.is_real] or [x for x, _ in ranged if x.name != HORIZON]


def _in_range(value: Node, parameter: Parameter) -> list[Node]:
    assert parameter.interval is not None
    whole = [form("floor(x) >= x", x=value)] if parameter.integer else []
    return [*membership(value, parameter.interval), *whole]


def _with_value(
    parameters: Sequence[Parameter], unknown: Parameter, value: Node | None
) -> list[Parameter]:
    """The parameters, each after those that it reads. There are none if that cannot be."""
    waiting = [Parameter(x.name, (value,)) if x is unknown and value else x for x in parameters]
    ordered: list[Parameter] = []
    while waiting:
        unplaced = {x.name for x in waiting}
        if not (ready := [x for x in waiting if not names(*x.formulas) & unplaced]):
            return []
        ordered.append(waiting.pop(waiting.index(ready[0])))
    return ordered

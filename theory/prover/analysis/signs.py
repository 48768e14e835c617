"""Show that a term is nonnegative, or positive, on an open box.

Enclosures settle a term that stays away from zero. Where it touches zero they never can, and the
rules of calculus take over. A product is signed factor by factor. A term that rises along a
variable is least on that variable's lower face, and a concave one on one of its two faces: that
leaves a face with one variable fewer, and the sign of a derivative. A box may also be cut along
the curve on which a derivative vanishes. Sample points choose among these moves but prove nothing.
A move that simplifies is free; each other move uses up one of a few `detours`.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from flint import fmpq

from martingauge.theory.prover.algebra.calculus import derivative
from martingauge.theory.prover.algebra.factors import factored, numerator
from martingauge.theory.prover.algebra.functions import Functions, Stuck
from martingauge.theory.prover.algebra.terms import (
    POSITIVE,
    Term,
    alone,
    constant,
    positive_power,
    variable,
)
from martingauge.theory.prover.analysis.boxes import Box, Range
from martingauge.theory.prover.analysis.branching import bounded_away
from martingauge.theory.prover.analysis.coefficients import has_signed_coefficients
from martingauge.theory.prover.analysis.cuts import parts_of, pieces
from martingauge.theory.prover.analysis.enclosures import (
    enclosure,
    probe,
    sample_signs,
)
from martingauge.theory.prover.analysis.limits import Approach
from martingauge.theory.prover.analysis.views import difficulty, equivalents, quotients
from martingauge.theory.prover.work import at_most, current, remembered, spend

MAX_DEPTH = 40
ORACLE_WORK = 30_000
LIMIT_WORK = 10_000


def functions_on(box: Box) -> Functions:
    return Functions(lambda term: strict_sign(term, box.only(term.names)), partial(probe, box=box))


@remembered
def strict_sign(term: Term, box: Box) -> int | None:
    if len(sample_signs(term, box)) < 2 and (side := probe(term, box)):
        with at_most(ORACLE_WORK):
            if any(shows(term.scaled(side), box, True, detours) for detours in (0, 1)):
                return side
    return None


@remembered
def face(term: Term, box: Box, name: str, upper: bool) -> Term | None:
    """The term's finite limit at one end of a variable's range, if that can be found."""
    side, h, inward = box.ranges[name], variable(name), -1 if upper else 1
    end, inner = side[upper], side.round_point()
    if end is None:
        reach, old = 1 / (1 + abs(inner)), positive_power(h, -1).scaled(-inward)
    else:
        reach, old = abs(inner - end), constant(end) + h.scaled(inward)
    functions = functions_on(box.having(name, Range(fmpq(0), reach)))
    with at_most(LIMIT_WORK), suppress(Stuck):
        return Approach(name, functions).limit(functions.substitute(term, {name: old}))
    return None


@remembered
def _record() -> tuple[dict[object, float], list[object]]:
    """The most detours with which each goal has failed, or oo once shown; and the open goals."""
    return {}, []


def shows(term: Term, box: Box, strict: bool, detours: int) -> bool:
    """True means that the term is ≥ 0 (if `strict`, > 0) on the box. False means nothing."""
    box = box.only(term.names)
    (tried, stack), goal = _record(), (term, box, strict)
    spend(3)
    if tried.get(goal, -1) >= detours:
        return tried.get(goal) == float("inf")
    if goal in stack or len(stack) > MAX_DEPTH:
        return False
    stack.append(goal)
    try:
        shown = _Goal(term, box, strict, detours).shown()
    finally:
        stack.pop()
    tried[goal] = float("inf") if shown else detours
    return shown


class _Goal:
    def __init__(self, term: Term, box: Box, strict: bool, detours: int) -> None:
        self.term, self.box, self.strict, self.detours = term, box, strict, detours
        self.functions = functions_on(box)

    def shown(self) -> bool:
        term, box, strict = self.term, self.box, self.strict
        if -1 in sample_signs(term, box):
            return False
        unit, common, factors = factored(term)
        if not unit:
            return not strict
        if not term.names:
            current().boxes += term.rational is None
            return probe(term, box) == 1
        parts = [(alone(a), k) for a, k in common if a.kind not in POSITIVE and type(k) is int]
        parts = [(p, k) for p, k in (*parts, *factors) if k % 2 or (strict and k > 0)]
        if len(parts) != 1 or parts[0][1] % 2 == 0:
            return self._by_factors(parts, 1 if unit > 0 else -1) or self._by_enclosure(term)
        core = parts[0][0].scaled(1 if unit > 0 else -1)
        if -1 in sample_signs(core, box):
            return False
        return (
            has_signed_coefficients(core, box, strict)
            or self._by_enclosure(term)
            or self._by_calculus(core)
        )

    def _by_enclosure(self, term: Term) -> bool:
        least = enclosure(self.box).span(term).low
        if least > 0 or (least >= 0 and not self.strict):
            current().boxes += 1
            return True
        return bounded_away(term, self.box)

    def _by_factors(self, parts: list[tuple[Term, int]], sign: int) -> bool:
        for part, count in parts:
            if len(sample_signs(part, self.box)) == 2:
                return not self.strict and self._by_cut(self.term, part)
            side = probe(part, self.box)
            if not side or not shows(part.scaled(side), self.box, self.strict, self.detours):
                return False
            sign *= side if count % 2 else 1
        return sign > 0

    def _views(self, core: Term) -> Iterator[tuple[Term, str]]:
        """Terms whose sign settles the goal, each with a variable to follow."""
        for name, _ in reversed(self.box.only(core.names).sides):
            for view in dict.fromkeys([core, *quotients(core, name, self.functions), self.term]):
                if name in view.names:
                    yield view, name

    def _by_calculus(self, core: Term) -> bool:
        box, monotone, turning = self.box, [], []
        for view, name in self._views(core):
            slope = derivative(view, name)
            if len(signs := sample_signs(slope, box)) == 2:
                turning.append((view, name))
            else:
                gain = difficulty(slope, name) - difficulty(core, name)
                monotone.append((gain, (view, name, max(signs, default=1))))
        monotone.sort(key=lambda move: move[0])
        if any(self._by_slope(*move, self.detours) for gain, move in monotone if gain < 0):
            return True
        detours = self.detours - (len(core) > 2)
        others = equivalents(numerator(core)[1], self.functions) if detours >= 0 else ()
        if not numerator(core)[0] and any(shows(o, box, self.strict, detours) for o in others):
            return True
        if self.detours == 0:
            return False
        return (
            any(self._by_concavity(view, name) for view, name in turning)
            or any(self._by_slope(*move, self.detours - 1) for gain, move in monotone if gain >= 0)
            or any(
                self._by_cut(view, part)
                for view, name in turning
                for part in parts_of(derivative(view, name))
                if len(sample_signs(part, box)) == 2
            )
        )

    def _by_slope(self, view: Term, name: str, direction: int, detours: int) -> bool:
        box, slope = self.box, derivative(view, name).scaled(direction)
        least = face(view, box, name, direction < 0)
        if least is None or not shows(least, box, False, self.detours):
            return False
        above = not self.strict or shows(least, box, True, self.detours)
        return shows(slope, box, not above, detours)

    def _by_concavity(self, view: Term, name: str) -> bool:
        box, bend = self.box, -derivative(derivative(view, name), name)
        if -1 in sample_signs(bend, box) or not box.ranges[name].bounded:
            return False
        for upper in (False, True):
            end = face(view, box, name, upper)
            if end is None or not shows(end, box, False, self.detours):
                return False
        return shows(bend, box, self.strict, self.detours - 1)

    def _by_cut(self, view: Term, curve: Term) -> bool:
        found = pieces(curve, self.box, self.functions) if self.detours else []
        with suppress(Stuck):
            return bool(found) and all(
                shows(
                    functions_on(piece.box).substitute(view, piece.change),
                    piece.box,
                    self.strict,
                    self.detours - 1,
                )
                for piece in found
                if self.strict or not piece.thin  # by continuity
            )
        return False

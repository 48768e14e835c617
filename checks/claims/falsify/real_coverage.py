"""Why a real inequality that held at every point tried may still be false.

Points show nothing of a place where the two sides touch, of an end of a range that they only
approach, or of a part of the domain that they all missed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from martingauge.checks.claims.evaluators import Point
from martingauge.checks.claims.falsify.coverage import unsampled
from martingauge.checks.claims.falsify.real_search import CLOUD, RealCase, Survey, descent
from martingauge.checks.claims.inequality import HUGE
from martingauge.checks.claims.space import End, SearchSpace, quasi_random
from martingauge.theory.language import exact as ex
from martingauge.theory.language import spans
from martingauge.theory.language.domain import ExactPoint, point_text
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number
from martingauge.theory.prover import Finding

#: Sides this near, relatively, touch. The zoom brings a smooth minimum far nearer than that.
TOUCHING = 1e-6
#: So do sides whose gap a descent cuts to this share. At a positive minimum it hardly changes.
CLOSING = 0.01
#: Powers of ten by which an end is approached: far beyond floats, or else within the search's own
#: reach, where a user's function can be called and other parameters can follow. An oscillation
#: falls over six points in a row once in 720 times.
FAR, NEAR = (4, 12, 37, 111, 333, 1000), (4, 5, 6, 7, 8, 9)
#: A gap whose last shrinking is under this share of its first is settling to a limit. For
#: log log log x the share is over 0.3, and for 1/sqrt(x) it is 0.01.
SETTLING = 0.08
STEADY = 1e-7  # a smaller relative change may come from how floats placed the other parameters


@dataclass(frozen=True)
class Approach:
    """Cases on the way to `ends` that are not in their parameters' ranges."""

    ends: tuple[End, ...]
    cases: list[RealCase]


def approaches(found: Survey) -> list[Approach]:
    """To each infinite or open end, and to all lower or all upper ones at once."""
    result = []
    for t in found.starts:
        if (start := _placed(found.space, t, {})) is None:
            continue
        ends = found.space.unreached_ends(start)
        corners = [tuple(end for end in ends if end.inwards == way) for way in (1, -1)]
        for chosen in dict.fromkeys([*((end,) for end in ends), *filter(None, corners)]):
            if cases := _towards(found, t, start, chosen):
                result.append(Approach(chosen, cases))
    return result


def farthest(found: Survey, approach: Approach) -> RealCase | None:
    """A last case on that way, so far out that only a violation there says anything."""
    changes = {end.name: end.nearest for end in approach.ends}
    point = found.space.moved(approach.cases[-1].point, changes)
    return (
        None
        if point is None or found.inequality.statement.functions
        else RealCase.at(found.inequality, point)
    )


def _placed(space: SearchSpace, t: Array, pins: Point) -> ExactPoint | None:
    batch, inside = space.points(t[None], pins)
    return space.exact({name: float(x[0]) for name, x in batch.items()}) if inside[0] else None


def _towards(found: Survey, t: Array, start: ExactPoint, ends: tuple[End, ...]) -> list[RealCase]:
    space = found.space
    points = [space.moved(start, {end.name: end.near(power) for end in ends}) for power in FAR]
    if None in points or found.inequality.statement.functions:
        pins = ({end.name: float(space.evaluators(end.near(x), {})) for end in ends} for x in NEAR)
        points = [_placed(space, t, pinned) for pinned in pins]
    cases = [RealCase.at(found.inequality, point) for point in points if point is not None]
    return cases if len(cases) == len(points) else []


def doubts(found: Survey, ends: list[Approach], attempt: Finding | None) -> Iterator[str]:
    """The reasons. `attempt` is the prover's, if it made one."""
    inequality, space = found.inequality, found.space
    for case in found.cases:
        if not _is_known(case):
            place = f" at {point_text(case.point)}" if case.point else ""
            yield f"ball arithmetic cannot show that a side has a value{place}, or cannot find it"
    if inequality.statement.relation != "==":
        touching = _touching(found, attempt) if inequality.strict or attempt is not None else []
        if touching:
            plainest = min((case.floats for case in touching), key=_distance_from_one)
            near = ", ".join(f"{name} ≈ {x:.3g}" for name, x in plainest.items())
            yield f"the two sides meet{f' near {near}' if near else ''}, where points cannot decide"
        for approach in ends:
            way = " and ".join(map(str, approach.ends))
            if _is_shrinking(approach.cases):
                yield f"the gap is still shrinking as {way}; give the range a closed end"
            elif _may_change_later(approach):
                yield f"nothing bounds the gap as {way}; give the range a closed end"
    yield from unsampled(space)
    if not found.cases or not found.held:
        yield "no point could be confirmed to lie in the domain; widen `where`"


def comes_near(space: SearchSpace, attempt: Finding | None) -> bool:
    """Whether the cloud has a point of the domain near the prover's open one, if there is one."""
    if space.where is None or not len(around := _around(space, attempt)):
        return True
    return bool(space.points(around[: 4 ** min(len(space.axes), 4)], {})[1].any())


def _distance_from_one(point: Point) -> float:
    """In powers of e, for all of its values together. 0 counts as 1."""
    return float(sum(abs(np.log(abs(x) or 1.0)) for x in point.values()))


def _is_known(case: RealCase) -> bool:
    """Whether the claim surely holds there, or else both sides are known to be all but equal."""
    sides = case.sides
    if not sides.defined or ex.surely_not(sides.violated):
        return sides.defined
    (low, high), size = ex.span(_gap(case)), abs(ex.span(sides.bound).high)
    return bool(
        high - low < max(TOUCHING, 10 * case.inequality.evaluators.tolerance) * (size + 1e-20)
    )


def _gap(case: RealCase) -> ex.Exact:
    """The bound less the bounded side. Two infinite sides that are equal have the gap 0."""
    return ex.NO if case.sides.gap is ex.UNDEFINED else case.sides.gap


def _touching(found: Survey, attempt: Finding | None) -> list[RealCase]:
    """Cases at which the sides all but meet, or towards which their gap closes."""
    cases = [
        case
        for case in found.cases
        if case.tightness > 1 - TOUCHING or not ex.surely(ex.less(ex.NO, _gap(case)))
    ]
    for t in (*found.starts, *_around(found.space, attempt)[:1]):
        if len(way := descent(found.inequality, found.space, t)) == 2:
            early, late = (ex.span(_gap(case)) for case in way)
            if late.low <= 0 or (late.high < CLOSING * early.low and _is_a_dip(way[1])):
                cases.append(way[1])
    return cases


def _is_a_dip(case: RealCase) -> bool:
    """Whether the gap is small there, and not just both sides, as where they decay together."""
    sizes = (abs(ex.span(side).high) for side in (case.sides.bounded, case.sides.bound))
    return bool(min(sizes) == 0 or not case.tightness < 1 - CLOSING)


def _is_shrinking(cases: list[RealCase]) -> bool:
    """Whether the tightness rises or, where it says nothing, the gap falls, and has not settled."""
    if not all(case.sides.defined for case in cases):
        return False
    measures = [ex.neg(_gap(case)) for case in cases]
    if all(case.tightness > 0 for case in cases):
        measures = [ex.rational(number(min(case.tightness, 1.0)).value) for case in cases]
    changes = [ex.subtract(later, earlier) for earlier, later in pairwise(measures)]
    if not all(map(ex.is_defined, changes)):
        return False
    steps, size = list(map(ex.span, changes)), abs(ex.span(measures[-1]).low)
    unsettled = steps[-1].low > STEADY * size and steps[-1].low > SETTLING * steps[0].high
    return bool(unsettled and all(step.high >= 0 for step in steps[1:]))


def _may_change_later(approach: Approach) -> bool:
    """Whether a gap that stands quite still may be waiting, as max(log(log(x)), 10) does."""
    before, last = approach.cases[-2:]
    inequality = last.inequality
    if inequality.statement.functions or _gap(before) != _gap(last):
        return False
    values = inequality.evaluators.values(last.point)
    for end in approach.ends:
        rest = ex.union(values[end.name], inequality.evaluators.exact.evaluate(end.value, {}))
        values[end.name] = ex.span(rest)
    gap = inequality.exact_sides(values, []).gap
    return gap is not ex.UNDEFINED and bool(ex.span(gap).low == -spans.INF)


def _around(space: SearchSpace, attempt: Finding | None) -> Array:
    """The cloud's coordinates, nearest to the prover's open point first. None if it has none."""
    t = quasi_random(np.arange(CLOUD), len(space.axes))
    if attempt is None or not attempt.point or max(map(abs, attempt.point.values())) > HUGE:
        return t[:0]
    batch = space.points(t, {})[0]
    offsets = [np.arcsinh(batch[name]) - np.arcsinh(float(x)) for name, x in attempt.point.items()]
    return t[np.argsort(np.square(offsets).sum(axis=0))]

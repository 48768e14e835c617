"""A claim with no P or E: the prover decides it, and a search in floats measures its slack.

Where the prover cannot tell, or the claim calls the user's own functions, that search is the whole
evidence. Whatever it proposes is evaluated again in ball arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.domain import Domain, describe, quasi_random
from martingauge.checks.claims.gauge import Gauge, Sides
from martingauge.checks.claims.numbers import ExactPoint, Point
from martingauge.checks.claims.problem import Problem
from martingauge.checks.claims.search.shrink import rounder
from martingauge.checks.claims.telling import cases
from martingauge.checks.claims.telling.plots import side_plots, sides_in_floats
from martingauge.checks.context import Context
from martingauge.checks.verdict import Verdict
from martingauge.theory.language import Apply, Node, substitute
from martingauge.theory.language import exact as ex
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number
from martingauge.theory.prover import DEFAULT_WORK, Finding, Variable, prove

CLOUD, ZOOMS, LEADS = 6000, 14, 24
MOST_COMBINATIONS = 400
UNTRIED = "The prover takes neither your own functions nor so many listed values."


@dataclass(frozen=True)
class Spot:
    gauge: Gauge
    point: ExactPoint
    sides: Sides

    @property
    def floats(self) -> Point:
        return {name: ex.to_float(x) for name, x in self.gauge.numbers.values(self.point).items()}

    @property
    def violated(self) -> bool:
        return ex.surely(self.gauge.violated(self.sides))

    @property
    def rank(self) -> tuple[bool, float]:
        return self.violated, float(np.nan_to_num(cases.tightness_of(self.gauge, self.sides)))


def _spot(gauge: Gauge, point: ExactPoint) -> Spot:
    sides = gauge.exact_sides(gauge.numbers.values(point), [])
    for side in ("left", "right"):
        if getattr(sides, side) is ex.UNDEFINED:
            raise gauge.problem.undefined(side, f" at {describe(point)}" if point else "")
    return Spot(gauge, point, sides)


def closest_spot(gauge: Gauge, domain: Domain) -> Spot | None:
    """Spread points over the domain, zoom in on the tightest, and confirm the best of them."""
    if not domain.axes:
        return _spot(gauge, {})
    t, leads = quasi_random(np.arange(CLOUD), len(domain.axes)), []
    for zoom in range(ZOOMS):
        batch, inside = domain.points(t, {})
        small, big = gauge.sides(batch, np.zeros((0, len(t))))
        with np.errstate(all="ignore"):
            gap = np.nan_to_num((small - big) / (abs(small) + abs(big)), nan=-1.0)
            gap += 1e-9 * np.tanh(np.nan_to_num(small - big))
        order = np.flatnonzero(inside)[np.argsort(-gap[inside], kind="stable")]
        lost = np.flatnonzero(inside & np.isnan(small + big))
        spread = (
            order[np.unique(np.geomspace(1, len(order), LEADS).astype(int) - 1)]
            if len(order)
            else order
        )
        rows = [*lost[:3], *spread] if zoom == 0 else order[:2]
        leads += [{name: float(x[row]) for name, x in batch.items()} for row in rows]
        offsets = (quasi_random(np.arange(40), len(domain.axes)) - 0.5) * 0.2 * 0.35**zoom
        t = np.clip(t[spread[:12], None] + offsets, 0, 1).reshape(-1, len(domain.axes))
    spots = [_spot(gauge, point) for point in map(domain.exact, leads) if point is not None]
    return _rounded(domain, max(spots, key=lambda spot: spot.rank)) if spots else None


def _rounded(domain: Domain, spot: Spot) -> Spot:
    violated, tightness = spot.rank
    for axis in domain.axes:
        for value in rounder(spot.floats[axis.name]) if axis.interval else ():
            point = (
                domain.exact({**spot.floats, axis.name: value})
                if value % 1 == 0 or not axis.integer
                else None
            )
            new = point and _spot(spot.gauge, point)
            if new and (
                new.violated or (not violated and new.rank[1] >= tightness - 0.002 * abs(tightness))
            ):
                spot = new
                break
    return spot


def _proofs(problem: Problem, work: int) -> Iterator[tuple[dict[str, Node], Finding]]:
    """The prover's finding for each combination of the listed values, if they are few enough."""
    lists = [p for p in problem.parameters if p.interval is None]
    count = math.prod(len(p.values) for p in lists)
    if count > MOST_COMBINATIONS:
        return
    for values in product(*(p.values for p in lists)):
        known: dict[str, Node] = {}
        for parameter, value in zip(lists, values, strict=True):
            known[parameter.name] = substitute(value, known)
        over = [
            Variable(
                p.name,
                substitute(x.low, known),
                substitute(x.high, known),
                x.low_open,
                x.high_open,
                p.integer,
            )
            for p in problem.parameters
            if (x := p.interval)
        ]
        claim = substitute(Apply(problem.relation, (problem.left, problem.right)), known)
        where = problem.where and substitute(problem.where, known)
        yield known, prove(claim, over, where=where, work=max(work // count, work // 20))


def _along(
    gauge: Gauge, domain: Domain, point: Point, name: str, values: Array
) -> tuple[Array, Array]:
    batch, inside = domain.points(
        np.zeros((len(values), len(domain.axes))), {**point, name: values}
    )
    return sides_in_floats(gauge, batch, np.zeros((0, len(values))), inside)


def decide_real(
    claim: Claim, domain: Domain, gauges: list[Gauge], context: Context, id: str
) -> Verdict:
    problem = claim.problem
    findings: list[Finding] = []
    found: list[Spot] = []
    work = int(DEFAULT_WORK * context.by_effort(0.3, 1, 10))
    for known, finding in () if problem.functions else _proofs(problem, work):
        findings.append(finding)
        if finding.status == "inconclusive":
            break
        point: dict[str, Node] = {name: number(value) for name, value in finding.point.items()}
        if finding.status == "proved":
            continue
        point |= {name: domain.numbers.reduced(substitute(x, point)) for name, x in known.items()}
        if finding.status == "undefined":
            near = {name: number(float(f"{float(x):.6g}")) for name, x in finding.point.items()}
            place = f" near {describe(near)}" if finding.approximate else f" at {describe(point)}"
            raise problem.undefined(
                finding.side or "where", f"{place * bool(point)}: {finding.cause}"
            )
        found = [_spot(gauge, point) for gauge in gauges]
        break
    if not any(spot.violated for spot in found):
        found += filter(None, (closest_spot(gauge, domain) for gauge in gauges))
    spot = max(found, key=lambda spot: spot.rank, default=None)
    outcome, why = (
        (findings[-1].status, findings[-1].reason) if findings else ("inconclusive", UNTRIED)
    )
    if spot is None:
        headline = "Cannot tell: no point could be confirmed to lie in the domain; widen `where`."
        status, headline = ("proved", why) if outcome == "proved" else ("inconclusive", headline)
        return cases.verdict_of(
            claim, id, None, [], status=status, method="interval", headline=headline
        )
    gauge = spot.gauge
    case, sides = (
        cases.case_of(gauge, spot.point, spot.sides),
        cases.both_sides(gauge, spot.point, spot.sides),
    )
    along = partial(_along, gauge, domain, spot.floats)
    plots = list(side_plots(domain, problem.parameters, spot.floats, along, 161))
    tell = partial(cases.verdict_of, claim, id, case, plots, cases=(case,))
    if spot.violated:
        exact = not any(isinstance(x, tuple) for x in (spot.sides.left, spot.sides.right))
        return tell(
            status="refuted",
            method="exact" if exact else "interval",
            headline=f"False: {sides}. Confirmed by {'exact' if exact else 'ball'} arithmetic.",
            witness=cases.witness_of(claim, case, {}),
        )
    slack = cases.slack(case.tightness, gauge)
    closest = f"Closest: {sides}{f', so {slack}' if slack else ''}."
    if outcome == "proved":
        methods = {finding.method for finding in findings}
        method = next(name for name in ("interval", "exact", "symbolic") if name in methods)
        return tell(status="proved", method=method, headline=f"True on the whole domain. {closest}")
    if outcome == "refuted" or not domain.axes or (gauge.strict and spot.rank[1] >= 1):
        return tell(
            status="inconclusive", method="interval", headline=f"Cannot tell. {why} {closest}"
        )
    headline = f"Held at all of some {CLOUD:,} points tried, and is not proved. {why} {closest}"
    return tell(status="supported", method="numeric", headline=headline)

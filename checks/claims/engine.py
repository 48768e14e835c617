"""Decide a claim: refuted with a witness, proved, supported, or inconclusive with the reason.

What the claim's author expects plays no part until the verdict is written.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from flint import ctx

from martingauge.checks.claims import closing, telling
from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.domain import Domain
from martingauge.checks.claims.gauge import Gauge
from martingauge.checks.claims.inquiry import Inquiry, Refuted, Settled
from martingauge.checks.claims.methods.base import Bench, OutOfReachError
from martingauge.checks.claims.numbers import Numbers
from martingauge.checks.claims.scan import TAIL
from martingauge.checks.claims.words import listing
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Exhibit, Text
from martingauge.checks.verdict import Case, Verdict
from martingauge.theory.language import exact as ex
from martingauge.theory.language.floats import Array

STRENGTH = ("refuted", "inconclusive", "supported", "proved")
PLOT_WORK = 3e5
HOW = {
    "exact": "exact arithmetic",
    "interval": "ball arithmetic",
    "monte-carlo": "fresh draws",
}


def gauges(claim: Claim) -> tuple[Domain, list[Gauge]]:
    """An equality is read as two inequalities."""
    problem, numbers = claim.problem, Numbers(claim.problem)
    domain = Domain(problem.parameters, problem.where, numbers)
    domain.require_points()
    relations = ("<=", ">=") if problem.relation == "==" else (problem.relation,)
    return domain, [Gauge(problem, relation, numbers, domain.sample()) for relation in relations]


def decide(claim: Claim, context: Context, id: str = "claim") -> Verdict:
    with ctx.workprec(ex.PRECISION):
        domain, readings = gauges(claim)
        if not claim.problem.terms:
            from martingauge.checks.claims.real import decide_real

            return decide_real(claim, domain, readings, context, id)
        bench, verdicts = Bench(context, id), []
        for gauge in readings:
            verdicts.append(_decide(claim, Inquiry(gauge, domain, bench), id))
            if verdicts[-1].status == "refuted":
                break
        return min(verdicts, key=lambda verdict: STRENGTH.index(verdict.status))


def _decide(claim: Claim, inquiry: Inquiry, id: str) -> Verdict:
    try:
        inquiry.search()
        for noise in inquiry.noises:
            closing.look_again(inquiry, noise)
        proved = closing.prove(inquiry)
        for noise in () if proved else inquiry.noises:
            closing.require_cover(inquiry, noise)
            if inquiry.domain.horizons[1] == math.inf:
                inquiry.doubts += filter(None, closing.endless_doubts(inquiry, noise))
    except Refuted as refuted:
        return _refutation(claim, inquiry.gauge, refuted.case, id)
    return _unrefuted(claim, inquiry, proved, id)


def _case(gauge: Gauge, settled: Settled) -> Case:
    found = settled.finding
    words = {"law": found.law, "scale": found.scale, "stop": found.stop, "note": found.reason}
    return telling.case_of(gauge, settled.point, found.sides, **words)


def _along(settled: Settled, name: str, values: Array) -> tuple[Array, Array]:
    """Both sides along one parameter, going outwards from the case while the work allows."""
    search, trial = settled.search, settled.trial
    left, right = np.full((2, len(values)), np.nan)
    order = np.argsort(abs(values - trial.point[name]), kind="stable")
    end = search.spent + PLOT_WORK
    block = 1 if name in search.method.process_names or search.method.costly else 16
    for rows in np.array_split(order, math.ceil(len(order) / block)):
        try:
            scan = search.scan(
                np.tile(trial.t, (len(rows), 1)), {**trial.point, name: values[rows]}
            )
        except OutOfReachError:
            continue
        known = np.isfinite(scan.small) & ~scan.unclear
        left[rows], right[rows] = telling.sides_in_floats(
            search.method.gauge, scan.batch, scan.terms, known
        )
        if search.spent > end:
            break
    return left, right


def _exhibits(gauge: Gauge, settled: Settled) -> list[Exhibit]:
    search, point = settled.search, settled.trial.point
    search.method.bench.spent = 0.0  # the pictures have their own allowance
    count = 9 if search.method.costly else 81
    plots = telling.side_plots(
        search.domain, gauge.problem.parameters, point, partial(_along, settled), count
    )
    return [*settled.finding.exhibits(), *plots]


def _caption(gauge: Gauge, settled: Settled) -> Text:
    found = settled.finding
    sides = telling.both_sides(gauge, settled.point, found.sides)
    rules = f"; scale: {found.scale}" * bool(found.scale) + f"; stop: {found.stop}"
    return Text(text=f"The case shown: {sides} (noise: {found.law}{rules}).")


def _refutation(claim: Claim, gauge: Gauge, settled: Settled, id: str) -> Verdict:
    case, found = _case(gauge, settled), settled.finding
    sides = telling.both_sides(gauge, settled.point, found.sides)
    return telling.verdict_of(
        claim,
        id,
        case,
        _exhibits(gauge, settled),
        status="refuted",
        method=found.method,
        headline=f"False: {sides}. Confirmed by {HOW[found.method]}.",
        witness=telling.witness_of(claim, case, found.repeat),
        cases=(case,),
        draws=found.draws,
    )


def _unrefuted(claim: Claim, inquiry: Inquiry, proved: int, id: str) -> Verdict:
    gauge = inquiry.gauge
    pairs = [(settled, _case(gauge, settled)) for settled in inquiry.settled]
    if not inquiry.doubts or proved:
        pairs = [pair for pair in pairs if pair[0].finding.status == "held"]
    pairs.sort(key=lambda pair: (pair[0].finding.status != "held", _closeness(*pair)), reverse=True)
    closest, case = pairs[0] if pairs else (None, None)
    note = closing.undefined_paths(inquiry, closest) if gauge.met_undefined else ""
    in_tail = [(s, c) for s, c in pairs if gauge.probability and s.trial.big <= TAIL]
    tails = [case.tightness or 0 for _, case in in_tail]
    # Nearly every bound on a chance is tight near 1, so the pictures show its tail if they can.
    shown = in_tail[0][0] if tails and tails[0] > 0 and not inquiry.doubts else closest
    least_bound = min((search.record.least_bound for search in inquiry.searches), default=0)
    vacuous = gauge.probability and 1 <= least_bound < math.inf
    status = "proved" if proved else "inconclusive" if inquiry.doubts else "supported"
    if status == "inconclusive":
        sentences = [f"Cannot tell: {inquiry.doubts[0]}."]
    else:
        sentences = [_extent(inquiry, proved), note]
    if closest and case:
        slack = telling.slack(case.tightness, bool(gauge.base)) if status != "inconclusive" else ""
        sides = telling.both_sides(gauge, closest.point, closest.finding.sides)
        sentences.insert(1, f"Closest: {sides}{f', so {slack}' if slack else ''}.")
    if tails and status != "inconclusive" and case and max(tails) < 0.99 * (case.tightness or 0):
        sentences.append(f"Where the bound is at most {TAIL}, the tightness is {max(tails):.3g}.")
    sentences += ["The bound is never under 1, so it says nothing."] * vacuous
    return telling.verdict_of(
        claim,
        id,
        case,
        [_caption(gauge, shown), *_exhibits(gauge, shown)] if shown else [],
        status=status,
        method="exact" if proved else closest.finding.method if closest else "numeric",
        headline=" ".join(filter(None, sentences)),
        tail_tightness=max(tails, default=None),
        vacuous=vacuous,
        cases=tuple({case.model_dump_json(): case for _, case in pairs}.values()),
        draws=closest.finding.draws if closest else {},
    )


def _closeness(settled: Settled, case: Case) -> tuple[bool, float]:
    """Sides that are both 0, or both 1 for a bound 1 + c, are equal and yet show nothing."""
    return settled.trial.scores[0] > 0, round(case.tightness or 0, 3)


def _extent(inquiry: Inquiry, proved: int) -> str:
    if proved:
        cases = "its one case" if proved == 1 else f"all {proved:,} cases"
        return f"True in {cases}, by exact arithmetic."
    searches = inquiry.searches
    tried = sum(search.record.tried for search in searches)
    reach = {noise: inquiry.longest(noise) for noise in inquiry.noises}
    horizons = [f"{n:,}" if n < 1e7 else f"{n:.0e}" for n in reach.values()]
    if len(set(horizons)) > 1:
        horizons = [f"{n} for {noise}" for n, noise in zip(horizons, reach, strict=True)]
    cases = f"all {tried:,} cases" if tried > 3 else "every case"
    sentences = [f"Held in {cases} tried, with n up to {listing(dict.fromkeys(horizons))}."]
    sentences += dict.fromkeys(s.method.caveat for s in searches if s.record.tried)
    if any(s.record.passed_over for s in searches if s.method.name != "monte-carlo"):
        sentences.append("Some others, too far out in a tail, were passed over.")
    return " ".join(filter(None, sentences))

"""A claim with no P or E: the kernel's prover decides it, and a search in floats finds its slack.

Where the prover cannot tell, or the claim calls the user's own functions, that search is the whole
evidence. Whatever it proposes is evaluated again in ball arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, starmap

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.describe import headlines
from martingauge.checks.claims.describe.cases import verdict_of, witness_of
from martingauge.checks.claims.falsify.curves import real_curves
from martingauge.checks.claims.falsify.real_coverage import approaches, comes_near, doubts, farthest
from martingauge.checks.claims.falsify.real_search import RealCase, survey
from martingauge.checks.claims.inequality import Inequality
from martingauge.checks.claims.resources import Resources
from martingauge.checks.claims.results import CaseResult, ReportedCase, SearchSummary
from martingauge.checks.claims.space import SearchSpace
from martingauge.checks.evidence import Counterexample, Evidence, Gap, Support, conclude
from martingauge.checks.verdict import Method, Verdict
from martingauge.theory.kernel import Theorem
from martingauge.theory.kernel.real import Unproved, real_statement
from martingauge.theory.language import Node, substitute
from martingauge.theory.language.domain import point_text, reduced
from martingauge.theory.language.printing import six_digits
from martingauge.theory.language.spans import Span
from martingauge.theory.language.tree import number
from martingauge.theory.prover import DEFAULT_WORK

NO_ROOM = "no point was tried near the open one, since `where` leaves so little room there"
UNTRIED = "The prover takes neither your own functions nor so many listed values."


def decide_real(
    claim: Claim,
    space: SearchSpace,
    inequalities: Sequence[Inequality],
    resources: Resources,
    search: bool,
) -> Verdict:
    """Without `search`, the prover's answer is the whole evidence."""
    proof = real_statement(claim.statement, int(DEFAULT_WORK * resources.tuning.prover_factor))
    theorem = proof if isinstance(proof, Theorem) else None
    attempt = proof.finding if isinstance(proof, Unproved) else None
    if isinstance(proof, Unproved) and proof.finding.status != "inconclusive":
        return _refuted(claim, resources.id, _provers_case(claim, inequalities, proof))
    unproved = UNTRIED if attempt is None else attempt.reason
    if not search:
        conclusion = conclude([theorem or Gap("the prover leaves it open, and no search was made")])
        headline = headlines.real(conclusion.reason, theorem, SearchSummary(), 0, unproved, "")
        return verdict_of(claim, resources.id, conclusion, SearchSummary(), headline, theorem)

    surveys = [survey(inequality, inequality.space) for inequality in inequalities]
    ends = [[] if theorem else approaches(found) for found in surveys]
    closest = [case for found in surveys if (case := found.closest)]
    ways = [(found, way) for found, own in zip(surveys, ends, strict=True) for way in own]
    on_the_way = (case for _, way in ways for case in way.cases)
    for case in chain(closest, on_the_way, filter(None, starmap(farthest, ways))):
        if case.violated:
            return _refuted(claim, resources.id, case, theorem)

    best, held = max(closest, key=lambda x: x.rank, default=None), max(x.held for x in surveys)
    evidence: list[Evidence] = [theorem] if theorem else []
    for found, own in () if theorem else zip(surveys, ends, strict=True):
        evidence += [Gap(doubt)] if (doubt := next(doubts(found, own, attempt), "")) else []
    if not any(comes_near(found.space, attempt) for found in surveys):
        evidence.append(Gap(NO_ROOM))
    evidence.append(Support() if space.axes else Gap("its one case is not proved"))
    conclusion = conclude(evidence)
    summary = _summary(best, "interval" if conclusion.reason else "numeric")
    headline = headlines.real(
        conclusion.reason, theorem, summary, held, unproved, space.evaluators.failures
    )
    return verdict_of(claim, resources.id, conclusion, summary, headline, theorem)


def _provers_case(claim: Claim, inequalities: Sequence[Inequality], proof: Unproved) -> RealCase:
    """The prover's counterexample. A point at which it found no value is an error in the claim."""
    finding = proof.finding
    point: dict[str, Node] = {name: number(value) for name, value in finding.point.items()}
    point |= {name: reduced(substitute(x, point)) for name, x in proof.listed.items()}
    if finding.status == "undefined":
        near = {name: number(Fraction(six_digits(x))) for name, x in finding.point.items()}
        place = f" near {point_text(near)}" if finding.approximate else f" at {point_text(point)}"
        side = finding.side or "where"
        raise claim.statement.undefined(side, f"{place if point else ''}: {finding.cause}")
    whole = (replace(x, space=x.space.whole) for x in inequalities)
    return max((RealCase.at(inequality, point) for inequality in whole), key=lambda x: x.rank)


def _refuted(claim: Claim, id: str, case: RealCase, theorem: Theorem | None = None) -> Verdict:
    """Where balls cannot part the sides, it is the prover's normal form that shows them equal."""
    in_balls = isinstance(case.sides.left, Span) or isinstance(case.sides.right, Span)
    method: Method = "symbolic" if not case.violated else "interval" if in_balls else "exact"
    summary = _summary(case, method)
    counterexample = Counterexample(witness_of(claim, summary.cases[0]))
    conclusion = conclude([counterexample, theorem] if theorem else [counterexample])
    return verdict_of(claim, id, conclusion, summary, headlines.refuted(summary))


def _summary(case: RealCase | None, method: Method) -> SearchSummary:
    if case is None:
        return SearchSummary()
    result = CaseResult("violated" if case.violated else "held", method, case.sides)
    reported = ReportedCase(case.inequality, case.point, result)
    return SearchSummary(
        [reported],
        reported,
        curves=real_curves(case.inequality, case.inequality.space, case.floats),
    )

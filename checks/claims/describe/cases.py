"""A claim's cases as records and in words, its witness with a claim file, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.describe.figures import curve_plots, detail_exhibits
from martingauge.checks.claims.describe.plain_form import explanation
from martingauge.checks.claims.describe.proof import Account
from martingauge.checks.claims.describe.restatement import restatement, typeset
from martingauge.checks.claims.files import MAX_FILE_BYTES
from martingauge.checks.claims.results import ReportedCase, SearchSummary
from martingauge.checks.claims.table_text import rewritten
from martingauge.checks.evidence import Conclusion
from martingauge.checks.exhibits import Exhibit, Formula, Text
from martingauge.checks.verdict import Case, Verdict, Witness
from martingauge.theory.certificate import Proof
from martingauge.theory.errors import InputError
from martingauge.theory.kernel import Theorem
from martingauge.theory.language import exact as ex
from martingauge.theory.language import substitute
from martingauge.theory.language.domain import plain_value, point_text
from martingauge.theory.language.elements import ARRAY_EXACT, as_formula
from martingauge.theory.language.printing import latex, text
from martingauge.theory.language.tokens import plain_name
from martingauge.theory.process.place import Place

FLOAT_DIGITS = 15  # that a float holds for sure


def _error(value: ex.Exact) -> float:
    low, high = ex.span(value) if ex.is_defined(value) else (math.nan, math.nan)
    error = float((high - low) / 2)
    return 0.0 if error < 1e-15 * abs(ex.to_float(value)) else error


def _value(value: ex.Exact) -> float:
    """The middle of an enclosure or, where one end is infinite, the other."""
    if not ex.is_defined(value):
        return math.nan
    ends = [float(x) for x in ex.span(value) if x.is_finite()]
    return ends[0] if len(ends) == 1 else ex.to_float(value)


def _has_steps(case: ReportedCase) -> bool:
    """A table with no step has no stop to speak of."""
    written = case.inequality.statement.written
    return written is None or bool(written.process.step)


def _settled(case: ReportedCase) -> dict[Place, str]:
    """The line for each chosen array whose elements are parameters, with their values."""
    written, found = case.inequality.statement.written, {}
    for place, node in written.settled.items() if written else ():
        node = substitute(node, case.point)
        value = ARRAY_EXACT.evaluate(node, {})
        listed = as_formula(value) if min(value.shape) > 1 else None  # [x] would only be x
        found[place] = f"{place.name} = {text(listed or node)}"
    return found


def case_record(case: ReportedCase) -> Case:
    sides, policy = case.result.sides, case.result.policy
    stated = case.inequality.statement.domain.stated(case.point)
    return Case(
        parameters={name: plain_value(value) for name, value in stated.items()},
        law=policy.law,
        scale="; ".join(filter(None, [*_settled(case).values(), policy.scale])),
        stop=policy.stop if _has_steps(case) else "",
        left=_value(sides.left),
        right=_value(sides.right),
        left_error=_error(sides.left),
        right_error=_error(sides.right),
        tightness=case.tightness,
        note=case.result.note,
        of_table=case.inequality.statement.written is not None,
    )


def witness_of(claim: Claim, violation: ReportedCase) -> Witness:
    """The case, with the claim as a file, narrowed to it as far as that can be written."""
    case = case_record(violation)
    if not claim.can_be_a_file:
        return Witness(**dict(case))
    params = {name: case.parameters[plain_name(name)] for name in claim.params}
    title = claim.title if claim.title.endswith(": a witness") else f"{claim.title}: a witness"
    whole = replace(claim, title=title, expect="refuted", proof={})
    if not violation.inequality.space.whole.meets_the_condition(violation.point):
        whole = replace(
            whole, where=None
        )  # an irrational point of a curve, which balls cannot test
    policy = violation.result.policy
    narrowed: dict[str, Any] = dict(policy.claim_keys)
    if claim.process:
        narrowed = {
            key: x for key, x in narrowed.items() if key == "stop" and _has_steps(violation)
        }
        narrowed["process"] = rewritten(claim.process, {**policy.statements, **_settled(violation)})
    for keys in ({"params": params, **narrowed}, {"params": params}):
        with suppress(InputError):  # a rule or a value, written out, may pass a formula's limits
            return Witness(**dict(case), claim_file=replace(whole, **keys).dumps())
    return Witness(**dict(case), claim_file=whole.dumps())


def _proof_file(claim: Claim, proofs: Sequence[Proof]) -> str | None:
    """The claim as a file with its complete proof, if a file can hold both."""
    with suppress(InputError):
        text = replace(claim, expect="holds", proof={}).with_proofs(proofs).dumps()
        return text if len(text.encode()) <= MAX_FILE_BYTES else None
    return None


def both_sides(case: ReportedCase, searched: bool = False) -> str:
    """A phrase such as "at n = 2 the left side is 0.25 and the right side 0.249319".

    If the policy was only `searched` for, the one side with P or E is worded as a limit.
    """
    inequality, sides = case.inequality, case.result.sides
    own = inequality.statement.domain.stated(case.point)
    apart = ex.surely(ex.EXACT.operations["!="](sides.gap, ex.NO))
    excess = ex.to_float(ex.subtract(sides.bound, ex.YES)) * inequality.offset
    least = 4 + (min(round(-math.log10(excess)), 10) if 0 < excess < 1 else 0)
    for digits in range(least, 40 if ex.surely(sides.violated) else least + 4, 2):
        left, right = (_decimal(side, digits) for side in (sides.left, sides.right))
        if left != right or not apart:
            break
    place = f"at {point_text(own)} " if own else ""
    if left == right and ex.surely(sides.violated) and apart:
        near, gap = _decimal(sides.left, least), _decimal(ex.neg(sides.gap), 4)
        side = "right" if inequality.flipped else "left"
        return f"{place}both sides are about {near}, but the {side} one is larger by {gap}"
    on_the_left, on_the_right = map(inequality.reads_terms, (inequality.left, inequality.right))
    if searched and on_the_left and not on_the_right:
        left = _limit(sides.left, digits, is_lower=not inequality.flipped)
    elif searched and on_the_right and not on_the_left:
        right = _limit(sides.right, digits, is_lower=inequality.flipped)
    return f"{place}the left side is {left} and the right side {right}"


def _limit(value: ex.Exact, digits: int, is_lower: bool) -> str:
    """A value as a lower or an upper limit, rounded so that it stays one."""
    words, middle = _decimal(value, digits), _value(value)
    if "±" in words and not ex.span(value).low < 0 < ex.span(value).high:
        middle = float(ex.span(value)[0 if is_lower else 1])
        words = f"{middle:.{digits}g}"
    if not words.lstrip("-")[0].isdigit():  # it is not a number, or is a limit already
        return words
    if words == f"{middle:.{digits}g}" and digits < FLOAT_DIGITS:
        outwards = Context(digits, ROUND_FLOOR if is_lower else ROUND_CEILING)
        rounded = outwards.create_decimal(f"{middle:.{FLOAT_DIGITS}g}")
        words = f"{float(rounded):.{digits}g}"
    return f"at {'least' if is_lower else 'most'} {words}"


def _decimal(value: ex.Exact, digits: int) -> str:
    if not ex.is_defined(value):
        return "undefined" if value is ex.UNDEFINED else "unknown"
    (low, high), middle, error = ex.span(value), ex.to_float(value), _error(value)
    if not low.is_finite() and not high.is_finite():
        return f"{middle:g}".replace("inf", "∞") if low == high else "unknown"
    if max(abs(low), abs(high)) < 1e-300 and high - low > 1e-3 * abs(high):
        return f"at most {max(abs(low), abs(high)).str(4, radius=False)} in size"
    if not high - low < 1e10 * min(abs(low), abs(high)) + 1e6:
        word, end = ("least", low) if abs(low) < abs(high) else ("most", high)
        nines = round(-math.log10(gap)) if 0 < (gap := float(1 - end)) < 1 else 0
        return f"at {word} {end.str(4 + nines, radius=False)}"
    if low == high == 0 or (digits <= 16 and 1e-300 < abs(middle) < 1e300) or low < 0 < high:
        return f"{middle:.{digits}g}" + (f" ± {error:.2g}" if error > 1e-6 * abs(middle) else "")
    return str(((low + high) / 2).str(digits, radius=False))


def search_fields(summary: SearchSummary, is_proved: bool) -> dict[str, Any]:
    """The fields of a verdict that its search decides."""
    records = [case_record(case) for case in summary.cases]
    closest, shown = next(iter(records), Case()), summary.illustrated
    exhibits: list[Exhibit] = []
    if shown is not None:
        held = shown.inequality.terms and shown.result.outcome != "violated"
        exhibits += [_caption(shown)] if held else []
        exhibits += detail_exhibits(shown.inequality, summary.details)
        exhibits += curve_plots(summary.curves)
    result = summary.cases[0].result if summary.cases else None
    return {
        "method": result.method if result else "numeric",
        "left": closest.left,
        "right": closest.right,
        "tightness": _at_most_one(closest.tightness, is_proved),
        "tail_tightness": _at_most_one(summary.tail_tightness, is_proved),
        "headline_case": case_record(summary.headline) if summary.headline else None,
        "worst_lower": summary.worst.low,
        "worst_upper": summary.worst.high,
        "searched": summary.worst.searched,
        "vacuous": summary.vacuous,
        "cases": tuple({record.model_dump_json(): record for record in records}.values()),
        "exhibits": exhibits,
        "draws": dict(result.draws) if result else {},
    }


def verdict_of(
    claim: Claim,
    id: str,
    conclusion: Conclusion,
    search: SearchSummary | dict[str, Any],
    headline: str,
    theorem: Theorem | None = None,
    account: Account | None = None,
) -> Verdict:
    """The `search` is a summary or its fields. The `account` is of the theorem's certificate."""
    found = search if isinstance(search, dict) else search_fields(search, theorem is not None)
    written = claim.statement.written
    lines = typeset(written.process) if written else []
    opening = [Formula(latex=x) for x in (latex((written or claim.statement).comparison), *lines)]
    notes = explanation(claim.statement) if found["exhibits"] and not account else []
    note = [Text(text=" ".join(x.plain for x in notes))] if notes else []
    exhibits = (*opening, *(account.exhibits if account else note), *found["exhibits"])
    return conclusion.verdict(
        **found | {"exhibits": exhibits, "method": theorem.method if theorem else found["method"]},
        id=id,
        title=claim.title,
        source=claim.source,
        expected=claim.expect,
        statement=restatement(claim.statement),
        headline=headline,
        proof_text=account.brief if account else "",
        proof_file=_proof_file(claim, account.proofs) if account else None,
    )


def _at_most_one(tightness: float | None, is_proved: bool) -> float | None:
    """An estimate may be over 1 by its error, but a theorem rules that out."""
    return min(tightness, 1.0) if tightness is not None and is_proved else tightness


def _caption(case: ReportedCase) -> Text:
    record = case_record(case)
    labels = ("", "", "stop: ") if record.of_table else ("noise: ", "scale: ", "stop: ")
    parts = zip(labels, (record.law, record.scale, record.stop), strict=True)
    setting = "; ".join(label + words for label, words in parts if words)
    return Text(text=f"The case shown: {both_sides(case)}{f' ({setting})' if setting else ''}.")

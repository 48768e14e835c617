"""The sharpest value of a constant, with the claim decided just on either side of it."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR
from decimal import Context as Digits

import numpy as np
from flint import ctx

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.engine import decide, gauges
from martingauge.checks.claims.search.turning import Seeker
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Real, Record, Text
from martingauge.checks.verdict import Verdict
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language import exact as ex
from martingauge.theory.language.tokens import plain_name


class Sharpest(Record):
    """The claim turns false at `value`, as far as the search can see: between `low` and `high`.

    `verdict` is for the claim just on its true side, and `beyond` just on its false side.
    `unbounded` says that the value still grows with n, so that no constant may serve for all n.
    If it moves ever more slowly, `heading` is a rough guess at its limit.
    """

    name: str
    value: Real = None
    low: Real = None
    high: Real = None
    holds_above: bool | None = None
    unbounded: bool = False
    heading: Real = None
    headline: str
    verdict: Verdict
    beyond: Verdict | None = None


def _rounded(value: float, up: bool, digits: int) -> float:
    return float(Digits(digits, ROUND_CEILING if up else ROUND_FLOOR).create_decimal(repr(value)))


def sharpest(claim: Claim, name: str, context: Context, id: str = "claim") -> Sharpest:
    """The search starts from the value that the claim gives `name`, or mid-range."""
    name, declared = plain_name(name), [p.name for p in claim.problem.parameters]
    if name not in declared or (name == "n" and claim.problem.terms):
        mend = nearest(name, set(declared) - {"n"}) or " Give it a first value under [for]."
        raise InputError(f"--sharpest: {name!r} is not a constant of this claim.{mend}")
    if claim.problem.relation == "==":
        raise InputError("--sharpest: an equality has no sharpest constant.")
    context = replace(context, budget=context.budget / 3)
    seeker = Seeker(claim, name, context, id)
    with ctx.workprec(ex.PRECISION):
        start = float(gauges(claim)[0].sample(20_000)[name][0])
        turn = seeker.process_turn(start) if claim.problem.terms else seeker.real_turn(start)
    if turn is None:
        verdict = decide(seeker.at(start), context, id)
        headline = f"The claim is {verdict.status} at {name} = {start:g}, and no turn was found."
        unbounded = verdict.status == "refuted"
        headline += " No constant may exist." * unbounded
        return Sharpest(name=name, unbounded=unbounded, headline=headline, verdict=verdict)
    error = max(turn.error, 2e-6 * abs(turn.value))
    digits = int(np.clip(2 - math.log10(error / abs(turn.value or 1) + 1e-12), 3, 6))
    low, high = (_rounded(turn.value + side * error, side > 0, digits) for side in (-1, 1))
    if seeker.parameter.integer:
        first = round(turn.value)
        fails = decide(seeker.at(first), context, f"{id}-near").status == "refuted"
        low, high = sorted((first, first + turn.sign * (1 if fails else -1)))
    true, false = (high, low) if turn.sign > 0 else (low, high)
    verdict = decide(seeker.at(true), context, id)
    beyond = decide(replace(seeker.at(false), expect="refuted"), context, f"{id}-beyond")
    direction = "above" if turn.sign > 0 else "below"
    about = f"about {turn.value:.{digits}g}"
    headline = (
        f"The claim turns false at {name} = {about}, and holds {direction} that as far as the "
        f"search can see. At {true:g} it is {verdict.status}; at {false:g} it is {beyond.status}."
    )
    growing = turn.growing or "as the search goes on" * (verdict.status == "refuted")
    if growing:
        headline = (
            f"No constant may exist: {name} must be {direction} {about} for the cases tried, "
            f"and the demand keeps growing {growing}."
        )
    elif turn.heading is not None:
        headline += f" It still moves with n, ever more slowly, towards some {turn.heading:.2g}."
    note = Text(text=f"At {name} = {false:g}: {beyond.headline}")
    return Sharpest(
        name=name,
        value=turn.value,
        low=low,
        high=high,
        holds_above=turn.sign > 0,
        unbounded=bool(growing),
        heading=turn.heading,
        headline=headline,
        verdict=verdict.model_copy(update={"exhibits": (*verdict.exhibits, note)}),
        beyond=beyond,
    )

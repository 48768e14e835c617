"""The value of one parameter at which a claim turns false.

Survey the claim at the current value and take its closest cases. Each case turns false at a value
of its own, which is cheap to solve for, and the most demanding of those is the next value. A few
rounds settle it. The claim is then decided on both sides of that value, by the ordinary engine.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR
from decimal import Context as Digits
from functools import partial

import numpy as np
from flint import ctx

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.domain import Domain
from martingauge.checks.claims.engine import decide, gauges
from martingauge.checks.claims.methods.bench import Bench, OutOfReachError
from martingauge.checks.claims.problem import Parameter
from martingauge.checks.claims.reading import ALL_REALS
from martingauge.checks.claims.search.inquiry import SHRINK, Inquiry
from martingauge.checks.claims.search.lines import DEEP, Search
from martingauge.checks.claims.search.scan import VIEWS, Trial
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Real, Record, Text
from martingauge.checks.verdict import Verdict
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language import exact as ex
from martingauge.theory.language import names
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tokens import plain_name

ROUNDS = 7
SETTLED = 1e-4  # a relative change this small ends the rounds


class Sharpest(Record):
    """The claim turns false at `value`, as far as the search can see: between `low` and `high`.

    `verdict` is for the claim just on its true side, and `beyond` just on its false side.
    `unbounded` says that the value still grows with n, so that no constant may serve for all n.
    """

    name: str
    value: Real = None
    low: Real = None
    high: Real = None
    holds_above: bool | None = None
    unbounded: bool = False
    headline: str
    verdict: Verdict
    beyond: Verdict | None = None


@dataclass(frozen=True)
class Turn:
    """Where a case turns false. `sign` is 1 if it holds above that value."""

    value: float
    sign: int
    error: float = 0.0
    growing: bool = False

    @property
    def demand(self) -> float:
        return self.sign * self.value


def turning_point(
    fails: Callable[[float], bool | None], start: float, steps: int = 34
) -> Turn | None:
    """The nearest value at which `fails` changes. It gives None where the value is not allowed."""
    at_start, size = fails(start), abs(start) or 1.0
    for factor in (1.01, 1.1, *(2.0 ** np.array([1, 2, 3, 5, 8, 12, 20, 30]))):
        away = size * (factor - 1)
        for other in (
            start * factor,
            start / factor,
            start - math.copysign(away, start),
            start + away,
        ):
            if at_start is None or fails(other) in (None, at_start):
                continue
            false, true = (start, other) if at_start else (other, start)
            for _ in range(steps):
                middle = (
                    math.copysign(math.sqrt(false * true), true)
                    if false * true > 0
                    else (false + true) / 2
                )
                false, true = (middle, true) if fails(middle) else (false, middle)
            return Turn(float(true), 1 if true > false else -1, abs(true - false))
    return None


class _Seeker:
    def __init__(self, claim: Claim, name: str, context: Context, id: str) -> None:
        self.claim, self.name, self.context, self.id = claim, name, context, id
        self.key = next(key for key in claim.params if plain_name(key) == name)
        self.parameter = next(p for p in claim.problem.parameters if p.name == name)

    def at(self, value: float) -> Claim:
        return replace(self.claim.with_params(**{self.key: value}), expect="holds")

    def real_turn(self, start: float) -> Turn | None:
        from martingauge.checks.claims.real import closest_spot

        def fails(value: float) -> bool | None:
            try:
                domain, (gauge,) = gauges(self.at(value))
                spot = closest_spot(gauge, domain)
            except InputError:
                return None
            return spot.violated if spot else None

        return turning_point(fails, start, steps=20)

    def survey(self, value: float, context: Context) -> Turn | None:
        domain, (gauge,) = gauges(self.at(value))
        inquiry = Inquiry(gauge, domain, Bench(context, self.id), confirm=False)
        inquiry.search()
        leads = [
            (s, trial)
            for s in inquiry.searches
            for view in VIEWS
            for trial in s.record.top(view)[:2]
        ]
        leads.sort(key=lambda lead: -lead[1].scores[0])
        costly = [lead for lead in leads if lead[0].method.costly][:1]
        cheap = [lead for lead in leads if not lead[0].method.costly][:16]
        turns = [(turn, lead) for lead in cheap + costly if (turn := self.case_turn(*lead))]
        if not turns:
            return None
        sign = turns[0][0].sign
        turn, (search, trial) = max(
            (x for x in turns if x[0].sign == sign), key=lambda x: x[0].demand
        )
        return replace(turn, growing=self.grows(search, trial))

    def case_turn(self, search: Search, trial: Trial, refined: bool = True) -> Turn | None:
        method, gauge, name = search.method, search.method.gauge, self.name
        axes = [
            Parameter(name, interval=ALL_REALS) if a.name == name else a for a in method.domain.axes
        ]
        free = Domain(axes, method.problem.where, method.numbers)
        in_terms = name in names(*gauge.payoffs) | method.process_names
        known: dict[tuple[float, bool], tuple[Array, Array]] = {}

        def fails(value: float, doubt: float = 0.0, fine: bool = False) -> bool | None:
            point = {**trial.point, name: value}
            if not free.points(trial.t[None], point)[1][0]:
                return None
            key = (value if in_terms else trial.point[name], fine)
            if key not in known:
                at = {**point, name: key[0]}
                try:
                    found = method.estimate_at(at) if not fine else None
                    known[key] = (found.terms, found.errors) if found else method.refined(at)
                except (OutOfReachError, InputError):
                    return None
            terms, errors = known[key]
            small, big = gauge.sides(
                point, terms + doubt * errors * np.sign(gauge.weights(point, terms))
            )
            return None if np.isnan(small - big).any() else bool(small[0] > big[0])

        with np.errstate(all="ignore"):
            slow = method.costly and in_terms
            turn = turning_point(fails, trial.point[name], 14 if slow else 40)
            if turn is None or not refined or not method.costly:
                return turn
            best, wary = (
                turning_point(partial(fails, doubt=doubt, fine=True), turn.value, 6 if slow else 40)
                for doubt in (0, 1)
            )
        return best and replace(best, error=best.error + abs((wary or turn).value - best.value))

    def grows(self, search: Search, trial: Trial) -> bool:
        """Whether the demand rises with n as fast at the end as before it."""
        if trial.n < 30 or trial.n < search.record.longest / 2:
            return False
        earlier = copy(search.method)
        earlier.shortest, demands = 1, []
        other = Search(earlier)
        for n in (round(trial.n**power) for power in (0.5, 0.75, 1)):
            pins = search.pins_but(trial, search.axis)
            scan = other.line(
                trial.t, {**pins, "n": n}, search.axis, DEEP if earlier.jumps else 3, SHRINK
            )
            found = scan.trial(int(scan.scores[0].argmax()))
            turn = (
                self.case_turn(other, found, refined=False) if math.isfinite(found.small) else None
            )
            demands.append(turn.demand if turn else math.nan)
        before, last = np.diff(demands)
        return bool(last > 0.002 * abs(demands[-1]) and last > 0.55 * before)

    def process_turn(self, start: float) -> Turn | None:
        value, turn = start, None
        for _ in range(ROUNDS):
            found = self.survey(value, self.context)
            if found is None:
                return turn
            if turn is not None and found.demand <= turn.demand + max(
                SETTLED * abs(value), turn.error / 2
            ):
                return found if found.demand > turn.demand else turn
            turn, value = found, float(f"{found.value:.9g}")
        return turn and replace(turn, growing=True)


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
    context = replace(context, budget=context.budget / 2)
    seeker = _Seeker(claim, name, context, id)
    with ctx.workprec(ex.PRECISION):
        start = float(gauges(claim)[0].sample(20_000)[name][0])
        turn = seeker.process_turn(start) if claim.problem.terms else seeker.real_turn(start)
    if turn is None:
        verdict = decide(seeker.at(start), context, id)
        headline = f"The claim is {verdict.status} at {name} = {start:g}, and no turn was found."
        return Sharpest(name=name, headline=headline, verdict=verdict)
    error = max(turn.error, 2e-6 * abs(turn.value))
    digits = int(np.clip(2 - math.log10(error / abs(turn.value or 1) + 1e-12), 3, 6))
    low, high = (_rounded(turn.value + side * error, side > 0, digits) for side in (-1, 1))
    true, false = (high, low) if turn.sign > 0 else (low, high)
    verdict = decide(seeker.at(true), context, id)
    beyond = decide(replace(seeker.at(false), expect="refuted"), context, f"{id}-beyond")
    direction = "above" if turn.sign > 0 else "below"
    about = f"about {turn.value:.{digits}g}"
    headline = (
        f"The claim turns false at {name} = {about}, and holds {direction} that as far as the "
        f"search can see. At {true:g} it is {verdict.status}; at {false:g} it is {beyond.status}."
    )
    unbounded = turn.growing or verdict.status == "refuted"
    if unbounded:
        headline = (
            f"No constant may exist: {name} must be {direction} {about} for the cases tried, "
            "and the demand keeps growing with n, or as the search goes on."
        )
    note = Text(text=f"At {name} = {false:g}: {beyond.headline}")
    return Sharpest(
        name=name,
        value=turn.value,
        low=low,
        high=high,
        holds_above=turn.sign > 0,
        unbounded=unbounded,
        headline=headline,
        verdict=verdict.model_copy(update={"exhibits": (*verdict.exhibits, note)}),
        beyond=beyond,
    )

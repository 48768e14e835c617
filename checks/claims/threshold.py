"""Find the value of one parameter at which a claim turns false.

Survey the claim at the current value and take its closest cases. Each case turns false at a value
of its own, which is cheap to solve for, and the most demanding of those is the next value. A few
rounds settle it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from martingauge.checks.claims.backends.base import ErrorSource, Estimate
from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.engine import normal_form
from martingauge.checks.claims.falsify.candidates import OBJECTIVES, TIGHTNESS, Candidate
from martingauge.checks.claims.falsify.falsifier import Falsifier
from martingauge.checks.claims.falsify.line_search import DEEP, LineSearch
from martingauge.checks.claims.falsify.real_search import survey
from martingauge.checks.claims.resources import BudgetExceededError, Resources
from martingauge.checks.claims.space import SearchSpace
from martingauge.checks.claims.tuning import SHRINK_WORK
from martingauge.checks.context import Context
from martingauge.checks.guarantees import ErrorBudget
from martingauge.theory.errors import InputError
from martingauge.theory.language import names
from martingauge.theory.language.domain import ALL_REALS, Domain, Parameter
from martingauge.theory.language.tokens import plain_name
from martingauge.theory.process import HORIZON

ROUNDS = 7
SPREAD = 200  # values over a declared range, at which a turn is sought if none is near
SETTLED = 1e-4  # a relative change this small ends the rounds


@dataclass(frozen=True)
class Threshold:
    """Where a case turns false. `sign` is 1 if it holds above that value.

    `growing` names what drives the value on without end. `heading` is where it seems to converge
    as n grows, if it is still on its way.
    """

    value: float
    sign: int
    error: float = 0.0
    growing: str = ""
    heading: float | None = None

    @property
    def demand(self) -> float:
        return self.sign * self.value


def _outwards(start: float) -> Iterator[float]:
    size = abs(start) or 1.0
    for factor in (1.01, 1.1, *(2.0 ** np.array([1, 2, 3, 5, 8, 12, 20, 30, 50, 100]))):
        away = size * (factor - 1)
        yield from (
            start * factor,
            start / factor,
            start - math.copysign(away, start),
            start + away,
        )


def turning_point(
    fails: Callable[[float], bool | None], start: float, steps: int, declared: Iterable[float] = ()
) -> Threshold | None:
    """A value at which `fails` changes: near `start`, or else before one of the `declared` values.

    `fails` gives None where the value is not allowed.
    """
    at_start = fails(start)
    for other in chain(_outwards(start), sorted(declared, key=lambda x: abs(x - start))):
        if at_start is None or fails(other) in (None, at_start):
            continue
        false, true = (start, other) if at_start else (other, start)
        for _ in range(steps):
            same_sign = false * true > 0
            middle = (
                math.copysign(math.sqrt(false * true), true) if same_sign else (false + true) / 2
            )
            false, true = (middle, true) if fails(middle) else (false, middle)
        return Threshold(float(true), 1 if true > false else -1, abs(true - false))
    return None


class ThresholdSearch:
    """The search for the value of the parameter `name` at which a claim turns false.

    It confirms nothing, and so spends none of the error budget.
    """

    def __init__(self, claim: Claim, name: str, context: Context, id: str) -> None:
        self.claim, self.name, self.context, self.id = claim, name, context, id
        self.key = next(key for key in claim.params if plain_name(key) == name)
        self.parameter = next(p for p in claim.statement.domain.parameters if p.name == name)
        self.sample = normal_form(claim.statement)[0].sample(20_000)[name]
        self.spread = np.unique(self.sample[:SPREAD]).tolist()

    def at(self, value: float) -> Claim:
        return replace(self.claim.with_params(**{self.key: value}), expect="holds")

    def find(self, start: float) -> Threshold | None:
        if not self.claim.statement.terms:
            return turning_point(self._real_claim_fails, start, 20, self.spread)
        value, threshold = start, None
        for _ in range(ROUNDS):
            if (found := self._most_demanding(value)) is None:
                return threshold
            if threshold is not None:
                gain = found.demand - threshold.demand
                if gain <= max(SETTLED * abs(value), threshold.error / 2):
                    return found if gain > 0 else threshold
            threshold, value = found, float(f"{found.value:.9g}")
        return threshold and replace(threshold, growing="as the search goes on")

    def _real_claim_fails(self, value: float) -> bool | None:
        try:
            _, (inequality,) = normal_form(self.at(value).statement)
            cases = [case for x in inequality.pieces() for case in survey(x, x.space).cases]
        except InputError:
            return None
        return any(case.violated for case in cases) if cases else None

    def _most_demanding(self, value: float) -> Threshold | None:
        """Survey the claim at this value, and take the thresholds of its closest cases."""
        _, (inequality,) = normal_form(self.at(value).statement)
        context = replace(self.context, error_budget=ErrorBudget(0.0))
        falsifiers = [Falsifier(x, Resources(context, self.id)) for x in inequality.pieces()]
        for falsifier in falsifiers:
            falsifier.survey()
        leads = [
            (search, candidate)
            for falsifier in falsifiers
            for search in falsifier.searches
            for objective in OBJECTIVES
            for candidate in search.incumbents.top(objective)[:2]
        ]
        leads.sort(key=lambda lead: -lead[1].scores[TIGHTNESS])
        costly = [lead for lead in leads if lead[0].backend.costly][:1]
        cheap = [lead for lead in leads if not lead[0].backend.costly][:16]
        found = [
            (threshold, lead) for lead in cheap + costly if (threshold := self._of_case(*lead))
        ]
        if not found:
            return None
        alike = (each for each in found if each[0].sign == found[0][0].sign)
        threshold, lead = max(alike, key=lambda each: each[0].demand)
        return self._with_trend(self._at_an_edge(threshold, *lead), *lead)

    def _of_case(
        self, search: LineSearch, case: Candidate, refined: bool = True
    ) -> Threshold | None:
        """The value at which this one case turns false."""
        backend, inequality, name = search.backend, search.task.inequality, self.name
        axes = (
            Parameter(name, interval=ALL_REALS) if x.name == name else x for x in search.space.axes
        )
        free = SearchSpace(Domain(tuple(axes), search.space.where), backend.evaluators)
        in_terms = name in {*names(*inequality.integrands), *search.task.process_parameters}
        known: dict[tuple[float, bool], Estimate] = {}

        def fails(value: float, errors: float = 0.0, fine: bool = False) -> bool | None:
            """With each term moved against the claim by so many of its `errors`."""
            point = {**case.point, name: value}
            if not free.points(case.t[None], point)[1][0]:
                return None
            key = (value if in_terms else case.point[name], fine)
            if key not in known:
                estimate = backend.refined if fine else backend.estimate_at
                try:
                    known[key] = estimate({**point, name: key[0]})
                except (BudgetExceededError, InputError):
                    return None
            found = known[key]
            shift = errors * found.errors * np.sign(inequality.weights(point, found.terms))
            bounded, bound = inequality.sides(point, found.terms + shift)
            return None if np.isnan(bounded - bound).any() else bool(bounded[0] > bound[0])

        slow = backend.costly and in_terms
        rough = turning_point(
            fails, case.point[name], 14 if slow else 40, () if slow else self.spread
        )
        if rough is None or not refined or not backend.costly:
            return rough
        best, cautious = (
            turning_point(partial(fails, errors=errors, fine=True), rough.value, 6 if slow else 40)
            for errors in (0, 1)
        )
        return best and replace(
            best, error=best.error + abs((cautious or rough).value - best.value)
        )

    def _at_an_edge(self, threshold: Threshold, search: LineSearch, case: Candidate) -> Threshold:
        """A value that is set by how far the search goes towards an open end is no constant."""
        for name in (
            p.name for p in search.task.inequality.statement.domain.parameters if p.interval
        ):
            value = case.point[name]
            if name != HORIZON and value and not 1e-8 < abs(value) < 1e8:
                inner = {**case.point, name: math.copysign(abs(value) ** 0.75, value)}
                other = self._of_case(search, replace(case, point=inner), refined=False)
                if other and threshold.demand - other.demand > 0.05 * abs(threshold.value):
                    return replace(threshold, growing=f"as {name} nears the end of its range")
        return threshold

    def _with_trend(self, threshold: Threshold, search: LineSearch, case: Candidate) -> Threshold:
        """Compare the demand at three horizons. A missing log log shows only as a slow rise."""
        if case.n < 30 or case.n < search.incumbents.longest / 2:
            return threshold
        backend, inequality, demands = search.backend, search.task.inequality, []
        other, rounds = LineSearch(backend, 1, search.longest), DEEP if backend.discontinuous else 3
        for n in (round(case.n / max(2, case.n**0.12) ** back) for back in (2, 1, 0)):
            pins = {**search.pins_but(case, search.axis), HORIZON: n}
            line = other.line(case.t, pins, search.axis, rounds, SHRINK_WORK)
            rows = {int(scores.argmax()) for scores in line.scores if np.isfinite(scores).any()}
            found = (
                self._of_case(other, line.candidate(row), refined=False) for row in sorted(rows)
            )
            demands.append(max((each.demand for each in found if each), default=math.nan))
        before, last = np.diff(demands)
        drawn = backend.error_source is ErrorSource.SAMPLING
        noise = case.error / (abs(case.bounded) + 1e-300) if drawn else 0.0
        if not last > (0.002 + noise) * abs(demands[-1]):
            return threshold
        crossing = inequality.bounds_a_probability and search.task.may_stop
        if last > (0.7 if crossing and HORIZON not in names(inequality.bound) else 0.8) * before:
            return replace(threshold, growing="with n")
        return replace(
            threshold, heading=threshold.value + threshold.sign * last**2 / (before - last)
        )

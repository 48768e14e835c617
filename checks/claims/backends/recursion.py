"""Discrete laws and given scales: the kernel's recursion in floats, whose error has a proved bound.

Its estimates and its confirmations are the same computation. A confirmation may drop less mass,
and settles a tie in whole numbers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from martingauge.checks.claims.backends.base import (
    Backend,
    ErrorSource,
    Estimate,
    Growth,
    Offer,
    exactly,
    points_of,
)
from martingauge.checks.claims.backends.dinkelbach import worst_weights
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.results import CaseResult, StoppingStates
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.theory.kernel.recursion import (
    EXACTLY,
    NEGLIGIBLE,
    SHARP,
    Enclosures,
    Recursion,
)
from martingauge.theory.kernel.transitions import UndecidedError, Work
from martingauge.theory.language import Node, names
from martingauge.theory.language import exact as ex
from martingauge.theory.language.domain import ExactPoint, values_at
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number
from martingauge.theory.laws import FAMILIES, Law
from martingauge.theory.process import HORIZON, Draw

#: The most work for one case, as a share of the most for one estimate: where the search chose
#: the horizon; where the claim names it; and where it is the only case there, or is confirmed.
SEARCHED_SHARE, ASKED_SHARE, CONFIRMED_SHARE = 0.01, 0.03, 0.35
LATE_SHARE = 0.0003  # in place of the first, once a search has had as much as a confirmation
POINT_WORK = 150  # to take one point into exact arithmetic and back
#: An enclosure that is relatively wider than this, and not narrow outright, is left to others.
WIDEST, NARROW = 0.25, 1e-9
KEPT_CASES = 16  # so that a confirmation finds the estimate that led to it
KEPT_BYTES = 20e6  # of a run, between calls: each law and policy has a backend of its own


class ForwardRecursion(Backend):
    """The distribution of the state on a lattice, step by step, for one law and one scale rule."""

    method = "exact"
    error_source = ErrorSource.ROUNDING
    discontinuous = True
    line_points = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._work, self._kept_bytes = Work(0), 0
        self._recursion_at = lru_cache(maxsize=1)(self._recursion)
        self._estimate_at = cache(self._estimate)
        self._found_at = lru_cache(maxsize=KEPT_CASES)(self._found)

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        policy, law, inequality = task.policy, task.policy.law, task.inequality
        if not task.draw or not law:
            return None
        if not law.atoms and not (FAMILIES[law.family].lattice and all(inequality.events)):
            return None
        if not policy.priority or policy.picks_laws or policy.picks_choices or not policy.plain:
            return None
        if inequality.statement.functions or (task.may_stop and not inequality.affine):
            return None
        for choice in task.source.choices:  # whose set is checked once, and not in each state
            formulas = (*choice.formulas, *policy.choices[choice.name].options)
            if not choice.options and not names(*formulas) <= set(task.space.names):
                return None
        return Offer(Growth.POLYNOMIALLY, longest=policy.longest)

    @classmethod
    def is_sure_of(cls, task: Task, tuning: Tuning) -> bool:
        """Whether it offers, for a kind of task that always has a lattice and an error bound."""
        is_plain = task.has_constant_choices and not task.own_statistics
        return is_plain and all(task.inequality.events) and cls.offer(task, tuning) is not None

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate | None:
        if not self.laws_near(process):
            return None
        try:
            return Estimate.joined(self._estimate_at(*sorted(x.items())) for x in points_of(batch))
        finally:
            self._release_a_large_run()

    def _release_a_large_run(self) -> None:
        if self._kept_bytes > KEPT_BYTES:
            self._recursion_at.cache_clear()

    def _share(self, horizon: float) -> float:
        """Of the most work for one estimate. A pessimistic search must reach the first's cases."""
        space, most = self.task.space, self.resources.tuning.most_at_once
        if horizon in (space.horizons.listed or (space.horizons.least,)):
            share = ASKED_SHARE if any(x.is_real for x in space.axes) else CONFIRMED_SHARE
        else:
            share = LATE_SHARE if self.work > CONFIRMED_SHARE * most else SEARCHED_SHARE
        return share if self.undefined_as == "holding" else 2 * share

    def _estimate(self, *pairs: tuple[str, float]) -> Estimate:
        point, errors = dict(pairs), {}
        exact, share = exactly(point), self._share(point[HORIZON])

        def solve(weights: Array) -> Array:
            for found in self._narrowing(exact, weights[:, 0], NEGLIGIBLE, share):
                spans = [ex.span(x) if ex.is_defined(x) else (np.nan,) * 2 for x in found.terms]
                low, high = np.array(spans, dtype=float).T[..., None]
                width = (abs(weights) * (high - low)).sum()
                size = np.abs(self.inequality.sides(point, (low + high) / 2)).max()
                if found.blur <= SHARP or width < SHARP * size:
                    break
            if found.is_undefined and all(self.inequality.events):
                self.integrands.nan_event = self.integrands.undefined_event = True
                against = (weights > 0) == (self.undefined_as == "violation")
                low = high = np.where(against, high, low)
            elif not width < max(WIDEST * size, NARROW):
                raise BudgetExceededError
            terms = (low + high) / 2
            errors[terms.tobytes()] = (high - low) / 2
            return np.asarray(terms)

        if self.task.may_stop:
            terms = worst_weights(self.inequality, point, 1, solve).terms
        else:
            terms = solve(self.inequality.first_weights(point, 1))
        rounded = Estimate.rounded(terms, terms, ~np.isfinite(terms))
        return Estimate(terms, rounded.errors + errors[terms.tobytes()], rounded.open_ended)

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        weights = self.inequality.first_weights(point, 1)[:, 0]
        for found in self._narrowing(exact, weights, (*NEGLIGIBLE, EXACTLY), CONFIRMED_SHARE):
            details = partial(StoppingStates.of, found)
            result = self.result(exact, found.terms, self.laws(exact), details)
            if result.rigorous and (found.blur <= SHARP or result.outcome == "held"):
                break
        self._release_a_large_run()
        if not result.rigorous and not found.is_undefined:  # others may do better
            raise BudgetExceededError
        return replace(result, in_floats=found.in_floats)

    def _narrowing(
        self, point: ExactPoint, weights: Array, negligibles: Sequence[float], share: float
    ) -> Iterator[Enclosures]:
        """Ever narrower enclosures, for as long as the work allows. There is at least one."""
        found, key = None, (tuple(sorted(point.items())), tuple(weights.tolist()))
        for negligible in negligibles:
            if found and not found.is_narrowed_by(negligible):
                continue
            self._work.left = allowed = share * self.resources.tuning.most_at_once
            try:
                found = self._found_at(*key, negligible)
            except UndecidedError:
                if found is None:
                    raise BudgetExceededError from None
                return
            finally:
                self.work += allowed - self._work.left + POINT_WORK
            yield found

    def _found(
        self, pairs: tuple[tuple[str, Node], ...], weights: tuple[float, ...], negligible: float
    ) -> Enclosures:
        point, task = dict(pairs), self.task
        values = values_at(point)
        for choice, own in zip(task.source.choices, task.process.choices, strict=True):
            tests = choice.within.conditions(own.options[0]) if choice.within else ()
            allowed = own.options == choice.options or not choice.options
            if not allowed or not all(ex.surely(ex.EXACT.evaluate(x, values)) for x in tests):
                raise UndecidedError
        if len(laws := self.laws(point)) != 1:
            raise UndecidedError
        recursion = self._recursion_at(*laws[0].values(), int(values[HORIZON].p))
        factors = [ex.rational(number(x).value) for x in weights]
        found = recursion.enclosures(point, factors, negligible)
        self._kept_bytes = recursion.nbytes
        return found

    def _recursion(self, law: Law, horizon: int) -> Recursion:
        assert self.task.draw is not None
        process = self.task.process.with_lines([Draw(self.task.draw.name, law)])
        integrands, events = self.inequality.integrands, self.inequality.events
        goes_on = self.undefined_as == "holding"
        return Recursion(process, integrands, events, horizon, self._work, goes_on)

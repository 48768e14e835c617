"""Importance sampling with one big draw, for the far tail of any statistic under heavy tails.

An event may also come about in other ways, which these draws seldom see. So they give only a lower
limit: they can refute a claim, and never support one.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from martingauge.checks.claims.backends import costs
from martingauge.checks.claims.backends.base import (
    Backend,
    ErrorSource,
    Estimate,
    Growth,
    Offer,
    exactly,
    points_of,
)
from martingauge.checks.claims.backends.sampling.confirmation import by_draws
from martingauge.checks.claims.backends.sampling.plan import (
    SamplingPlan,
    SamplingTask,
    sampler,
    tiltable_law,
)
from martingauge.checks.claims.backends.sampling.proposals import FITS, earnings, with_jumps
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import SURE_REACH, Tuning
from martingauge.checks.guarantees import DETECTABLE_VIOLATION
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.tree import operations
from martingauge.theory.laws import FAMILIES
from martingauge.theory.process import HORIZON

LONGEST = 5 * SURE_REACH  # steps: the weights vary so little that a few thousand paths will do
DEEPEST = 1e-60  # the least bound; a law's grid does not reach much further
ERROR_BAR = 3.5  # standard errors


class BigJumpSampling(Backend):
    """Draws with one jump, for a bound on one probability under a law that has no tilts."""

    method = "monte-carlo"
    error_source = ErrorSource.SAMPLING
    costly = True
    line_points = 7

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        inequality, law = task.inequality, task.policy.law
        if not task.draw or not law or FAMILIES[law.family].tilts != ("0", "0"):
            return None
        if not inequality.bounds_a_probability or inequality.adverse_event is None:
            return None
        stop = inequality.adverse_event if task.may_stop else task.process.stop_condition
        watched = stop is not None and operations(stop) & inequality.statement.functions.keys()
        if watched or task.policy.picks_choices:
            return None
        return Offer(Growth.LINEARLY, longest=LONGEST)

    @property
    def on_reachable_states(self) -> bool:
        return False

    def _plan(self, point: ExactPoint, n: int) -> SamplingPlan | None:
        task, inequality = self.task, self.inequality
        stop = inequality.adverse_event if task.may_stop else task.process.stop_condition
        fitting = (x for x in self.laws(point) if all(law.fits_floats for law in x.values()))
        plans = (
            SamplingPlan(x, task.policy.options[0], stop, n, inequality.integrands) for x in fitting
        )
        return next(plans, None)

    def _at(self, point: Point) -> tuple[float, float, float]:
        """The probability, its error, and its bound."""
        n, exact = int(point[HORIZON]), exactly(point)
        bound = float(self.inequality.sides(point, np.zeros((1, 1)))[1][0])
        plan = self._plan(exact, n)
        law = tiltable_law(self, plan) if plan else None
        self.work += costs.REFUSAL
        if plan is None or law is None or not DEEPEST < bound < 1:
            return math.nan, 0.0, bound
        process, size = sampler(self, exact, plan)[0], float(np.clip(1e6 / n, 1000, 10_000))
        task = SamplingTask(process, n, plan.integrands, self.evaluators.floats, [point])
        earned = earnings(self, with_jumps(self, task, law, size, 8 - math.log(bound)), size)
        self.work += (FITS + 1) * costs.tilted_run(int(size), n, self.inequality.size)
        return float(earned.mean()) or math.nan, ERROR_BAR * float(earned.std()) / size**0.5, bound

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate:
        terms, errors, _ = np.transpose([self._at(point) for point in points_of(batch)])[:, None]
        return Estimate(terms, errors, np.zeros(terms.shape, dtype=bool))

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        plan, (probability, _, bound) = self._plan(exact, int(point[HORIZON])), self._at(point)
        assert plan is not None
        excess = float(np.fmin(np.fmax(probability / bound - 1, DETECTABLE_VIOLATION), 1))
        return by_draws(self, point, exact, replace(plan, excess=excess), apparent_violation)

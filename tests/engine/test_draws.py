"""Confirmation by draws, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from martingauge.checks.claims.backends.base import exactly
from martingauge.checks.claims.backends.monte_carlo import MonteCarlo
from martingauge.checks.claims.backends.sampling.confirmation import by_draws
from martingauge.checks.claims.backends.sampling.plan import SamplingPlan
from martingauge.checks.claims.engine import normal_form
from martingauge.checks.claims.resources import Resources
from martingauge.checks.claims.task import Task
from martingauge.checks.context import Context
from martingauge.sim.executor import Executor
from martingauge.theory.language import Name
from martingauge.theory.laws import law
from martingauge.theory.solvers.rule import GridPolicy


@pytest.mark.parametrize(("share", "outcome"), [(0.95, "violated"), (1.05, "held")])
def test_draws_follow_a_table_into_the_tail(claim, share, outcome):
    """It takes steps of 2 and 1, and stops. The user's own statistic is replayed in balls."""
    axes, stops = [[np.zeros(1)]] * 3, [np.array([t == 2]) for t in range(3)]
    table = GridPolicy(("M",), axes, [np.array([s]) for s in (2.0, 1.0, 2.0)], stops)
    text, state = (
        f"P(S >= 9) <= {share * stats.norm.sf(9 / 5**0.5)}",
        {"S": {"start": "0", "step": "S + s*zeta"}},
    )
    stated = claim(text, "normal", scale="[1, 2]", stop="any", state=state, n=5)
    _, (inequality,) = normal_form(stated.statement)
    task = Task(inequality, inequality.statement.processes[0])
    backend = MonteCarlo(task, Resources(Context(Executor()), "table"))
    laws, scale = {"zeta": law("normal")}, {"s": Name(table.NAME)}
    plan = SamplingPlan(laws, scale, None, 5, inequality.integrands, table=table)
    assert by_draws(backend, {"n": 5}, exactly({"n": 5}), plan, True).outcome == outcome

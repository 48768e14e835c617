"""Which backends the scheduler sets to work on each kind of claim, and from which horizon."""

import pytest

from martingauge.checks.claims.backends.recursion import ForwardRecursion
from martingauge.checks.claims.engine import normal_form
from martingauge.checks.claims.falsify.scheduler import Scheduler
from martingauge.checks.claims.resources import Resources
from martingauge.checks.context import Context
from martingauge.sim.executor import Executor

pytestmark = pytest.mark.usefixtures("no_certificates")


def plan(made):
    """The searches of each round, after those before them have explored their horizons."""
    resources = Resources(Context(Executor(), "quick"), "claim")
    scheduler, found = Scheduler(normal_form(made.statement)[1][0], resources), []
    for round in scheduler.rounds():
        for search in scheduler.schedule(round):
            found.append(search)
            list(search.explore(2 * resources.tuning.explore) if round.support else ())
    return found


def names(searches):
    return " ".join(type(search.backend).__name__ for search in searches)


TAIL, DRAWDOWN = "P(M >= 3) <= 1", "P(Mmax - M >= 3) <= 1"


@pytest.mark.parametrize(
    ("text", "noise", "given", "backends"),
    [
        # A sum needs no states, and a backend that reaches the last horizon leaves nothing to do.
        (TAIL, "rademacher", {"n": "1..300"}, "CountSum"),
        (TAIL, "poisson(1)", {"n": "1..300"}, "CountSum"),
        (TAIL, "normal", {"n": "1..300"}, "Quadrature"),
        ("P(Q >= 3) <= 1", "normal", {"n": "1..300"}, "Quadrature"),
        (TAIL, "normal", {"n": "1..300", "scale": "1/(1 + T)"}, "Quadrature"),
        (DRAWDOWN, "rademacher", {"n": "1..20"}, "BackwardInduction"),
        ("P(Mmax >= 3) <= 1", "rademacher", {"n": 10}, "BackwardInduction"),
        # The lattice goes on from there or, for a discrete law, the recursion.
        (TAIL, "laplace", {"n": "1..300"}, "Quadrature FixedScaleGrid"),
        (
            TAIL,
            "rademacher",
            {"n": "1..100000", "stop": "any"},
            "BackwardInduction ForwardRecursion",
        ),
        (DRAWDOWN, "rademacher", {"n": [5, 3000]}, "BackwardInduction ForwardRecursion"),
        (TAIL, "poisson(1)", {"n": "1..9000", "stop": "any"}, "CountSum ForwardRecursion"),
        # A mean under every stopping time is first integrated at T = n.
        (
            "E(tanh(M)) <= 1",
            "normal",
            {"n": "1..30", "stop": "any"},
            "Quadrature Quadrature FixedScaleGrid",
        ),
        # Free scales: optimised on the lattice or state by state, or tried as fixed sequences.
        (
            "P(M >= 1 + V) <= 1",
            "normal",
            {"n": "1..300", "scale": "any"},
            "Quadrature FewStepsGrid",
        ),
        (
            TAIL,
            "rademacher",
            {"n": "1..8", "scale": "[1, 2]"},
            "CountSum OptimalControl",
        ),
        (
            TAIL,
            "rademacher",
            {"n": "1..300", "scale": "fixed"},
            "CountSum" + 3 * " BackwardInduction",
        ),
        (TAIL, "normal", {"n": "1..30", "scale": "[1, 2]"}, "Quadrature OptimalControl"),
        # A class has laws of two and three atoms, a uniform one, and for one step the best.
        (
            TAIL,
            "iid(bounded(-1, 1))",
            {"n": "1..30"},
            "CountSum BackwardInduction BackwardInduction Quadrature OptimalControl",
        ),
        # A tail that one tilt for each path does not reach gets one for each step, if it has any.
        ("P(last >= 6) <= 1e-7", "normal", {"n": 10}, "MonteCarlo AdaptiveImportanceSampling"),
        ("P(last >= 60) <= 1e-7", "student(9)", {"n": 10}, "MonteCarlo BigJumpSampling"),
    ],
)
def test_the_most_rigorous_backends_are_chosen(claim, text, noise, given, backends):
    assert names(plan(claim(text, noise, **given))) == backends


@pytest.mark.parametrize(
    ("text", "noise", "given", "formulation"),
    [
        ("P(Mmax >= 30) <= 1", "rademacher", {}, "PEAK"),
        ("P(Mabs < 30) >= 0.99", "rademacher", {}, "PEAK"),
        ("P(M >= 30) <= 1", "bounded(-1, 1)", {}, "IDLING"),
        ("P(M >= 30) <= 1", "rademacher", {"scale": "[0, 1]"}, "IDLING"),
    ],
)
def test_a_stopping_problem_goes_on_where_the_claim_as_written_ends(
    claim, text, noise, given, formulation, monkeypatch
):
    monkeypatch.setattr(ForwardRecursion, "offer", lambda *_: None)  # which would reach the end
    searches = plan(claim(text, noise, n="1..1000", **given))
    searches = [x for x in searches if not x.backend.costly]
    (stopping,) = (x for x in searches if x.task.formulation.name == formulation)
    reached = {x.incumbents.longest for x in searches if x is not stopping}
    assert stopping.shortest - 1 in (reached if formulation == "PEAK" else {0})  # none stood still


@pytest.mark.parametrize(
    ("text", "noise", "given"),
    [
        ("P(Mmax <= 3) <= 1", "rademacher", {}),
        ("P(M >= T/2) <= 1", "bounded(-1, 1)", {}),
        ("P(M >= V/2) <= 1", "bounded(-1, 1)", {}),
        ("P(M >= 3) <= 1", "iid(bounded(-1, 1))", {}),
        ("P(M >= 3) <= 1", "rademacher", {"scale": "(0, 1]"}),
        ("P(Mmax >= 3) <= 1", "rademacher", {"stop": "M < -5"}),
    ],
)
def test_a_claim_that_is_no_stopping_problem_is_not_made_one(claim, text, noise, given):
    searches = plan(claim(text, noise, n="1..40", **given))
    assert {search.task.formulation.name for search in searches} == {"AS_WRITTEN"}

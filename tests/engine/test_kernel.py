"""The kernel alone grants `proved`, and confirms only policies that the claim allows."""

from fractions import Fraction

import pytest

import martingauge as mg
from martingauge.checks.claims.falsify import falsifier, scheduler
from martingauge.theory.kernel import Theorem, conjunction
from martingauge.theory.kernel.counterexample import STOP, ExactEvaluator, PolicyTable, is_allowed
from martingauge.theory.kernel.enumeration import OpenCase, enumerate_cases
from martingauge.theory.kernel.transitions import UndecidedError
from martingauge.theory.language import exact as ex
from martingauge.theory.language import parse
from martingauge.theory.language.tree import number
from martingauge.theory.laws import law

pytestmark = pytest.mark.usefixtures("no_certificates")
SKEWED = "discrete([-9, 1], [0.1, 0.9])"
WORK = 1e5


@pytest.fixture
def forgetful(monkeypatch):
    """A scheduler that never hears of the claim's last law."""
    start = scheduler.Scheduler.__init__

    def forget(self, *arguments):
        start(self, *arguments)
        del self.as_written[-1]

    monkeypatch.setattr(scheduler.Scheduler, "__init__", forget)


def test_a_scheduler_that_forgets_a_law_cannot_prove_a_false_claim(claim, forgetful, monkeypatch):
    false = claim("P(M >= 0.9) <= 0.55", ["rademacher", SKEWED], n=1)
    found = mg.check(false)
    assert (found.status, found.left) == ("refuted", 0.9)
    monkeypatch.setattr(falsifier.Falsifier, "examine", lambda *_: iter(()))
    found = mg.check(false)
    assert found.status == "refuted"


def test_a_forgotten_law_is_never_supported_and_does_not_hinder_a_proof(claim, forgetful):
    assert mg.check(claim("P(M >= 0.9) <= 0.9", ["rademacher", SKEWED], n=1)).status == "proved"
    found = mg.check(claim("P(M >= 0.9) <= 0.9", ["rademacher", "normal"], n=1))
    assert found.status == "inconclusive" and "for normal" in found.headline


def test_a_theorem_cannot_be_made_outside_the_kernel():
    with pytest.raises(TypeError):
        Theorem(object(), "exact")
    for parts in ([], ["proved"]):
        with pytest.raises(TypeError):
            conjunction(parts)


def test_the_cases_come_from_the_statement(claim):
    true = claim("P(M >= x) <= 1", ["rademacher", SKEWED], n="1..4", x="0..n", where="x != 1")
    assert enumerate_cases(true.statement, WORK).cases == 2 * (1 + 2 + 3 + 4)


@pytest.mark.parametrize(
    ("text", "noise", "given"),
    [
        ("P(M >= x) <= 1", "rademacher", {"x": "[0, 1]"}),
        ("P(M >= 1) <= 1", "normal", {}),
        ("P(M >= 1) <= 1", "bounded(-1, 1)", {}),
        ("P(M >= 1) <= 1", "rademacher", {"scale": "[0, 1]"}),
        ("P(M >= 1) <= 1", "rademacher", {"scale": "fixed"}),
        ("P(M >= 1) <= 1", "rademacher", {"scale": "1/(1 - T)"}),
        ("P(f(M) >= 1) <= 1", "rademacher", {"functions": {"f": abs}}),
        ("P(M >= 1)**2 <= 1", "rademacher", {"stop": "any"}),
        ("P(M >= 1) <= 0.6", "rademacher", {"stop": "sqrt(2)**2 >= 2"}),
        ("P(Mmax >= M**2) <= 1", "rademacher", {"n": 500_000}),
    ],
)
def test_what_cannot_be_enumerated_is_declined(claim, text, noise, given):
    assert enumerate_cases(claim(text, noise, **{"n": 2, **given}).statement, WORK) is None


@pytest.mark.parametrize("noise", ["bernoulli(1 + p)", "discrete([-1, 1 + p], [1/2, 1/2])"])
def test_a_law_that_is_off_by_less_than_floats_see_is_refused(claim, noise):
    with pytest.raises(mg.InputError, match=r"needs 0 <= p <= 1|not centred"):
        enumerate_cases(claim("P(M > 9) <= 0", noise, n=2, p=[0, "1e-20"]).statement, WORK)


@pytest.mark.parametrize("stop", [None, "any"])
def test_a_violated_case_is_named_before_one_that_is_only_a_tie(claim, stop):
    false = claim(
        "P(M >= 1) <= c", "rademacher", stop=stop, n=1, c=["sqrt(2)**2/4", "0.5 - 1e-400"]
    )
    found = enumerate_cases(false.statement, WORK)
    assert isinstance(found, OpenCase) and found.violated
    assert not enumerate_cases(false.with_params(c="sqrt(2)**2/4").statement, WORK).violated


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("E(M**2) == E(T)", True),
        ("E(M**2) >= 1", True),
        ("E(M**2) > 1", False),
        ("E(M**2) == 1", False),
        ("(E(T) - 1)/3 <= 1", True),
        ("-2*E(T) > -8", False),
        ("P(M <= 4) >= 1 - exp(-500)", True),
    ],
)
def test_affine_claims_under_every_stopping_time(claim, text, holds):
    found = enumerate_cases(claim(text, "rademacher", stop="any", n=4).statement, WORK)
    assert isinstance(found, Theorem) if holds else found.violated


def mean_of(made, options, moves, integrand="M**2"):
    """The kernel's value of a mean for two coin tosses, under a policy that sees the first."""
    (process,) = made.statement.processes
    table = PolicyTable(
        [{"s": parse(option)} for option in options],
        [{"zeta": law("rademacher")}],
        [{(0,): 0, (1,): 1}],
        moves,
        [[[0, 1]], [[0, 1], [2, 3]]],
    )
    evaluator = ExactEvaluator(process, table, [(parse(integrand), False)], {"n": number(2)})
    return evaluator.terms(0.0, 100)[0]


def test_a_policy_is_evaluated_exactly_and_held_to_its_interval(claim):
    free = claim("E(M**2) <= 9", "rademacher", scale="[1, 3]", stop="any", n=2)
    assert mean_of(free, ["1", "3"], [[0], [STOP, 1]]) == ex.rational(Fraction(11, 2))
    assert mean_of(free, ["1", "300"], [[0], [STOP, 1]]) == ex.rational(Fraction(11, 2))


@pytest.mark.parametrize(
    ("given", "options", "moves"),
    [
        ({}, ["1"], [[0], [STOP, 0]]),
        ({"stop": "any"}, ["1"], [[STOP], [0, 0]]),
        ({"stop": "M > 0"}, ["1"], [[0], [0, 0]]),
        ({}, ["2"], [[0], [0, 0]]),
        ({"scale": "(0, 1)"}, ["1"], [[0], [0, 0]]),
        ({"scale": "[1, 1 + M]"}, ["1"], [[0], [0, 0]]),
        ({"scale": "fixed"}, ["1 + M"], [[0], [0, 0]]),
        ({"scale": "fixed"}, ["1", "2"], [[0], [0, 1]]),
    ],
)
def test_a_policy_that_the_claim_does_not_allow_confirms_nothing(claim, given, options, moves):
    with pytest.raises(UndecidedError):
        mean_of(claim("E(M**2) <= 9", "rademacher", n=2, **given), options, moves)


@pytest.mark.parametrize(
    ("noise", "used", "allowed"),
    [
        ("bounded(-9, 1)", ["rademacher", SKEWED], True),
        ("iid(bounded(-9, 1))", ["rademacher", SKEWED], False),
        ("symmetric(bounded(-9, 9))", [SKEWED], False),
        ("bounded(-8, 1)", [SKEWED], False),
        ("rademacher", [SKEWED], False),
    ],
)
def test_only_the_claims_own_laws_are_allowed(claim, noise, used, allowed):
    (process,) = claim("E(M) <= 0", noise, n=2).statement.processes
    assert is_allowed(process, {}, [{"zeta": law(each)} for each in used]) == allowed

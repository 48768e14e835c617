"""The exact recursions, against listing every rule."""

from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import martingauge as mg
from martingauge.checks.claims.falsify import second_look
from martingauge.checks.claims.falsify.falsifier import Falsifier

pytestmark = pytest.mark.usefixtures("no_certificates")


def outcomes(n, atoms, scales, may_stop, payoff, past=()):
    """The mean of the payoff under each rule there is. `past` lists (scale, draw) pairs."""
    found = {payoff(past)} if past and (may_stop or len(past) == n) else set()
    for scale in scales if len(past) < n else ():
        branches = [
            outcomes(n, atoms, scales, may_stop, payoff, (*past, (scale, z))) for z, _ in atoms
        ]
        found |= {
            sum(p * x for (_, p), x in zip(atoms, values, strict=True))
            for values in product(*branches)
        }
    return found


def statistics(past):
    sums = [sum(s * z for s, z in past[:t]) for t in range(len(past) + 1)]
    return {
        "M": sums[-1],
        "V": sum(s * s for s, _ in past),
        "Q": sum((s * z) ** 2 for s, z in past),
        "Mmax": max(sums),
        "Mabs": max(map(abs, sums)),
        "T": len(past),
    }


LAWS = {
    "rademacher": [(-1, Fraction(1, 2)), (1, Fraction(1, 2))],
    "bernoulli(0.3)": [(Fraction(-3, 10), Fraction(7, 10)), (Fraction(7, 10), Fraction(3, 10))],
    "discrete([-1, 0, 2], [1/3, 1/2, 1/6])": [
        (-1, Fraction(1, 3)),
        (0, Fraction(1, 2)),
        (2, Fraction(1, 6)),
    ],
}
PAYOFFS = ["(M*M >= 1 + V)*1", "M*M/(1 + Q)", "Mmax - Q/4", "(Mabs >= 1)*(M + 2)/T", "M*M*M/T + 1"]


def worst(n, law, scales, may_stop, source):
    def payoff(past):
        return Fraction(eval(source, {}, {k: Fraction(x) for k, x in statistics(past).items()}))

    return max(outcomes(n, LAWS[law], scales, may_stop, payoff))


@settings(max_examples=30)
@given(st.sampled_from(list(LAWS)), st.sampled_from(PAYOFFS), st.integers(1, 3), st.booleans())
def test_the_exact_worst_case_is_proved_and_a_hair_less_is_refuted(law, source, n, may_stop):
    value = worst(n, law, [1], may_stop, source)
    fields = {"noise": law, "stop": "any" if may_stop else None, "params": {"n": n}}
    assert mg.check(mg.Claim(f"E({source}) <= {value}", **fields)).status == "proved"
    assert mg.check(mg.Claim(f"E({source}) <= {value} - 1e-30", **fields)).status == "refuted"


@pytest.mark.parametrize("source", PAYOFFS[:3])
@pytest.mark.parametrize("may_stop", [False, True])
def test_free_scales_reach_the_best_of_all_rules_on_the_ends_and_the_middle(source, may_stop):
    value = worst(3, "bernoulli(0.3)", [1, 2, 3], may_stop, source)
    claim = mg.Claim(
        f"E({source}) < {value} - 1e-6",
        noise="bernoulli(0.3)",
        scale="[1, 3]",
        stop="any" if may_stop else None,
        params={"n": 3},
    )
    assert mg.check(claim, effort="quick").status == "refuted"


def test_a_stopping_condition_gives_walds_identity(verdict):
    assert (
        verdict("E(M**2) == E(T)", "rademacher", stop="abs(M) >= 3", n="1..12").status == "proved"
    )
    assert verdict("E(T) <= 24.9", "rademacher", stop="abs(M) >= 5", n=1000).left == pytest.approx(
        25
    )


@pytest.mark.slow
def test_equal_sides_refute_a_strict_claim_at_a_long_horizon(verdict):
    found = verdict("P(M > 0) < 1/2", "rademacher", n=3001, effort="standard")
    assert (found.status, found.left, found.right) == ("refuted", 0.5, 0.5)


@pytest.mark.parametrize(
    ("claim", "stop", "left"),
    [
        ("P(M > 0) < 1/2", None, 1 / 2),
        ("P(M > -3) >= 0.99", None, 7 / 8),
        ("P(M >= 1) < 5/8", "any", 5 / 8),
        ("E(M**2) == 1", "any", 3),
        ("E(abs(M)) - E(T)/5 < 1", "any", 1),  # a tie: at time 2, go on only from 0
    ],
)
def test_the_kernels_violation_needs_no_search(verdict, monkeypatch, claim, stop, left):
    for stage in ("search", "examine"):
        monkeypatch.setattr(Falsifier, stage, lambda *_: iter(()))
    monkeypatch.setattr(second_look, "look_again", lambda *_: iter(()))
    found = verdict(claim, "rademacher", n=3, stop=stop)
    assert found.status == "refuted" and found.left == pytest.approx(left)

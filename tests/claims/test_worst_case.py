"""`worst_lower` and `worst_upper` against known worst cases, and the words that go with them."""

from fractions import Fraction
from functools import cache
from math import comb, exp

import pytest
from scipy.stats import norm

import martingauge as mg


def checked(claim, **keys):
    return mg.check(mg.Claim(claim, **keys), effort="quick")


def tail(n, x):
    """P(M >= x) for a fair walk."""
    return Fraction(sum(comb(n, k) for k in range(n + 1) if 2 * k - n >= x), 2**n)


def best_stop(n, gain):
    """The largest mean gain of a fair walk, over stopping times from 1 to n."""

    @cache
    def value(t, m):
        on = (value(t + 1, m - 1) + value(t + 1, m + 1)) / 2 if t < n else None
        return max(x for x in (on, Fraction(gain(t, m)) if t else None) if x is not None)

    return value(0, 0)


def assert_exact(verdict, truth):
    assert verdict.worst_lower <= truth <= verdict.worst_upper
    assert verdict.worst_upper - verdict.worst_lower <= 1e-6 * abs(truth)
    assert not verdict.searched
    assert " is at least" not in verdict.headline and " is at most" not in verdict.headline


def captions(verdict):
    return [x.caption for x in verdict.exhibits if getattr(x, "title", "").startswith("Both")]


@pytest.mark.parametrize(("bound", "status"), [(0.2, "proved"), (0.1, "refuted")])
def test_with_no_adversary_the_limits_meet(bound, status):
    verdict = checked(f"P(M >= 4) <= {bound}", noise="rademacher", params={"n": 10})
    assert verdict.status == status
    assert_exact(verdict, tail(10, 4))


def test_limits_from_an_integral_are_rounded_outwards():
    verdict = checked("P(M >= 4) <= 0.01", noise="normal", params={"n": 4})
    assert verdict.worst_lower < verdict.worst_upper
    assert [verdict.worst_lower, verdict.worst_upper] == pytest.approx([norm.sf(2)] * 2, rel=1e-6)


@pytest.mark.parametrize("bound", [0.9, 0.01])
def test_an_optimal_stop_is_exact(bound):
    verdict = checked(
        f"P(2*M >= T + 2) <= {bound}", noise="rademacher", stop="any", params={"n": 9}
    )
    assert_exact(verdict, best_stop(9, lambda t, m: 2 * m >= t + 2))


@pytest.mark.parametrize(("level", "bound"), [(4, 0.55), (0, 0.05), (4, 0.95)])
def test_a_lower_bound_gets_limits_for_the_infimum_of_its_own_side(level, bound):
    claim = f"P(M <= {level} - 2) >= {bound}"
    verdict = checked(claim, noise="rademacher", stop="any", params={"n": 8})
    assert_exact(verdict, -best_stop(8, lambda t, m: -(m <= level - 2)))


@pytest.mark.parametrize(
    ("claim", "words"),
    [("P(M >= 0.5) <= 0.9", "left side is at least"), ("0.9 >= P(M >= 0.5)", "side at least")],
)
def test_a_search_over_a_class_gives_only_a_lower_limit(claim, words):
    verdict = checked(claim, noise="bounded(-1, 1)", params={"n": 1})
    assert 0.66 < verdict.worst_lower <= Fraction(2, 3)  # by Markov's inequality for M + 1
    assert verdict.worst_upper is None or verdict.worst_upper >= Fraction(2, 3)
    assert verdict.searched and words in verdict.headline and "has at most" in verdict.headline


def test_the_headline_shows_a_tail_and_a_certificate_gives_its_upper_limit():
    keys = {"noise": "bounded(-1, 1)", "params": {"n": "1..8", "x": "(0, oo)"}}
    report = mg.check_all(mg.Claim("P(M >= x) <= exp(-x**2/(2*n))", **keys), effort="quick")
    (verdict,) = report.results
    n, x = (verdict.headline_case.parameters[name] for name in "nx")
    assert verdict.status == "proved" and f"n = {n}, x = {x} " in verdict.headline
    assert verdict.worst_upper == pytest.approx(exp(-(x**2) / (2 * n)))
    assert 0 < verdict.worst_lower < verdict.worst_upper <= 0.1 < verdict.right
    assert verdict.tightness > verdict.tail_tightness
    assert all("policy fixed" in x or "Each point" in x for x in captions(verdict))
    assert f"Worst case at n = {n}" in report.to_html()


def test_a_bound_that_the_policy_moves_is_no_upper_limit():
    keys = {"noise": "rademacher", "stop": "any", "params": {"n": "1..4"}}
    verdict = checked("E(Mabs**2) <= 4*E(M**2)", **keys)
    assert verdict.status == "proved" and verdict.worst_upper is None
    assert captions(verdict) == ["Each point shows the worst case that was found there."]


def test_a_real_inequality_has_no_worst_case():
    verdict = checked("x*(1 - x) <= 1/4", params={"x": "[0, 1]"})
    assert (verdict.worst_lower, verdict.worst_upper, verdict.searched) == (None, None, False)

"""The worst case beside the jumps of a probability, against sums over the counts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import martingauge as mg
from martingauge.checks.claims.falsify import breakpoints, jumps

pytestmark = pytest.mark.usefixtures("no_certificates")
Z = 1.96
WILSON = "abs(M) <= 1.96*sqrt(n*p*(1 - p))"
WALD = "abs(M) <= 1.96*sqrt(max((M + n*p)*(n - M - n*p)/n, 0))"


def largest_miss(event, n, low=0.2, high=0.8):
    """The supremum over p of the probability that the interval misses p."""
    k = np.arange(n + 1)
    extra = Z**2 if event == WILSON else 0
    centre, half = (
        (k + extra / 2) / (n + extra),
        Z * np.sqrt(k * (n - k) / n + extra / 4) / (n + extra),
    )
    p = np.r_[centre - half - 1e-10, centre + half + 1e-10, low, high]
    p = p[(low <= p) & (p <= high), None]
    return (stats.binom.pmf(k, n, p) * (abs(centre - p) > half)).sum(axis=1).max()


def coverage(event, miss, noise="bernoulli(p)", **params):
    claim = mg.Claim(
        f"P({event}) >= 1 - {miss:.8f}", noise=noise, params={"p": "[0.2, 0.8]"} | params
    )
    return mg.check(claim)


@pytest.mark.parametrize(("event", "n"), [(WILSON, 154), (WALD, 613)])
def test_the_deepest_dip_in_coverage_is_found(event, n):
    miss = largest_miss(event, n)
    assert coverage(event, 0.998 * miss, n=n).status == "refuted"
    held = coverage(event, 1.05 * miss, n=n)
    assert (held.status, held.tightness) == ("supported", pytest.approx(1 / 1.05, rel=0.005))


@pytest.mark.slow
def test_it_is_found_over_a_range_of_n_and_with_a_second_parameter():
    miss = max(largest_miss(WILSON, n) for n in range(410, 520))
    assert coverage(WILSON, 0.998 * miss, n="410..519").status == "refuted"
    wider = WILSON.replace("1.96", "z")
    assert (
        coverage(wider, 0.998 * largest_miss(WILSON, 154), n=154, z="[1.96, 3]").status == "refuted"
    )


def test_an_unlucky_n_is_found_for_one_p():
    miss = max(largest_miss(WALD, n, 0.005, 0.005) for n in range(900, 1000))
    assert coverage(WALD, 0.998 * miss, n="900..999", p=0.005).status == "refuted"


def test_it_is_found_for_a_poisson_mean():
    k = np.arange(1, 900)
    means = np.r_[k - Z * k**0.5 - 1e-9, k + Z * k**0.5 + 1e-9]
    means = means[(means >= 60) & (means <= 600), None]
    miss = 1 - (stats.poisson.pmf(k, means) * (abs(k - means) <= Z * k**0.5)).sum(axis=1).min()
    event = "M**2 <= 1.96**2*(M + n*p)"
    assert coverage(event, 0.998 * miss, "poisson(p)", n=3, p="[20, 200]").status == "refuted"


def test_a_narrow_spike_is_found_where_the_parameter_moves_a_whole_graph():
    """The peak is 5(1 - p) after five heads, and the event needs that within 1e-6 of 3.1234."""
    event, p = "abs(Mmax - 3.1234) <= 1e-6", 1 - 3.1234 / 5
    claim = mg.Claim(
        f"P({event}) <= 0.001", noise="bernoulli(p)", params={"n": 5, "p": "[0.3, 0.4]"}
    )
    verdict = mg.check(claim)
    assert verdict.status == "refuted"
    assert verdict.tightness == pytest.approx(p**5 / 0.001, rel=1e-3)


@pytest.mark.slow
def test_it_is_found_for_a_running_maximum():
    n, p = 45, np.linspace(0.2, 0.8, 20_001)
    mass = np.ones((1, len(p)))
    for t in range(1, n + 1):
        mass = np.r_[mass * (1 - p), 0 * mass[:1]] + np.r_[0 * mass[:1], mass * p]
        mass *= abs(np.arange(t + 1)[:, None] - t * p) <= 2.2 * np.sqrt(n * p * (1 - p))
    claim = f"P(Mabs > 2.2*sqrt(n*p*(1 - p))) <= {0.995 * (1 - mass.sum(axis=0).min())}"
    params = {"n": n, "p": "[0.2, 0.8]"}
    assert mg.check(mg.Claim(claim, noise="bernoulli(p)", params=params)).status == "refuted"


def test_a_claim_is_not_supported_if_jumps_that_may_matter_are_left_out(monkeypatch):
    monkeypatch.setattr(jumps, "FIRST_PASS", 1e-5)
    monkeypatch.setattr(jumps, "FOLLOW_UP", 0)
    verdict = coverage(WALD, 1.001 * largest_miss(WALD, 100, 0.25, 0.75), n=100, p="[0.25, 0.75]")
    assert verdict.status == "inconclusive"
    assert "too many to go through" in verdict.headline


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(0.1, 0.9), st.floats(1e-5, 0.05))
def test_both_roots_are_found_however_near_they_lie(centre, width):
    def margin(k, x):
        return (x - centre - k / 100) ** 2 - width**2

    found = breakpoints.roots(margin, np.arange(2), np.linspace(0, 1, 21))
    expected = [centre + shift + side for shift in (0, 0.01) for side in (-width, width)]
    assert np.sort(found) == pytest.approx(sorted(expected), abs=1e-9)

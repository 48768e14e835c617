"""Proposition 1 and the mixing coefficients, for a user's covariate."""

import numpy as np
import pytest
from scipy import integrate, optimize, signal, stats

import martingauge as mg
from martingauge.checks.papers.delattre_gaiffas.diagnosis.stationarity import cross_correlation
from martingauge.sim import covariates


def of_lines(step, start="X = 0", n=1_000, **options):
    return mg.diagnose({"start": start, "step": step}, n, effort="quick", **options)


def gaussian_beta(rho):
    """The mean total variation distance from the law of one value, given another, to its own."""
    z = np.linspace(-8, 8, 801)
    given = stats.norm.pdf(z, rho * z[:, None], np.sqrt(1 - rho**2))
    distances = integrate.trapezoid(np.abs(given - stats.norm.pdf(z)), z) / 2
    return integrate.trapezoid(distances * stats.norm.pdf(z), z)


def test_a_threshold_autoregression_is_supported():
    report = of_lines("X ~ Normal(where(X < 0, -0.5*X, 0.7*X), 1)")
    assert [(x.id, x.status) for x in report.results] == [("proposition1", "supported")]
    spreads = [row.ratio_high - row.ratio_low for row in report.rates]
    assert spreads == sorted(spreads, reverse=True) and spreads[-1] < 0.15


@pytest.mark.parametrize(("at", "s"), [(0, 1), (0.8, 0.5)])
def test_the_deterministic_bandwidth_solves_the_papers_equation(at, s):
    def excess(h):
        mass = stats.norm.cdf(at + h) - stats.norm.cdf(at - h)
        return h ** (2 * s) * 1_000 * mass - (1 + np.log(0.5 / h))

    row = of_lines("X ~ Normal(0, 1)", at=at, smoothness=s).rates[-1]
    assert row.h_w == pytest.approx(optimize.brentq(excess, 1e-4, 0.5), rel=0.01)


@pytest.mark.parametrize(
    ("step", "options", "cause"),
    [
        ("X ~ Normal(X + 0.1, 1)", {}, "leaves the point 0 for good"),
        ("X ~ Normal(X, 1)", {}, "not stationary"),
        ("X ~ Normal(3*X, 1)", {"n": 500}, "not stationary"),
        ("X ~ Normal(sin(T/2), 1)", {}, "not stationary"),
        ("X ~ Normal(T/5000, 1)", {}, "not stationary"),
        ("X ~ Normal(X/2, 1)", {"at": 30}, "too seldom"),
        ("X ~ Bernoulli(0.5)", {"at": 0.3}, "no mass"),
        ("X ~ Normal(m, 1)", {"start": "m ~ Normal(0, 1)"}, "does not mix"),
        ("X = 1 - X", {"start": "X ~ Bernoulli(0.5)"}, "does not mix"),
        ("X ~ Normal(0.9*X + X**2/200, 1)", {}, "ever further away"),
        ("X ~ Normal(0.6*X + T/100000, 1)", {}, "read the time"),
        (
            "k ~ Bernoulli(1e-7); D = max(D, k); X ~ Normal(1000*D, 1)",
            {"start": "D = 0"},
            "too rare",
        ),
        ("b ~ Bernoulli(0.5); X = X/2 + b - 0.5", {}, "may not be β-mixing"),
        ("X = 1 - 2*X**2", {"start": "X ~ Uniform(-1, 1)"}, "may not be β-mixing"),
        ("X ~ Normal(0, 1)", {"n": 5}, "too few"),
    ],
)
def test_support_is_withheld_with_the_reason(step, options, cause):
    (verdict,) = of_lines(step, **options).results
    assert verdict.status == "inconclusive" and cause in verdict.headline


def test_a_design_that_mixes_too_slowly_for_its_smoothness():
    (verdict,) = mg.diagnose(covariates.renewal(0.8), smoothness=0.25, effort="quick").results
    assert verdict.status == "inconclusive" and "mixes too slowly" in verdict.headline


def test_the_coefficients_of_two_states_have_their_closed_form():
    report = of_lines("X ~ Bernoulli(where(X == 1, 0.9, 0.2))")
    for row in report.mixing:
        assert row.error is None
        assert row.beta == pytest.approx(2 * (2 / 3) * (1 / 3) * 0.7**row.lag, abs=1e-9)


def test_the_coefficients_of_an_autoregression_computed_and_estimated(saved, rng):
    computed = of_lines("X ~ Normal(0.8*X, 1)").mixing
    estimated = mg.diagnose(saved(X=signal.lfilter([1], [1, -0.8], rng.normal(size=(500, 1_000)))))
    for known, found in zip(computed[:8], estimated.mixing, strict=False):
        truth = gaussian_beta(0.8**known.lag)
        assert known.error is None and known.beta == pytest.approx(truth, abs=0.005)
        assert 0.85 * truth - 4 * found.error < found.beta < truth + 4 * found.error
    assert len(computed) == len(estimated.mixing) > 8


@pytest.mark.parametrize(
    "step",
    [
        "X ~ Normal(where(X < 0, -2*X, 0.3*X), 1)",
        "X ~ Normal(0, sqrt(1 + 2*X**2))",
        "b ~ Bernoulli(0.5); X ~ Normal(1.2*b*X, 1)",
    ],
)
def test_a_stationary_chain_that_expands_at_times_is_supported(step):
    assert of_lines(step).results[0].status == "supported"


@pytest.mark.parametrize("period", [12, 52, 200])
def test_a_season_of_each_paths_own_does_not_mix(saved, rng, period):
    X = rng.normal(size=(1000, period))[:, np.arange(420) % period] + rng.normal(size=(1000, 420))
    (verdict,) = mg.diagnose(saved(X=X)).results
    assert verdict.status == "inconclusive" and "does not mix" in verdict.headline


def test_the_cross_correlation_is_the_sum_of_lagged_products(rng):
    later, earlier = rng.normal(size=(2, 3, 11))
    sums = [(later[:, lag:] * earlier[:, : 11 - lag]).sum() for lag in range(12)]
    assert cross_correlation(later, earlier, 11) == pytest.approx(sums, abs=1e-12)

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from martingauge.checks.context import Context
from martingauge.checks.papers.subject import Subject
from martingauge.checks.papers.zhou_yang_xiang import (
    CHECKS,
    bahadur,
    designs,
    kernel,
    normality,
    rate,
)
from martingauge.checks.papers.zhou_yang_xiang.designs import ARDesign
from martingauge.checks.papers.zhou_yang_xiang.measurements import Measurement, measured_verdict
from martingauge.estimators.quantile.wavelets import WaveletKernel, scaling, wavelet_curve
from martingauge.sim.executor import Executor


def quick():
    """A fresh context, since a check spends its error budget."""
    return Context(Executor(workers=1), "quick")


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.ids[0])
@pytest.mark.parametrize("effort", ["quick", pytest.param("standard", marks=pytest.mark.slow)])
def test_each_check_and_its_control_come_out_as_expected(check, effort):
    verdicts = check.run(Context(Executor(), effort))
    assert tuple(verdict.id for verdict in verdicts) == check.ids
    assert {verdict.outcome for verdict in verdicts} == {"as expected"}
    assert {verdict.status for verdict in verdicts} == {"supported", "refuted"}


def test_the_bahadur_slopes_are_near_their_orders():
    remainder, linear = bahadur.run(quick())[0].cases
    assert -0.85 < remainder.left < -0.65
    assert -0.6 < linear.left < -0.4


def test_the_largest_error_over_the_rate_is_constant_within_a_tenth():
    rng = np.random.default_rng(0)
    small, large = (rate.largest_errors(m, rng, 100).mean() / rate.rate(m) for m in (3, 4))
    assert large == pytest.approx(small, rel=0.1)


def test_a_wrong_density_in_j_is_caught(monkeypatch):
    monkeypatch.setattr(ARDesign, "density", 0.2)
    assert bahadur.run(quick())[0].status == "refuted"
    assert normality.run(quick())[0].status == "refuted"


def test_a_simulator_that_forgets_the_dependence_is_caught(monkeypatch):
    monkeypatch.setattr(designs, "_unit_ar1", lambda a, rng, size, n: rng.normal(size=(size, n)))
    assert normality.run(quick())[0].status == "refuted"


def test_an_estimator_that_does_not_refine_its_cells_is_caught(monkeypatch):
    def coarse(sample, tau, _):
        return wavelet_curve(sample, tau, scaling("haar"), 2)

    monkeypatch.setattr(rate, "kernel_curve", coarse)
    assert rate.run(quick())[0].status == "refuted"


def test_weights_taken_at_the_wrong_time_are_not_supported(monkeypatch):
    weights = WaveletKernel.weights
    monkeypatch.setattr(WaveletKernel, "weights", lambda self, at: weights(self, at + 1e-4))
    assert kernel.run(quick())[0].status != "supported"


def test_the_long_run_variance_agrees_with_the_bivariate_normal_law():
    z, lags = norm.ppf(0.1), np.arange(1, 25)
    both = [multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf([z, z]) for rho in 0.5**lags]
    covariances = np.array(both) - 0.01
    expected = 0.09 + 2 * np.array([covariances.sum(), covariances @ 0.5**lags])
    assert ARDesign(tau=0.1).long_run_variances() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        ((0.05, -0.1, 0.2), "supported"),
        ((0.0, -1.0, 1.0), "inconclusive"),
        ((0.15, 0.05, 0.25), "inconclusive"),
        ((-0.3, -0.4, -0.2), "refuted"),
    ],
)
def test_only_limits_that_miss_the_tolerated_range_refute(limits, status):
    findings = [
        Measurement("good", {}, 0, -0.1, 0.1, 0, 0.1),
        Measurement("x", {}, *limits, 0, 0.1),
    ]
    assert measured_verdict(Subject("id", "title", "statement"), findings, "here").status == status

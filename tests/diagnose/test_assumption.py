"""Assumption 2, from a process's lines and from draws alone."""

import numpy as np
import pytest
from scipy import integrate, optimize, signal, stats

import martingauge as mg


def of_lines(step, start="X = 0", n=200, **options):
    table = {"start": start, "step": step}
    return mg.diagnose(table, n, covariate=False, effort="quick", **options)


def statuses(report):
    return {verdict.id: verdict.status for verdict in report.results}


def test_arch_with_normal_noise_supports_theorem2():
    report = of_lines("s = sqrt(0.5 + 0.4*X**2); zeta ~ Normal(0, 1); X = s*zeta")
    assert statuses(report) == dict.fromkeys(["assumption2", "theorem2", "tail"], "supported")
    # γ = 1/√(1 − 2μ), and μ/(2(1 + γ)) is largest at μ = 3/8.
    assert (report.alpha, report.derived) == (2, True)
    assert (report.mu, report.gamma) == pytest.approx((3 / 8, 2), rel=1e-4)


def test_the_constants_of_uniform_noise_agree_with_quadrature():
    def gamma(mu):
        return integrate.quad(lambda z: np.exp(mu * z**2) / 3, 0, 3)[0]

    best = optimize.minimize_scalar(lambda mu: -mu / (1 + gamma(mu)), bounds=(0, 1)).x
    report = of_lines("Y ~ Uniform(X - 3, X + 3); zeta = Y - X; X = Y/2")
    assert (report.mu, report.gamma) == pytest.approx((best, gamma(best)), rel=1e-3)


def test_the_moment_at_the_end_agrees_with_its_closed_form():
    cases = of_lines("zeta ~ Normal(0, 1)").results[1].cases
    for case in (case for case in cases if case.stop == "fixed"):
        lam, a = case.parameters["lambda"], case.parameters["a"]
        assert abs(case.left - (1 - 2 * lam * a * 200 / (a + 200) ** 2) ** -0.5) < case.left_error
    assert len(cases) > 9


REFUTED = [
    ("zeta ~ StudentT(5)", "Student"),
    ("zeta ~ StudentT(300)", "Student"),
    ("zeta ~ Uniform(-1, 1.1)", "mean 0.05, not 0"),
    ("zeta ~ Normal(X/1000, 1); X = zeta", "depends on the past"),
    ("e ~ Normal(0, 1); zeta = e**3", "too heavy"),
    ("h ~ Normal(0, 0.1); zeta ~ Normal(0, exp(h))", "too heavy"),
    ("b ~ Bernoulli(1e-9); t ~ StudentT(3); zeta = where(b == 1, t, sign(t))", "Student"),
    ("zeta ~ Normal(0, sqrt(1 + X**2/100)); X = zeta", "later step"),
    ("Y ~ Poisson(1 + X/2); zeta = Y - E(Y); X = Y", "later step"),
    ("e ~ Normal(0, 1); f ~ Normal(0, 1); zeta = e/f", "like a power"),
    ("a ~ Normal(0, 1); zeta = where(X > 5.5, a**3, a); X = a", "too heavy"),
    ("G ~ Gamma(20, 20); zeta ~ Normal(0, 1/sqrt(G))", "too heavy"),
    ("u ~ Uniform(0, 1); r ~ Rademacher; zeta = r*(u**(-1/30) - 1)", "too heavy"),
    ("a ~ Normal(0, 1); b ~ Normal(0, 1); zeta = b + a**2/1000", "mean 0.001, not 0"),
    ("b ~ Bernoulli(1e-7); a ~ Normal(0, 1); zeta = a + 1000000*b", "mean 0.1, not 0"),
]


@pytest.mark.parametrize(("step", "cause"), REFUTED)
def test_a_refutation_names_its_cause_and_the_bounds_do_not_apply(step, cause):
    assumption, *bounds = of_lines(step).results
    assert assumption.status == "refuted" and cause in assumption.witness.note
    assert [(x.id, x.status) for x in bounds] == [(x, "inconclusive") for x in ("theorem2", "tail")]
    assert all("does not apply" in x.headline for x in bounds)


@pytest.mark.parametrize(
    ("step", "alpha"),
    [
        ("e ~ Normal(0, 1); zeta = e**2 - 1", 1),
        ("e ~ Normal(0, 1); zeta = log(1 + exp(e)) - log(1 + exp(-e))", 2),
        ("e ~ StudentT(2); zeta = max(min(e, 3), -3)", 2),
        ("zeta ~ Normal(0, 2 + sin(X)); X = zeta", 2),
        ("u ~ Uniform(0, 1); zeta = -log(u) - 1", 1),
        ("G ~ Exponential(1); zeta ~ Normal(0, sqrt(G))", 1),
        ("a ~ Uniform(-5, 5); b ~ Rademacher; zeta = a + b", 2),
    ],
)
def test_light_noise_made_in_other_ways_is_supported(step, alpha):
    report = of_lines(step)
    assert (report.results[0].status, report.alpha) == ("supported", alpha)


@pytest.mark.parametrize(
    ("start", "step", "cause"),
    [
        ("g ~ Exponential(1)", "zeta ~ Normal(0, g)", "draws at the start"),
        ("X = 0", "zeta ~ Normal(0, 1); s = abs(zeta); X = s*zeta", "not known before the step"),
        ("X = 0", "b ~ Bernoulli(1e-7); a ~ Normal(0, 1); zeta = a + 1000000*b - 0.1", "too rare"),
        ("X = 1", "a ~ Normal(0, 1); zeta = a*(1 + 0.02/abs(X)**0.1); X = a", "may be infinite"),
        ("g ~ Gamma(50, 50)", "zeta ~ Normal(0, 1/sqrt(g))", "draws at the start"),
        ("X = 0", "z ~ Normal(0, 1); zeta = sign(z)*abs(z)**(-1/30)", "may be infinite"),
        (
            "X = 0",
            "u ~ Uniform(0, 1); r ~ Rademacher; zeta = r*(1 - u)**(-1/30)",
            "may be infinite",
        ),
    ],
)
def test_a_doubt_from_the_lines_withholds_support(start, step, cause):
    verdict = of_lines(step, start).results[0]
    assert verdict.status == "inconclusive" and cause in verdict.headline


def test_a_scale_that_is_set_for_the_next_step_is_used_there():
    first = of_lines("s = sqrt(1 + X**2/2); zeta ~ Normal(0, 1); X = s*zeta")
    last = of_lines("zeta ~ Normal(0, 1); X = s*zeta; s = sqrt(1 + X**2/2)", "X = 0; s = 1")
    assert last.results[1].left == pytest.approx(first.results[1].left, rel=1e-9)


@pytest.mark.parametrize(("law", "alpha"), [(stats.norm(0, 3), 2), (stats.laplace(0, 0.1), 1)])
def test_estimated_limits_cover_the_true_moment_and_close_in_on_it(saved, rng, law, alpha):
    draws, widths = saved(zeta=law.rvs((400, 500), random_state=rng)), []
    for report in (mg.diagnose(draws, n) for n in (50, 500)):
        assert set(statuses(report).values()) == {"supported"}
        assert (report.alpha, report.derived) == (alpha, False)
        truth = (1 - 18 * report.mu) ** -0.5 if alpha == 2 else 1 / (1 - report.mu / 10)
        assert report.gamma_low < truth < report.gamma_high
        assert "never prove" in report.results[0].headline
        widths.append(report.gamma_high - report.gamma_low)
    assert widths[1] < widths[0] / 2


def seasonal(rng, shape):
    return rng.normal(size=shape) + 0.1 * np.cos(np.pi * np.arange(shape[1]))


def with_an_echo(rng, shape):
    return signal.lfilter([1, *[0] * 11, 0.1], [1], rng.normal(size=shape))


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda rng, shape: rng.uniform(-1, 1.1, shape), "The noise's mean is 0.0"),
        (lambda rng, shape: rng.standard_t(3, shape), "too heavy"),
        (lambda rng, shape: signal.lfilter([1], [1, -0.1], rng.normal(size=shape)), "the past"),
        (with_an_echo, "lag 12"),
        (seasonal, "not 0"),
    ],
)
def test_draws_refute(saved, rng, draw, cause):
    verdict = mg.diagnose(saved(zeta=draw(rng, (1_000, 400)))).results[0]
    assert verdict.status == "refuted" and cause in verdict.witness.note


@pytest.mark.parametrize("share", [0.05, 0.01, 0.002])
def test_normal_noise_with_outliers_is_not_refuted(saved, rng, share):
    spread = np.where(rng.random((200, 100)) < share, 3, 1)
    assert mg.diagnose(saved(zeta=rng.normal(0, spread))).results[0].status != "refuted"


def test_the_tests_of_the_bounds_can_fail(saved, rng, monkeypatch):
    """With Assumption 2's own test put out, noise with a memory breaks both."""
    from martingauge.checks.papers.delattre_gaiffas.diagnosis.dependence import Dependence

    monkeypatch.setattr(Dependence, "mean_off_zero", lambda *_: None)
    zeta = rng.normal(size=(1_000, 400)) + rng.choice([-0.9, 0.9], (1_000, 1))
    found = statuses(mg.diagnose(saved(zeta=zeta)))
    assert (found["theorem2"], found["tail"]) == ("refuted", "refuted")


@pytest.mark.parametrize(("period", "wide"), [(30, 1.3), (7, 2)])
def test_the_constants_are_those_of_the_widest_season(saved, rng, period, wide):
    sigma = np.where(np.arange(420) % period == 3, wide, 1)
    report = mg.diagnose(saved(zeta=rng.normal(0, sigma, (2000, 420))))

    def payoff(z):
        return 2 * np.exp(report.mu * z**report.alpha + stats.norm.logpdf(z, 0, wide))

    assert report.gamma_low < integrate.quad(payoff, 0, np.inf)[0] < report.gamma_high

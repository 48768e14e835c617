"""Rates of well-known intervals and tests, against values that were computed independently."""

import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import martingauge as mg

COINS = {"data": "Bernoulli(p)", "target": "p", "takes": "counts"}
ON_THE_UNIT = {
    "data": "iid(Any(0 <= X <= 1, E(X) == m))",
    "target": "m",
    "params": {"n": 30, "m": "(0, 1)"},
}


def binomial(method, alpha=0.05):
    return lambda k, n: proportion_confint(k, n, alpha, method)


def exact(claim, status, value):
    verdict = mg.check(claim)
    assert (verdict.status, verdict.method) == (status, "exact")
    assert verdict.left == pytest.approx(value, abs=1e-6)
    return verdict


def drawn(claim, status, value, most_error):
    verdict = mg.check(claim)
    assert (verdict.status, verdict.method) == (status, "monte-carlo")
    assert abs(verdict.left - value) <= verdict.headline_case.left_error <= most_error
    return verdict


@pytest.mark.parametrize("p", ["(0, 1)", "[0, 1]"])
@pytest.mark.parametrize(
    ("method", "alpha", "n", "status", "least"),
    [
        ("wilson", 0.05, 40, "refuted", 0.837389),
        ("beta", 0.05, 40, "supported", 0.950291),
        ("beta", 0.055, 100, "refuted", 0.945157),
    ],
)
def test_the_least_coverage_over_p(method, alpha, n, status, least, p):
    interval = binomial(method, alpha)
    verdict = exact(mg.Coverage(interval, **COINS, params={"n": n, "p": p}), status, least)
    assert verdict.tightness == pytest.approx((1 - least) / 0.05, abs=2e-5)
    p, k = verdict.headline_case.parameters["p"], np.arange(n + 1)
    low, high = interval(k, n)
    assert stats.binom.pmf(k, n, p) @ ((low <= p) & (p <= high)) == pytest.approx(verdict.left)
    if witness := verdict.witness:
        assert witness.returned == interval(*witness.sample)
        assert not witness.returned[0] <= p <= witness.returned[1]


def test_clopper_and_pearson_at_every_look():
    params = {"n": 100, "p": "1/2"}
    claim = mg.Coverage(binomial("beta"), **COINS, looks="every", vectorized=True, params=params)
    (plot,) = (x for x in exact(claim, "refuted", 1 - 0.227315).exhibits if x.kind == "plot")
    assert plot.series[0].x == tuple(range(1, 101))
    assert plot.series[0].y[4:6] == pytest.approx((1, 1 - 2 / 64))


@pytest.mark.slow
def test_fisher_after_every_pair():
    claim = mg.Significance(
        lambda k1, n1, k2, n2: stats.fisher_exact([[k1, n1 - k1], [k2, n2 - k2]]),
        data=["Bernoulli(1/2)"] * 2,
        takes="counts",
        looks="every",
        params={"n": 40},
    )
    exact(claim, "refuted", 0.130574)


def betting(peeks):
    def test(x):
        heads = (x.cumsum(axis=-1) - (0 if peeks else x) + 1) / (np.arange(x.shape[-1]) + peeks + 2)
        return (2 * np.where(x, heads, 1 - heads)).prod(axis=-1) >= 20

    return test


@pytest.mark.parametrize("symmetric", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("peeks", "status", "rate"), [(0, "supported", 0.015289), (1, "refuted", 0.088631)]
)
def test_betting_on_coins(peeks, status, rate, symmetric):
    options = {"looks": "every", "symmetric": symmetric, "vectorized": not symmetric}
    claim = mg.Significance(betting(peeks), data="Bernoulli(1/2)", params={"n": 20}, **options)
    exact(claim, status, rate)


@pytest.mark.parametrize(("looks", "rate"), [(5, 0.141690), (20, 0.247911)])
def test_the_z_test_with_several_looks(looks, rate):
    claim = mg.Significance(
        lambda x: 2 * stats.norm.sf(abs(x.sum(axis=1)) / math.sqrt(x.shape[1])),
        data="Normal(0, 1)",
        looks=range(2, 2 * looks + 1, 2),
        vectorized=True,
    )
    drawn(claim, "refuted", rate, 0.005)


@pytest.mark.parametrize(
    ("data", "mean", "status", "rate"),
    [
        ("Normal(0, 1)", 0, "supported", 0.05),
        ("Exponential(1)", 1, "refuted", 0.0995),
        (stats.expon(), 1, "refuted", 0.0995),
    ],
)
def test_the_t_test(data, mean, status, rate):
    claim = mg.Significance(
        lambda x: stats.ttest_1samp(x, mean, axis=1), data=data, vectorized=True, params={"n": 10}
    )
    drawn(claim, status, rate, 0.003)


@pytest.mark.slow
def test_pymc_distributions_and_a_function_that_takes_one_sample():
    import pymc as pm

    claim = mg.Significance(
        lambda x: stats.ttest_1samp(x, 1), data=pm.Exponential.dist(1), params={"n": 10}
    )
    drawn(claim, "refuted", 0.0995, 0.012)


def hoeffding(x):
    reach = math.sqrt(math.log(2 / 0.05) / (2 * x.shape[-1]))
    return x.mean(axis=-1) - reach, x.mean(axis=-1) + reach


def plug_in(x):
    reach = 3 * x.std(ddof=1, axis=-1) / math.sqrt(x.shape[-1])
    return x.mean(axis=-1) - reach, x.mean(axis=-1) + reach


@pytest.mark.parametrize("symmetric", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("interval", "status"), [(hoeffding, "supported"), (plug_in, "refuted")])
def test_every_law_on_the_unit_interval(interval, status, symmetric):
    verdict = mg.check(mg.Coverage(interval, **ON_THE_UNIT, symmetric=symmetric, vectorized=True))
    assert (verdict.status, verdict.method) == (status, "exact" if symmetric else "monte-carlo")


def test_a_violation_that_needs_atoms_inside_a_class():
    """One value of 10 in a hundred breaks the three-sigma rule, and no symmetric law does."""
    data = "iid(Any(E(X) == 0, Var(X) <= 1))"
    claim = mg.Significance(
        lambda x: x.sum() > 3 * math.sqrt(10), data=data, symmetric=True, params={"n": 10}
    )
    witness = mg.check(claim).witness
    assert 0.08 < witness.left <= 1 / 10  # Cantelli's bound
    again = mg.Significance(claim.test, data=witness.law, params={"n": 10})
    assert mg.check(again).left == pytest.approx(witness.left)


@pytest.mark.parametrize(
    ("alpha", "means", "status"), [(0.05, "(0, 30]", "supported"), (0.055, "(0, oo)", "refuted")]
)
def test_garwoods_interval_for_a_poisson_mean(alpha, means, status):
    def garwood(x):
        low = stats.gamma.ppf(alpha / 2, x[:, 0])
        return np.nan_to_num(low), stats.gamma.isf(alpha / 2, x[:, 0] + 1)

    params = {"n": 1, "mu": means}
    verdict = mg.check(
        mg.Coverage(garwood, data="Poisson(mu)", target="mu", vectorized=True, params=params)
    )
    mu, k = verdict.headline_case.parameters["mu"], np.arange(3000)
    low, high = garwood(k[:, None])
    assert (verdict.status, verdict.method) == (status, "exact")
    assert stats.poisson.pmf(k, mu) @ ((low <= mu) & (mu <= high)) == pytest.approx(verdict.left)


def test_a_binomial_law_as_one_value():
    claim = mg.Coverage(
        lambda x: proportion_confint(x[0], 40, method="beta"),
        data="Binomial(40, p)",
        target="p",
        params={"n": 1, "p": "[0, 1]"},
    )
    exact(claim, "supported", 0.950291)


def test_laws_that_floats_cannot_hold_do_not_hide_a_violation():
    params = {"n": 10, "a": "(0, oo)"}
    claim = mg.Coverage(plug_in, data="Gamma(a, 1)", target="a", vectorized=True, params=params)
    assert mg.check(claim, effort="quick").status == "refuted"


def test_a_one_sided_null_has_its_worst_case_on_its_edge():
    def fisher(k1, n1, k2, n2):
        return stats.hypergeom.sf(k1 - 1, n1 + n2, k1 + k2, n1)

    k, p = np.arange(13), np.linspace(0, 1, 4001)
    masses = stats.binom.pmf(k, 12, p[:, None])
    size = ((masses @ (fisher(k[:, None], 12, k, 12) <= 0.05)) * masses).sum(axis=1).max()
    claim = mg.Significance(
        fisher,
        data=["Bernoulli(p)", "Bernoulli(q)"],
        takes="counts",
        vectorized=True,
        where="p <= q",
        params={"n": 12, "p": "[0, 1]", "q": "[0, 1]"},
    )
    exact(claim, "supported", size)


@pytest.mark.parametrize(("level", "status"), [(0.05, "supported"), (0.0525, "refuted")])
def test_a_pivot_over_unbounded_ranges(level, status):
    def interval(x):
        reach = stats.t.isf(level / 2, 4) * x.std(axis=1, ddof=1) / math.sqrt(5)
        return x.mean(axis=1) - reach, x.mean(axis=1) + reach

    params = {"n": 5, "mu": "(-oo, oo)", "s": "(0, oo)"}
    claim = mg.Coverage(interval, data="Normal(mu, s)", target="mu", vectorized=True, params=params)
    drawn(claim, status, 1 - level, 0.003)


def test_a_fault_at_one_sample_size_of_a_range_is_found():
    def interval(k, n):
        return proportion_confint(k, n, np.where(n == 11, 0.2, 0.05), "beta")

    claim = mg.Coverage(interval, **COINS, vectorized=True, params={"n": "1..15", "p": "(0, 1)"})
    assert mg.check(claim).witness.parameters["n"] == 11


@pytest.mark.parametrize(
    ("data", "target", "low"),
    [
        ("Bernoulli(p)", "abs(p - 0.3)", 1e-3),
        ("Bernoulli(p)", "(p - 0.3)^2", 1e-10),
        ("Bernoulli(abs(p - 0.3))", "abs(p - 0.3)", 1e-5),
    ],
)
def test_a_target_that_turns_back_between_the_points_of_the_search(data, target, low):
    params = {"n": 40, "p": "(0, 1)"}
    claim = mg.Coverage(
        lambda k, n: (low, 1), data=data, target=target, takes="counts", params=params
    )
    exact(claim, "refuted", 0)


@pytest.mark.parametrize(("reach", "confidence"), [(2.01, 0.8), (4.4, 0.95)])
def test_chebyshevs_own_law_is_found(reach, confidence):
    claim = mg.Coverage(
        lambda x: (x[0] - reach, x[0] + reach),
        data="iid(Any(E(X) == 0, Var(X) <= 1))",
        target=0,
        confidence=confidence,
        params={"n": 1},
    )
    verdict = mg.check(claim)
    assert verdict.status == "refuted"
    assert 1 - verdict.left == pytest.approx(1 / reach**2, rel=0.005)


@pytest.mark.parametrize(("n", "alpha"), [(700, 0.05), (10_000, 0.05001)])
def test_the_infimum_of_a_large_sample_is_that_over_all_end_points(n, alpha):
    def interval(k, n):
        return proportion_confint(k, n, alpha, "beta")

    low, high = interval(np.arange(n + 1), n)
    p = np.concatenate([low[1:] - 1e-13, high[:-1] + 1e-13])
    held = stats.binom.cdf(low.searchsorted(p) - 1, n, p) - stats.binom.cdf(
        high.searchsorted(p) - 1, n, p
    )
    claim = mg.Coverage(interval, **COINS, vectorized=True, params={"n": n, "p": "(0, 1)"})
    verdict = mg.check(claim)
    assert verdict.left == pytest.approx(held.min(), abs=1e-8)
    assert verdict.status == ("refuted" if held.min() < 0.95 else "supported")

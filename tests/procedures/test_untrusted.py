"""Functions that misbehave, budgets that run out, and bad input."""

import collections
import itertools
import math
import random
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import martingauge as mg

COINS = {"data": "Bernoulli(p)", "target": "p", "takes": "counts", "params": {"n": 8, "p": 0.3}}
FAIR = {"data": "Bernoulli(1/2)", "params": {"n": 40}}


def quickly(claim):
    return mg.check(claim, effort="quick")


@pytest.mark.parametrize(
    ("test", "status"),
    [
        (lambda x: x[0] > x[-1], "refuted"),
        (lambda x: x[0] < x[-1] and x[:9].sum() < 1, "supported"),
    ],
)
def test_sorted_samples_do_not_stand_for_the_others(test, status):
    verdict = quickly(mg.Significance(test, **FAIR))
    assert (verdict.status, verdict.method) == (status, "monte-carlo")


def test_a_function_of_the_counts_gets_draws_unless_it_is_said_to_be_one():
    def test(x):
        return x.sum() >= 25

    rate = stats.binom.sf(24, 40, 0.5)
    unsaid, said = (quickly(mg.Significance(test, **FAIR, symmetric=x)) for x in (False, True))
    assert unsaid.method == "monte-carlo" and abs(unsaid.left - rate) < unsaid.witness.left_error
    assert said.method == "exact" and said.left == pytest.approx(rate)


def test_a_false_word_on_symmetry_is_noticed():
    with pytest.raises(mg.InputError, match=r"symmetric: .* order"):
        mg.check(mg.Significance(lambda x: x[0] == 1, **FAIR, symmetric=True))


def with_its_own(rate):
    rng = np.random.default_rng(0)
    return lambda k, n: bool(rng.random() < rate)


def with_a_counter():
    calls = itertools.count()
    return lambda k, n: next(calls) % 500 == 499


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda: with_its_own(0.2), "refuted"),
        (lambda: with_its_own(1e-9), "supported"),
        (lambda: lambda k, n: random.random() < 1e-9, "supported"),
        (lambda: lambda k, n: k == 4 and np.random.rand() < 0.5, "refuted"),  # noqa: NPY002
        (lambda: lambda k, n: random.SystemRandom().random() < 0.003, "supported"),
        (with_a_counter, "supported"),
    ],
)
def test_a_random_function_is_never_exact(make, status):
    state = random.getstate()
    claim = mg.Significance(make(), data="Bernoulli(1/2)", takes="counts", params={"n": 8})
    verdict = quickly(claim)
    assert (verdict.status, verdict.method) == (status, "monte-carlo")
    assert "random" in verdict.headline and random.getstate() == state


@pytest.mark.slow
def test_a_seed_that_is_not_used_is_no_randomness():
    def test(k1, n1, k2, n2):
        return stats.barnard_exact([[k1, k2], [n1 - k1, n2 - k2]], n=4)

    claim = mg.Significance(test, data=["Bernoulli(1/2)"] * 2, takes="counts", params={"n": 3})
    verdict = mg.check(claim)
    assert verdict.method == "exact" and verdict.left == pytest.approx(2 / 64)


@pytest.mark.parametrize("data", ["Bernoulli(1/2)", "Normal(0.5, 1)"])
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_changed_argument_spoils_nothing(data, vectorized):
    def careful(x):
        return (x > 0.5).all(axis=-1)

    def careless(x):
        result = careful(x)
        x[...] = 7
        return result

    options = {"data": data, "looks": [2, 3], "vectorized": vectorized}
    first, second = (quickly(mg.Significance(x, **options)) for x in (careful, careless))
    assert first.witness == second.witness and 7 not in second.witness.sample


@pytest.mark.parametrize(
    ("odd", "name", "returned"),
    [((math.nan, 1), "NaN", ("nan", 1)), ((1.0, 0.0), "reversed ends", (1, 0))],
)
def test_nan_and_reversed_ends_are_failures(odd, name, returned):
    verdict = mg.check(mg.Coverage(lambda k, n: (0, 1) if k else odd, **COINS))
    assert verdict.left == pytest.approx(1 - 0.7**8) and name in verdict.headline
    assert (verdict.witness.sample, verdict.witness.returned) == ([0, 8], returned)


def test_a_p_value_of_nan_is_a_failure():
    verdict = mg.check(mg.Significance(lambda x: math.nan, data="Rademacher", looks=[2]))
    assert verdict.status == "refuted" and "NaN" in verdict.headline


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        list,
        np.array,
        lambda x: np.array([x]),
        lambda x: SimpleNamespace(low=x[0], high=x[1]),
    ],
)
def test_the_forms_of_an_interval(form):
    verdict = mg.check(mg.Coverage(lambda k, n: form((k / n - 0.2, 1)), **COINS))
    assert verdict.left == pytest.approx(stats.binom.cdf(4, 8, 0.3))


@pytest.mark.parametrize(
    "form",
    [
        float,
        np.atleast_1d,
        lambda p: p <= 0.05,
        lambda p: (9, p),
        lambda p: SimpleNamespace(pvalue=p),
    ],
)
def test_the_forms_of_a_p_value(form):
    claim = mg.Significance(
        lambda x: form(0.05 if x.all() else 1.0), data="Bernoulli(0.2)", looks=[2]
    )
    assert mg.check(claim).left == pytest.approx(0.04)


@pytest.mark.parametrize(
    ("test", "vectorized", "message"),
    [
        (
            lambda x: 1.5 if x.all() else 0.5,
            False,
            "[1, 1], the function returned 1.5, which is a p",
        ),
        (lambda x: 1 / int(x.sum()) / 2, False, "[0, 0], the function raised ZeroDivisionError"),
        (lambda x: x / 2, False, "is not one p-value or bool"),
        (lambda x: None, False, "is not made of real numbers"),
        (lambda x: "0.5", False, "is not made of real numbers"),
        (lambda x: int(x.all()), False, "return a float or a bool"),
        (lambda x: x.mean(), True, "is not one p-value or bool for each sample"),
        (lambda x: 1.0 * x.sum(axis=1), True, "on 3 samples at once, of which the first is"),
        (lambda x: np.linspace(0.1, 1, len(x)), True, "depends on the others"),
    ],
)
def test_a_bad_result_names_its_sample(test, vectorized, message):
    claim = mg.Significance(test, data="Bernoulli(1/2)", looks=[2], vectorized=vectorized)
    with pytest.raises(mg.InputError, match=re.escape(message)):
        mg.check(claim)


def test_spent_calls_are_named_with_their_mend(capsys):
    calls = []

    def test(x):
        calls.append(1)
        return x[0] > 3.719016  # a rate of 1e-4

    claim = mg.Significance(test, data="Normal(0, 1)", alpha=1e-4, params={"n": 1})
    verdict = mg.check(claim, effort="quick", progress=True)
    assert verdict.status == "inconclusive" and len(calls) <= 250_001
    assert "250,000 calls" in verdict.headline and "vectorized=True" in verdict.headline
    assert "/250000] claim: calls" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": "Any(0 <= X <= 1)", "params": {"n": 2}}, "iid("),
        ({"data": "Bernoulli(1/2)", "params": {"n": "900..oo"}}, "end of its range"),
        ({"data": "Gamma(a, 1)", "params": {"n": 2, "a": [1e-9, 1]}}, "at a = 1e-09"),
    ],
)
def test_what_was_not_searched_is_not_supported(options, cause):
    claim = mg.Significance(lambda x: x.min(axis=1) < 0, symmetric=True, vectorized=True, **options)
    verdict = quickly(claim)
    assert verdict.status == "inconclusive" and cause in verdict.headline


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": 3}, "interval: must be a function"),
        ({"confidence": 95}, "confidence: must be a number between 0 and 1"),
        ({"takes": "count"}, "takes: must be"),
        ({"vectorized": "yes"}, "vectorized: must be True or False"),
        ({"looks": "all"}, "looks: must be"),
        ({"looks": [0, 4]}, "looks: must be"),
        ({"looks": itertools.count(10**6)}, "looks: must be"),
        ({"looks": [4, 9]}, "looks: each must be at most n"),
        ({"target": "q"}, "unknown name 'q'"),
        ({"target": "log(p - 1)"}, "target: it is undefined"),
        ({"data": "Bernouli(p)"}, "Bernoulli"),
        ({"data": "Bernoulli(4*p)"}, "Bernoulli needs 0 <= p <= 1"),
        ({"data": "Bernoulli(p, shape=2)"}, "Give no shape"),
        ({"data": "Normal(p, 1)"}, '"counts" is for data of 0 or 1'),
        ({"data": "iid(Any(0 <= X <= 1, E(X) == 2))"}, "no law meets"),
        ({"data": np.zeros(3)}, "data: must be a law"),
        ({"data": stats.gamma}, "data: must be a law"),
        ({"data": []}, "1 to 20 arms"),
        ({"params": {"n": 2, "p": 0.5, "X": 1}}, "X names a value"),
        ({"params": {"p": 0.5}}, "for.n"),
        ({"params": {"n": 0, "p": 0.5}}, "for.n"),
        ({"params": {"n": 10**9, "p": 0.5}}, "at most 1,000,000 values"),
        ({"params": {"n": [*range(1, 200)], "p": [k / 20 for k in range(20)]}}, "combinations"),
        ({"params": {"n": 5, "p": "(1, 0)"}}, "for.p"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(mg.InputError, match=re.escape(message)):
        mg.check(mg.Coverage(**{"interval": lambda k, n: (0, 1), **COINS, **options}))


def test_what_only_a_claim_has_is_refused():
    claim = mg.Coverage(lambda k, n: (0, 1), **COINS)
    with pytest.raises(mg.InputError, match="no proof"):
        mg.check(claim, search=False)
    with pytest.raises(mg.InputError, match="sharpest takes a Claim"):
        mg.sharpest(claim, "p")


def test_a_p_value_is_read_by_its_name_and_not_by_its_place():
    named = collections.namedtuple("Result", "p_value effect")
    claim = mg.Significance(
        lambda k, n: named(0.01 if k > 24 else 1.0, k / n), **FAIR, takes="counts"
    )
    assert mg.check(claim).left == pytest.approx(stats.binom.sf(24, 40, 0.5))
    with pytest.raises(mg.InputError, match="no field named pvalue"):
        mg.check(replace(claim, test=lambda k, n: stats.binomtest(k, n).proportion_ci()))


@pytest.mark.parametrize("data", ["Bernoulli(1/2)", "Normal(1/2, 1)"])
def test_a_spread_that_is_pooled_over_the_batch_is_refused(data):
    def pooled(x):
        return x.mean(axis=1) - x.std(), x.mean(axis=1) + x.std()

    with pytest.raises(mg.InputError, match="depends on the others"):
        quickly(mg.Coverage(pooled, data=data, target=0.5, params={"n": 10}, vectorized=True))


def test_a_running_minimum_sees_one_sample_at_a_time():
    least = [1.0]

    def streaming(k, n):
        mixture = 2**n / ((n + 1) * math.comb(n, k))
        least[0] = min(1 / mixture, least[0] if n > 1 else 1.0)
        return least[0]

    verdict = mg.check(
        mg.Significance(
            streaming, data="Bernoulli(1/2)", takes="counts", looks="every", params={"n": 20}
        )
    )
    assert (verdict.status, verdict.method) == ("supported", "monte-carlo")
    assert abs(verdict.left - 0.015289) < verdict.headline_case.left_error < 0.01


def test_a_pair_of_numbers_is_neither_a_range_nor_a_list():
    with pytest.raises(mg.InputError, match=re.escape('in quotes, "(0, 1)"')):
        mg.Coverage(lambda k, n: (0, 1), **{**COINS, "params": {"n": 8, "p": (0, 1)}})


@pytest.mark.parametrize(
    ("interval", "takes", "hint"),
    [
        (stats.binomtest, "counts", "call its proportion_ci()"),
        (stats.binomtest, "sample", 'say takes="counts"'),
    ],
)
def test_a_slip_gets_its_mend(interval, takes, hint):
    with pytest.raises(mg.InputError, match=re.escape(hint)):
        quickly(mg.Coverage(interval, **{**COINS, "takes": takes}))


def test_a_pymc_law_with_a_random_parameter_is_refused_and_a_mixture_is_not():
    import pymc as pm

    options = {"params": {"n": 1}, "vectorized": True}
    with pytest.raises(mg.InputError, match="a parameter is random"):
        mg.Significance(lambda x: x[:, 0] > 2, data=pm.Normal.dist(pm.Normal.dist()), **options)
    mixture = pm.NormalMixture.dist([0.8, 0.2], mu=[0, 2], sigma=1)
    verdict = quickly(mg.Significance(lambda x: x[:, 0] > 2, data=mixture, **options))
    assert abs(verdict.left - 0.8 * stats.norm.sf(2) - 0.1) < verdict.witness.left_error

"""The test that `assert_holds` prints, the page, and the saved results."""

import json
import math
import re
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import martingauge as mg
from martingauge.testing import assert_holds, strategies

COINS = {"data": "Bernoulli(p)", "target": "p", "params": {"n": 10, "p": "(0, 1)"}}
WEIGHTS = np.array([1.0, 2.0, 3.0])


def error_of(x: np.ndarray, factor=math.pi / 2) -> float:
    return factor * x.std() / math.sqrt(len(x))


def around_the_mean(width):
    return lambda x, *, by=width: (x.mean() - by * error_of(x), x.mean() + width * error_of(x))


class Wald:
    def __init__(self, alpha):
        self.z = stats.norm.isf(alpha / 2)

    def interval(self, k, n):
        reach = self.z * math.sqrt(k * (n - k) / n**3)
        return k / n - reach, k / n + reach


PAIR = lambda x: x[0] > 9, lambda x: bool(x @ WEIGHTS[: len(x)] > 1)  # two on one line
CLAIMS = {
    "imported": lambda: mg.Coverage(proportion_confint, **COINS, takes="counts"),
    "method": lambda: mg.Coverage(Wald(0.05).interval, **COINS, takes="counts"),
    "partial": lambda: mg.Coverage(
        partial(proportion_confint, method="wilson"), **COINS, takes="counts"
    ),
    "closure and class": lambda: mg.Coverage(
        around_the_mean(2),
        data="iid(Any(0 <= X <= 1, E(X) == μ))",
        target="mean",
        let={"mean": "μ"},
        symmetric=True,
        params={"n": 6, "μ": "[1/3, 2/3]"},
    ),
    "looks": lambda: mg.Significance(PAIR[1], data=stats.poisson(0.5), alpha=0.1, looks=[1, 2]),
    "arms": lambda: mg.Significance(
        lambda x, y: stats.ttest_ind(x, y, axis=1),
        data=[stats.Normal(sigma=2), "Normal(3, 1)"],
        vectorized=True,
        title='"""\nraise SystemExit',
        params={"n": 3},
    ),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_the_printed_test_runs_on_its_own_and_fails_alike(name):
    with pytest.raises(AssertionError) as first:
        assert_holds(CLAIMS[name](), effort="quick")
    pasted, namespace = str(first.value).partition("As a test:\n")[2], {}
    exec(pasted, namespace)
    with pytest.raises(AssertionError) as second:
        namespace["test_the_worst_case"]()
    rates = [re.search(r"(coverage|rate) is ([\d.e-]+)", str(x.value))[2] for x in (first, second)]
    assert float(rates[0]) == pytest.approx(float(rates[1]), abs=0.01 * (name == "arms"))


def test_the_printed_test_passes_once_the_function_is_mended(monkeypatch):
    with pytest.raises(AssertionError) as failure:
        assert_holds(CLAIMS["imported"]())
    mended = partial(proportion_confint, method="beta")
    monkeypatch.setattr("statsmodels.stats.proportion.proportion_confint", mended)
    exec(str(failure.value).partition("As a test:\n")[2] + "\ntest_the_worst_case()", {})


def test_a_function_with_no_source_leaves_a_marked_gap():
    with pytest.raises(AssertionError, match="# the_test could not be written out"):
        assert_holds(mg.Significance(eval("lambda x: True"), data="Rademacher", looks=[1]))


def test_a_report_beside_other_claims(tmp_path):
    def interval(k, n):
        import warnings

        warnings.warn("<script>alert(1)</script>", stacklevel=1)
        return (-math.inf, k / n + 0.1)

    claims = [
        mg.Coverage(interval, **COINS, takes="counts", title="<img src=x>"),
        mg.Claim("1 + 1 <= 2"),
    ]
    report = mg.check_all(claims, out=tmp_path, second_process=True, workers=2)
    page = (tmp_path / "index.html").read_text("utf-8")
    assert "Failing sample" in page and "The coverage against p" in page
    assert "<script>alert" not in page and "<img src=x" not in page
    assert "returned: [-inf, " in str(report)
    assert mg.load_report(tmp_path).results[0].witness == report.results[0].witness
    witness = json.loads(report.to_json())["results"][0]["witness"]
    assert witness["sample"][1] == 10 and witness["returned"][0] == "-inf"


@settings(max_examples=5)
@given(strategies.parameters(CLAIMS["imported"]()))
def test_hypothesis_draws_the_parameters(values):
    verdict = mg.check(CLAIMS["imported"]().with_params(**values))
    assert verdict.headline_case.parameters["n"] == 10 and len(verdict.cases) == 1


def test_a_seed_fixes_the_verdict():
    claim = mg.Significance(
        lambda x: x[:, 0] > np.random.rand(len(x)),  # noqa: NPY002
        data="Normal(0, 1)",
        vectorized=True,
        looks=[1],
    )
    first, second, other = (
        mg.check(claim, effort="quick", rng=seed, workers=k) for seed, k in ((1, 1), (1, 2), (2, 1))
    )
    assert first == second and first.left != other.left

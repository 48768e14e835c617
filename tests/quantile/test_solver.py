import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog

from martingauge.estimators.quantile import quantile_regression
from martingauge.estimators.quantile.solver import check_loss, descend, workspace
from martingauge.theory.errors import InputError


def highs_minimum(x, y, w, tau):
    """The optimum of the dual programme, which equals the least check loss."""
    bounds = np.column_stack([(tau - 1) * w, tau * w])
    result = linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds, method="highs-ds")
    assert result.success
    return -result.fun


@st.composite
def problems(draw):
    n, p = draw(st.integers(1, 60)), draw(st.integers(1, 5))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))

    def numbers(shape, low):
        kind = draw(st.sampled_from(["ties", "sparse", "continuous"]))
        if kind == "continuous":
            return rng.uniform(low, 3, shape)
        if kind == "ties":
            return rng.integers(low, 3, shape).astype(float)
        return draw(arrays(int, shape, elements=st.integers(low, 3))).astype(float)

    x = numbers((n, p), -2)
    if draw(st.booleans()):
        x[:, -1] = 0.3 * x[:, 0] + 0.7 * x[:, (p - 1) // 2]
    tau = draw(st.sampled_from([0.01, 0.1, 0.25, 0.5, 0.9]))
    return x, numbers(n, -2), numbers(n, 0), tau


@settings(max_examples=300)
@given(problems(), st.lists(st.integers(-12, 12), min_size=6, max_size=6), st.booleans())
def test_the_objective_matches_highs_in_any_units_and_from_any_start(problem, powers, warm):
    x, y, w, tau = problem
    columns, unit = 10.0 ** np.array(powers[: x.shape[1]]), 10.0 ** powers[-1]
    start = 50 * unit / columns if warm else None
    coef = quantile_regression(x * columns, y * unit, tau, w, start) * columns / unit
    ours = w @ check_loss(y - x @ coef, tau)
    assert ours == pytest.approx(highs_minimum(x, y, w, tau), rel=1e-9, abs=1e-11)


def test_a_large_problem_made_of_ties_matches_highs():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(3000), rng.integers(0, 2, (3000, 3))])
    y = rng.integers(0, 3, 3000) + x[:, 1]
    ours = check_loss(y - x @ quantile_regression(x, y, 0.3), 0.3).sum()
    assert ours == pytest.approx(highs_minimum(x, y, np.ones(3000), 0.3), rel=1e-9)


def test_an_intercept_alone_is_the_sample_quantile():
    y = np.random.default_rng(1).standard_cauchy(101)
    coef = quantile_regression(np.ones((101, 1)), y, 0.2)
    assert coef == pytest.approx([np.quantile(y, 0.2, method="inverted_cdf")])


def test_signed_weights_end_at_a_local_minimum_or_report_that_there_is_none():
    rng = np.random.default_rng(2)
    x, y = np.column_stack([np.ones(40), rng.normal(size=40)]), rng.normal(size=40)
    w, coef = rng.uniform(-0.3, 1, 40), np.zeros(2)
    assert descend(x, y, w, 0.3, coef, 0.0, workspace(40, 2))
    nearby = coef + 1e-6 * rng.normal(size=(200, 2))
    assert (check_loss(y - nearby @ x.T, 0.3) @ w > check_loss(y - x @ coef, 0.3) @ w).all()
    assert not descend(x, y, -abs(w), 0.3, coef, 0.0, workspace(40, 2))


@pytest.mark.parametrize(
    "change",
    [{"tau": 1}, {"weights": [1, -1]}, {"y": [1, np.nan]}, {"y": [1]}, {"start": [0, 0]}],
)
def test_bad_input_is_refused(change):
    with pytest.raises(InputError):
        quantile_regression(**{"x": [[1], [2]], "y": [1, 2], "tau": 0.5} | change)

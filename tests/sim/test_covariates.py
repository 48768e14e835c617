import numpy as np
import pytest
from scipy import linalg, stats

from martingauge.sim import covariates
from martingauge.theory.errors import InputError

TWO_STATES = [[0.9, 0.1], [0.3, 0.7]]
DESIGNS = [
    covariates.independent(1.0),
    covariates.gaussian_ar1(0.9),
    covariates.markov_chain([0, 0.5], TWO_STATES, 0.25),
    covariates.markov_chain([0, 0.5], TWO_STATES),
    covariates.renewal(0.5),
    covariates.renewal(0.8, 1.0),
]


def paths(process, size, n, names=("X",)):
    return process.paths(np.random.default_rng(0), size, n, names)


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_a_design_has_its_marginal_from_the_first_step_on(design):
    distances, h = abs(paths(design.process, 40_000, 20)["X"]), np.linspace(0.01, 3, 50)
    for time in (0, 19):
        shares = (distances[:, time, None] <= h).mean(axis=0)
        np.testing.assert_allclose(shares, design.mass(h), atol=0.012)


def test_the_autoregression_has_its_beta_and_its_correlation():
    design = covariates.gaussian_ar1(0.5)
    published = [0.184608463333, 0.0828325241768, 0.00995582088933, 0.000310849890054]
    np.testing.assert_allclose(design.beta(np.array([1, 2, 5, 10])), published, rtol=1e-10)
    assert design.beta(26) / design.beta(27) == pytest.approx(2, rel=1e-9)
    X = paths(design.process, 40_000, 3)["X"]
    assert np.corrcoef(X[:, 0], X[:, 2])[0, 1] == pytest.approx(0.25, abs=0.02)


def test_the_chain_has_its_beta_and_its_transitions():
    design, lags = covariates.markov_chain([0, 1], TWO_STATES), np.array([1, 2, 10, 200])
    np.testing.assert_allclose(design.beta(lags[:3]), 0.375 * 0.6 ** lags[:3], rtol=1e-10)
    assert design.beta(200) < 1e-30
    X = paths(design.process, 1, 100_000)["X"][0]
    assert [X[1:][X[:-1] == state].mean() for state in (0, 1)] == pytest.approx(
        [0.1, 0.7], abs=0.013
    )


@pytest.mark.parametrize("first", [0, 50])
def test_the_renewal_design_stays_put_as_often_as_it_should(first):
    lags = np.array([1, 10, 30])
    exact = 2 / ((lags + 1) * (lags + 2))
    np.testing.assert_allclose(covariates.staying_chance(0.5, lags), exact, rtol=1e-12)
    np.testing.assert_allclose(covariates.renewal(0.5).beta(lags), 2 * exact, rtol=1e-12)
    X = paths(covariates.renewal(0.5).process, 40_000, 81)["X"]
    for lag, chance in zip(lags, exact, strict=True):
        stayed = np.count_nonzero(X[:, first] == X[:, first + lag])
        assert stats.binomtest(stayed, len(X), chance).pvalue > 1e-5


def test_a_vector_autoregression_reaches_the_lyapunov_covariance():
    matrix = np.array([[0.5, 0.4], [-0.2, 0.3]])
    end = covariates.vector_ar(matrix).draw(np.random.default_rng(0), 40_000, 30, ["X1", "X2"])
    expected = linalg.solve_discrete_lyapunov(matrix, np.eye(2))
    np.testing.assert_allclose(np.cov(end["X1"], end["X2"]), expected, atol=0.05)


def test_a_nonlinear_autoregression_follows_its_formulas():
    process = covariates.autoregression("sin(X)", "1 + abs(X)/4")
    drawn = paths(process, 3, 9, ["before", "innovation", "X"])
    before = drawn["before"]
    np.testing.assert_allclose(
        drawn["X"], np.sin(before) + (1 + abs(before) / 4) * drawn["innovation"]
    )
    np.testing.assert_array_equal(before[:, 1:], drawn["X"][:, :-1])


def test_a_walk_drifts_and_spreads():
    end = paths(covariates.walk(0.1), 20_000, 100)["X"][:, -1]
    assert stats.kstest(end, stats.norm(10, 10).cdf).pvalue > 1e-5


@pytest.mark.parametrize(
    "build",
    [
        lambda: covariates.gaussian_ar1(1.0),
        lambda: covariates.independent(-1.0),
        lambda: covariates.renewal(0.0),
        lambda: covariates.markov_chain([0, 1], np.eye(2)),
        lambda: covariates.markov_chain([0, 1], [[0.5, 0.6], [0.5, 0.5]]),
        lambda: covariates.markov_chain([0, 1], TWO_STATES, 0.6),
        lambda: covariates.vector_ar([[1, 2]]),
    ],
)
def test_an_impossible_design_is_refused(build):
    with pytest.raises(InputError):
        build()

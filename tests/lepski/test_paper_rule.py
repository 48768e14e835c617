"""The paper's setting against a line-by-line transcription of its section 1.3."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from martingauge.estimators.lepski import LepskiRegressor, NoDataWarning


def transcription(X, y, sigma, x, h0, q, b, nu, u0):
    """The chosen bandwidth and its estimate, or None where the estimator is undefined."""

    def ball(h):
        return [k for k in range(len(y)) if math.sqrt(sum((X[k] - x) ** 2)) <= h]

    def L(h):
        return sum(1 / sigma[k] ** 2 for k in ball(h))

    grid = [h0 * q**j for j in range(60) if L(h0 * q**j) > 0]
    f = {h: sum(y[k] / sigma[k] ** 2 for k in ball(h)) / L(h) for h in grid}
    u = {h: math.sqrt((1 + b * math.log(h0 / h)) / L(h)) for h in grid}
    if not grid or L(h0) ** -0.5 > u0:
        return None
    smallest = min(h for h in grid if u[h] <= u0)
    chosen = max(
        h
        for h in grid
        if h >= smallest and all(abs(f[h] - f[g]) <= nu * u[g] for g in grid if smallest <= g <= h)
    )
    return chosen, f[chosen], L(chosen)


@st.composite
def samples(draw):
    """Rows on a lattice, so that they tie with each other, the point and the windows' edges."""
    d, n = draw(st.integers(1, 3)), draw(st.integers(1, 70))
    place = st.lists(st.integers(-8, 8).map(lambda k: k / 8), min_size=d, max_size=d)
    row = st.tuples(place, st.integers(-6, 6), st.sampled_from([0.5, 1.0, 2.0]))
    X, y, sigma = map(np.array, zip(*draw(st.lists(row, min_size=n, max_size=n)), strict=True))
    return X, y.astype(float), sigma, np.array(draw(place))


@settings(max_examples=200)
@given(
    samples(),
    st.fixed_dictionaries(
        {
            "h0": st.sampled_from([0.5, 1.0, 4.0]),
            "q": st.sampled_from([0.25, 0.5, 0.75]),
            "b": st.sampled_from([0.25, 1.0, 3.0]),
            "nu": st.sampled_from([0.3, 1.0, 2.0]),
            "u0": st.sampled_from([0.5, 1.0, 4.0]),
        }
    ),
)
def test_equals_the_transcription(sample, constants):
    X, y, sigma, x = sample
    fit = LepskiRegressor("paper", **constants).fit(X, y, sigma=sigma).estimate([x])
    expected = transcription(X, y, sigma, x, **constants)
    if expected is None:
        assert not fit.has_data[0]
    else:
        assert (fit.bandwidth[0], fit.estimate[0], fit.occupation[0]) == pytest.approx(expected)


def test_a_hole_in_the_admissible_bandwidths_is_passed_over():
    X = np.repeat([0.2, 0.4, 0.9], [4, 4, 8])[:, None]
    y = np.repeat([0.0, 2.0, 0.0], [4, 4, 8])
    model = LepskiRegressor("paper", sigma=1, h0=1, u0=1, nu=1.2).fit(X, y)
    found = model.candidates([[0.0]])
    assert found.admissible[0, :4].tolist() == [True, False, True, False]
    assert found.occupation[0, :4].tolist() == [16, 8, 4, 0]
    assert found.estimates[0, :3] == pytest.approx([0.5, 1.0, 0.0])
    assert found.choice[0] == 0
    assert transcription(X, y, np.ones(16), np.zeros(1), 1, 0.5, 1, 1.2, 1)[0] == 1


def test_the_grid_goes_as_deep_as_the_data():
    X = np.repeat([1e-12, 0.7], 50)[:, None]
    y = np.repeat([1.0, 9.0], 50)
    assert LepskiRegressor("paper", sigma=1, h0=1).fit(X, y).predict([[0.0]]) == [1.0]


def test_is_undefined_with_too_little_occupation_time():
    model = LepskiRegressor("paper", sigma=1, h0=1, u0=0.5).fit([[0.0]] * 3, [1.0, 2.0, 3.0])
    with pytest.warns(NoDataWarning):
        assert np.isnan(model.predict([[0.0]]))

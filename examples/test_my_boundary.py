"""How a library's author can test the bounds that they ship. Run it with pytest."""

import math

import pytest
from hypothesis import given, settings

from martingauge import Claim
from martingauge.testing import assert_holds, strategies


def radius(steps, delta):
    """The function under test: a confidence sequence for a sum of values in [-1, 1]."""
    return math.sqrt((steps + 10) * math.log((1 + steps / 10) / delta**2))


def fixed_sample_radius(steps, delta):
    """Hoeffding's radius, which is right for one look and wrong for many."""
    return math.sqrt(2 * steps * math.log(2 / delta))


def covers_at_all_times(boundary):
    return Claim(
        "P(abs(M) >= boundary(T, delta)) <= delta",
        noise="rademacher",
        stop="any",
        params={"n": 1000, "delta": [0.1, 0.01]},
        functions={"boundary": boundary},
    )


def test_the_radius_is_valid_and_not_wasteful():
    assert_holds(covers_at_all_times(radius), min_tightness=0.3)


def test_a_fixed_sample_radius_is_caught():
    with pytest.raises(AssertionError, match="Witness"):
        assert_holds(covers_at_all_times(fixed_sample_radius))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(strategies.laws(finite=True), strategies.scale_rules(), strategies.stopping_rules())
def test_the_second_moment_is_the_mean_variance(noise, scale, stop):
    assert_holds(Claim("E(M**2) == E(W)", noise=noise, scale=scale, stop=stop, params={"n": 4}))

import numpy as np
import pytest
from scipy import stats

from martingauge.sim.martingale import LOG_WEIGHT, Martingale
from martingauge.sim.tilting import ladder
from martingauge.theory.errors import InputError
from martingauge.theory.laws import law

#: A law, n, a level x, and P(M_n ≥ x) from SciPy.
RARE = [
    ("normal", 50, 60.0, stats.norm.sf(60 / np.sqrt(50))),
    ("rademacher", 40, 40.0, 2.0**-40),
    ("bernoulli(0.1)", 100, 29.5, stats.binom.sf(39, 100, 0.1)),
    ("laplace(2)", 1, 40.0, np.exp(-20) / 2),
    pytest.param("uniform(1)", 10, 7.0, stats.irwinhall(10).sf(8.5), marks=pytest.mark.slow),
    pytest.param("exponential", 20, 50.0, stats.gamma.sf(70, 20), marks=pytest.mark.slow),
    pytest.param("poisson(2)", 10, 39.5, stats.poisson.sf(59, 20), marks=pytest.mark.slow),
]


def assert_mean(values, truth, precision):
    error = values.std() / np.sqrt(len(values))
    assert abs(values.mean() - truth) <= 4.5 * error <= 4.5 * precision * truth


@pytest.mark.parametrize(("name", "n", "x", "truth"), RARE)
def test_a_ladder_reaches_a_rare_event_without_bias(name, n, x, truth):
    noise = law(name)
    martingale = Martingale(noise, tilt=ladder(noise, n, depth=45, first=n))
    end = martingale.draw(np.random.default_rng(0), 100_000, n, ["M", "V", LOG_WEIGHT])
    weight = np.exp(end[LOG_WEIGHT])
    assert weight.max() <= martingale.max_weight <= 4
    assert_mean(weight, 1.0, 0.01)
    assert_mean(weight * (end["M"] >= x), truth, 0.05)


def test_weights_are_right_at_every_time_and_a_ladder_covers_them_all():
    noise = law("normal")
    martingale = Martingale(noise, tilt=ladder(noise, 100, signs=[1]))
    paths = martingale.paths(np.random.default_rng(0), 20_000, 100, ["M", "V", LOG_WEIGHT])
    for time in (1, 7, 30, 100):
        rare = paths["M"][:, time - 1] >= 5 * np.sqrt(time)
        assert_mean(np.exp(paths[LOG_WEIGHT][:, time - 1]) * rare, stats.norm.sf(5), 0.1)


def test_weights_are_right_at_a_stop():
    """Gambler's ruin: a walk reaches 30 before -10 with chance 1/4."""
    martingale = Martingale(law("rademacher"), stop="M >= 30 or M <= -10", tilt=(0, 0.05, 0.3))
    end = martingale.draw(np.random.default_rng(0), 20_000, 10_000, ["M", LOG_WEIGHT])
    assert_mean(np.exp(end[LOG_WEIGHT]) * (end["M"] == 30), 0.25, 0.02)


@pytest.mark.parametrize("name", ["student(3)", "bernoulli(0)"])
def test_a_law_that_cannot_be_tilted_has_a_ladder_of_one_rung(name):
    assert ladder(law(name), 100) == (0.0,)


@pytest.mark.parametrize(
    "name",
    [
        "normal(2)",
        "bernoulli(0.3)",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("uniform(1)", "laplace(1)", "exponential", "erlang(3)", "poisson(2)")
        ),
    ],
)
def test_a_schedule_tilts_each_step_and_its_weights_undo_that(name):
    noise, schedule = law(name), (0.3, 0.0, -0.4, 0.1)
    martingale = Martingale(noise, schedule=schedule, state={"weight": ("0", "weight + zeta")})
    wanted = ["last", "weight", "M", LOG_WEIGHT]
    paths = martingale.paths(np.random.default_rng(0), 200_000, 4, wanted)
    weight = np.exp(paths[LOG_WEIGHT][:, -1])
    assert np.allclose(paths["weight"], paths["M"])
    assert_mean(weight, 1.0, 0.01)
    for theta, draws in zip(schedule, paths["last"].T, strict=True):
        slope = np.diff(noise.log_mgf(theta + np.array([-1e-3, 1e-3])))[0] / 2e-3
        assert_mean(draws + 5, slope + 5, 0.01)
        assert_mean(weight * (draws + 5), 5, 0.01)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("normal", {"schedule": (0.1,)}),
        ("normal", {"schedule": (0.1, 0.2), "tilt": 0.1}),
        ("exponential", {"schedule": (0.1, 2.0)}),
        ("student(3)", {"schedule": (0.0, 0.0)}),
    ],
)
def test_a_schedule_that_cannot_be_followed_is_refused(name, given):
    with pytest.raises(InputError, match="tilt"):
        Martingale(law(name), **given).draw(np.random.default_rng(0), 10, 2, ["M"])

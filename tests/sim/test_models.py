"""The PyMC side: full models, and users' own distributions and steps."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import martingauge.sim.models  # noqa: F401 (it imports PyMC quietly)
from martingauge.sim import covariates, rules
from martingauge.sim.executor import Executor
from martingauge.sim.martingale import Martingale
from martingauge.sim.models.running import translation
from martingauge.sim.process import Simulator
from martingauge.sim.steps import StepModel
from martingauge.theory.errors import InputError
from martingauge.theory.laws import law
from martingauge.theory.process import Distribution

pm = pytest.importorskip("pymc")
pt = pytest.importorskip("pytensor.tensor")
PYTHON = "FAST_COMPILE"


@pytest.fixture(autouse=True)
def no_c_compiler():
    """As on a machine that has none. It also spares these tests PyTensor's compile times."""
    with pt.basic.config.change_flags(cxx="", mode=PYTHON):
        yield


def rng(seed=0):
    return np.random.default_rng(seed)


def compare_with_the_model(name, scale, stop, level, seed, mode):
    """Give the model the loop's own draws, through pm.do. They must then agree."""
    process = rules.martingale(law(name), scale, stop, level).simulation.simulator(8)
    model, names = process.model(8), ["M", "V", "T"]
    (drawn,) = (variable.name for variable in model.free_RVs)
    path = process.paths(rng(seed), 1, 8, [*names, drawn])
    fixed = pm.do(model, {drawn: path[drawn][0].astype(model[drawn].dtype)})
    for name, values in zip(names, pm.draw([fixed[x] for x in names], mode=mode), strict=True):
        np.testing.assert_allclose(values, path[name][0], rtol=1e-13, atol=1e-14)


def generated(laws):
    scales, stops = (st.sampled_from(list(table)) for table in (rules.SCALES, rules.STOPS))
    return given(st.sampled_from(laws), scales, stops, st.floats(0.5, 3), st.integers(0, 99))


@settings(max_examples=2, phases=[Phase.generate])
@generated(["normal", "bernoulli(0.3)"])
def test_the_loop_is_the_pymc_model(name, scale, stop, level, seed):
    compare_with_the_model(name, scale, stop, level, seed, PYTHON)


@pytest.mark.slow
@settings(max_examples=12, phases=[Phase.generate])
@generated(
    ["normal(2)", "rademacher", "uniform", "laplace", "exponential", "poisson", "student(4)"]
)
def test_the_loop_is_the_pymc_model_for_every_law(name, scale, stop, level, seed):
    compare_with_the_model(name, scale, stop, level, seed, PYTHON)


@pytest.mark.slow
def test_the_loop_is_the_pymc_model_compiled_by_numba():
    compare_with_the_model("normal", "GARCH-like", "first passage", 2.0, 1, "NUMBA")


def test_prior_predictive_sampling_data_and_interventions_work():
    model = Martingale(law("rademacher"), scale="bet", params={"bet": 1}).model(4)
    pm.set_data({"bet": 2.0}, model=model)
    options = {"var_names": ["M", "V"], "compile_kwargs": {"mode": PYTHON}, "random_seed": 0}
    prior = pm.sample_prior_predictive(20, model=model, **options).prior
    assert prior["M"].dims == ("chain", "draw", "time")
    assert set(np.diff(prior["M"]).ravel()) == {-2, 2}
    assert (prior["V"].sel(time=4) == 16).all()
    forced = pm.do(model, {"zeta": np.ones(4)})
    assert pm.draw(forced["M"], mode=PYTHON).tolist() == [2, 4, 6, 8]


def test_the_model_has_the_right_log_density():
    logp = covariates.gaussian_ar1(0.6).process.model(3).compile_logp(mode=PYTHON)
    found = logp({"start::X": np.array(0.5), "innovation": np.array([1.0, -2.0, 0.0])})
    assert found == pytest.approx(
        stats.norm.logpdf(0.5, 0, 1.25) + stats.norm.logpdf([1, 2, 0]).sum()
    )


def autoregression():
    def step(v):
        return {"X": pm.Normal("X", v["a"] * v["X"] + pt.as_tensor([0.0, 0.0])[v["k"]]), "k": 1}

    return StepModel({"X": 0.0, "k": 0}, step, lambda v: v["X"] > 100, {"a": 0.5})


def test_a_users_step_is_translated():
    process = autoregression()
    assert set(process.outputs) == {"T", "X", "k"}
    X = process.paths(rng(), 2, 5, ["X"])["X"]
    noise = rng().standard_normal((2, 5))
    np.testing.assert_allclose(X[:, 1:] - 0.5 * X[:, :-1], noise[:, 1:])


def test_a_step_whose_draw_depends_on_the_past_is_written_out():
    logp = autoregression().model(2).compile_logp(mode=PYTHON)
    found = logp({"step 1::X": np.array(2.0), "step 2::X": np.array(0.5)})
    assert found == pytest.approx(stats.norm.logpdf([2, -0.5]).sum())


def test_a_look_up_outside_its_table_is_an_error():
    table = pt.as_tensor([1.0, 2.0])
    process = StepModel({"k": 0}, lambda v: {"y": table[v["k"]], "k": v["k"] + 1})
    assert process.draw(rng(), 1, 2, ["y"])["y"] == 2
    with pytest.raises(IndexError):
        process.draw(rng(), 1, 3, ["y"])


def test_a_state_is_never_silently_rounded():
    process = StepModel({"X": 0}, lambda v: {"X": v["X"] + pm.Normal("e")})
    assert process.draw(rng(), 1, 1, ["X"])["X"] == rng().standard_normal()


def test_no_text_of_the_users_reaches_the_source():
    name = "import os; os.system('true')"
    process = StepModel({name: 0.0}, lambda v: {name: v[name] + pm.Normal(name + "2")})
    assert "os" not in translation(process, [name], []).source.replace("cos", "")


def assert_normal_like(M, variance):
    assert abs(M.mean()) < 4.5 * np.sqrt(variance / len(M))
    assert M.var() == pytest.approx(variance, rel=0.05)


@pytest.mark.slow
def test_a_users_distribution_is_noise():
    martingale = Martingale(pm.Gamma.dist(2, 1) - 2, variance=2.0)
    end = martingale.draw(rng(), 30_000, 10, ["M", "W"])
    assert_normal_like(end["M"], 20)
    assert set(end["W"]) == {20}
    assert np.isfinite(martingale.model(3).point_logps(mode=PYTHON)["zeta 0"])


def untranslated_noises():
    yield pm.Triangular.dist(lower=-3, c=0, upper=3), 1.5
    yield pm.NormalMixture.dist(w=[0.5, 0.5], mu=[-1, 1], sigma=1), 2.0
    yield pm.Triangular.dist(lower=-3, c=0, upper=3) * pm.Normal.dist(0, pm.Uniform.dist()), 0.5
    yield pm.Truncated.dist(pm.StudentT.dist(nu=1), -1, 1), 4 / np.pi - 1


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "variance"), list(untranslated_noises()))
def test_other_noise_runs_in_batches(noise, variance):
    martingale = Martingale(noise, stop="T >= 8")
    paths = martingale.paths(rng(), 40_000, 10, ["M", "last"])
    assert_normal_like(paths["M"][:, -1], 8 * variance)
    assert abs(stats.spearmanr(*abs(paths["last"][:, :2].T)).statistic) < 0.025
    np.testing.assert_array_equal(paths["M"][:, 7], paths["M"][:, 9])


@pytest.mark.slow
def test_a_law_that_scipy_draws_keeps_its_axis_on_one_path():
    def step(v):
        return {"X": pm.TruncatedNormal("X", v["X"], 1, lower=-2, upper=2)}

    for start in (0.0, np.zeros(3)):
        path = StepModel({"X": start}, step).paths(rng(), 1, 4, ["X"])["X"]
        assert path.shape == (1, 4, *np.shape(start)) and len(np.unique(path)) == path.size


@pytest.mark.slow
def test_a_composite_distribution_shares_the_draws_that_it_is_given():
    def step(v):
        centre = pm.Normal("centre", v["X"], 10)
        return {
            "centre": centre,
            "X": pm.NormalMixture("X", w=[0.5, 0.5], mu=centre + np.array([-1, 1])),
        }

    end = StepModel({"X": 0.0}, step).draw(rng(), 40_000, 2, ["centre", "X"])
    assert_normal_like(end["X"] - end["centre"], 2)
    assert_normal_like(end["X"], 204)


def vector_process():
    def step(v):
        return {"X": v["A"] @ v["X"] + pm.Normal("e", shape=2), "Y": v["Y"] + v["X"]}

    start = {"X": np.zeros(2), "Y": np.zeros(2)}
    return StepModel(start, step, lambda v: v["X"][0] > 3, {"A": np.array([[0, 1], [0, 0.0]])})


@pytest.mark.slow
def test_a_vector_state_runs_in_batches_and_threads_do_not_disturb_it():
    process = vector_process()

    def task(generator, size):
        return process.paths(generator, size, 4, ["X", "T"])

    one, two = (list(Executor(workers=k).chunks(task, ("x",), 40_000, 5_000)) for k in (1, 2))
    X, T = (np.concatenate([chunk[name] for chunk in two]) for name in "XT")
    np.testing.assert_array_equal(X, np.concatenate([chunk["X"] for chunk in one]))
    np.testing.assert_allclose(np.cov(X[:, 1].T), np.diag([2, 1]), atol=0.07)
    np.testing.assert_array_equal(T[:, -1] < 4, (X[:, :3, 0] > 3).any(axis=1))


def test_the_full_model_keeps_several_vector_states_apart():
    noise = np.arange(6.0).reshape(3, 2) / 10
    model = pm.do(vector_process().model(3), {f"step {k + 1}::e": noise[k] for k in range(3)})
    X, Y = pm.draw([model["X"], model["Y"]], mode=PYTHON)
    np.testing.assert_allclose(X, noise + np.array([[0, 0], [0.1, 0], [0.3, 0]]))
    np.testing.assert_allclose(Y, np.cumsum(X, axis=0) - X)


def test_a_vector_of_noise_is_refused():
    with pytest.raises(InputError, match="scalar"):
        Martingale(pm.Normal.dist(shape=2)).draw(rng(), 1, 1, ["M"])


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (pm.Gamma.dist(2, 1), "its mean is 2,"),
        (pm.Gamma.dist(2, 1) - 1.999, "its mean is 0.001,"),
        (1e-12 * (pm.Poisson.dist(3) - pm.Exponential.dist(1)) / 2, "its mean is 1e-12,"),
        (-pm.Bernoulli.dist(1e-9), "its mean is -1e-09,"),
        (pm.Cauchy.dist(0, 1), "no finite mean"),
        (abs(pm.Normal.dist()), "its mean is about 0.(79|80)"),
    ],
)
def test_noise_that_is_not_centred_is_refused(noise, message):
    with pytest.raises(InputError, match=message):
        Martingale(noise).simulation.simulator(1)


def test_centred_noise_is_accepted_however_skewed():
    for noise in (pm.Bernoulli.dist(1e-9) - 1e-9, pm.LogNormal.dist(0, 6) - np.exp(18)):
        assert "M" in Martingale(noise).simulation.simulator(1).outputs


def test_a_misspelt_distribution_is_refused():
    with pytest.raises(InputError, match="Did you mean 'Normal'"):
        Simulator.of(step={"X": Distribution.of("Nromal")}).draw(rng(), 1, 1, ["X"])


@pytest.mark.slow
def test_a_process_with_any_other_distribution_runs_in_batches():
    process = Simulator.of(
        start={"X": "0"},
        step={
            "k": Distribution.of("BetaBinomial", n="2", alpha="a", beta="a"),
            "X": "X + steps(k)",
        },
        stop="T >= 6",  # steps that are uniform on -1, 0 and 1
        params={"a": 1.0},
        tables={"steps": np.array([-1.0, 0.0, 1.0])},
    )
    assert_normal_like(process.draw(rng(), 40_000, 10, ["X"])["X"], 4)


SCRIPT = """
import sys, numpy
from martingauge.sim.martingale import Martingale
from martingauge.theory.laws import law
M = Martingale(law("normal"), stop="M > 1").draw(numpy.random.default_rng(0), 9, 9, ["M"])["M"]
print(M.sum(), "pymc" in sys.modules)
"""


@pytest.mark.slow
def test_runs_share_a_cold_cache_quietly_and_a_warm_one_needs_no_pymc(tmp_path):
    def start():
        env = {**os.environ, "MARTINGAUGE_CACHE": str(tmp_path)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, "-c", SCRIPT], env=env, text=True, **pipes)

    cold = [run.communicate()[0].split() for run in [start(), start()]]
    total, imported = start().communicate()[0].split()
    assert [words[:-1] for words in cold] == [[total], [total]]
    assert imported == "False"

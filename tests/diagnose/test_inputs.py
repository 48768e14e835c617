"""Each form in which a process may be given, and the messages for bad ones."""

import json

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats
from typer.testing import CliRunner

import martingauge as mg
from martingauge.cli import app
from martingauge.sim import covariates
from martingauge.sim.martingale import Martingale
from martingauge.sim.models.reading import series_process
from martingauge.sim.steps import StepModel
from martingauge.theory.laws import law

N, SD = 300, (4 / 3) ** 0.5
AUTOREGRESSION = f"""
title = "An <b>autoregression</b>"
[for]
n = "1..{N}"
r = 0.5
[process]
start = "X ~ Normal(0, {SD})"
step = "zeta ~ Normal(0, 1); X = r*X + zeta"
"""
pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link")


def model_of(build):
    with pm.Model() as model:
        build()
    return model


def autoregression(steps=N, rho=(0.5,), **options):
    first = pm.Normal.dist(0, SD, shape=len(rho) - options.get("constant", 0))
    return pm.AR("X", rho=list(rho), init_dist=first, shape=steps, **options)


def statuses(report):
    return [(verdict.id, verdict.status) for verdict in report.results]


def command(*arguments):
    return CliRunner().invoke(app, ["diagnose", *map(str, arguments), "--effort", "quick"])


@pytest.mark.slow
def test_one_autoregression_in_three_forms(tmp_path):
    (file := tmp_path / "ar.toml").write_text(AUTOREGRESSION)
    with pm.Model() as model:
        x = autoregression(N + 1)
        pm.Deterministic("zeta", x[1:] - 0.5 * x[:-1])
        pm.sample_prior_predictive(1_000, random_seed=1).to_netcdf(tmp_path / "ar.nc")
    first, *others = (mg.diagnose(x, effort="quick") for x in (file, model, tmp_path / "ar.nc"))
    assert [status for _, status in statuses(first)] == ["supported"] * 4
    for other in others:
        assert statuses(other) == statuses(first) and (other.n, other.alpha) == (N, 2)
        assert other.gamma_low < (1 - 2 * other.mu) ** -0.5 < other.gamma_high
        assert other.mu == pytest.approx(first.mu, rel=0.1)
        assert other.rates[-1].rate == pytest.approx(first.rates[-1].rate, rel=0.01)
        for ours, theirs in zip(first.results[1].cases, other.results[1].cases, strict=True):
            assert ours.parameters["a"] == theirs.parameters["a"]
            assert ours.parameters["lambda"] == theirs.parameters["lambda"]
            assert abs(ours.left - theirs.left) < ours.left_error + theirs.left_error


def test_a_stationary_pymc_autoregression_and_a_walk_with_drift():
    report = mg.diagnose(model_of(autoregression), effort="quick")
    assert statuses(report) == [("proposition1", "supported")]
    assert report.mixing[0].beta == pytest.approx(covariates.gaussian_ar1(0.5).beta(1), abs=0.005)
    walk = model_of(lambda: pm.GaussianRandomWalk("X", 0.2, init_dist=pm.Normal.dist(), steps=N))
    (verdict,) = mg.diagnose(walk, effort="quick").results
    assert verdict.status == "inconclusive" and "not stationary" in verdict.headline


SERIES = {
    "AR(2)": lambda: autoregression(6, (1.0, 0.6, -0.3), constant=True, tau=4),
    "GARCH": lambda: pm.GARCH11("X", omega=0.1, alpha_1=0.5, beta_1=0.3, initial_vol=2, shape=6),
    "walk": lambda: pm.GaussianRandomWalk("X", 0.3, 2, init_dist=pm.Normal.dist(5), steps=5),
    "sum": lambda: pm.Gamma("X", 2, pm.HalfNormal("b", 3) + 1, shape=6).cumsum(),
    "laws": lambda: pm.Exponential("e", 3, shape=6) - pm.StudentT("t", 4, sigma=0.2, shape=6),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SERIES)
def test_a_graph_that_is_read_as_lines_has_the_law_that_pymc_draws(name, rng):
    with pm.Model():
        variable = SERIES[name]()
    ours = series_process({"Y": variable}).paths(rng, 20_000, 6, ["Y"])["Y"]
    theirs = pm.draw(variable, 4_000, random_seed=1)
    for weights in (*np.eye(6), np.ones(6), np.array([0, 0, 0, 0, 1, -1])):
        assert stats.ks_2samp(ours @ weights, theirs @ weights).pvalue > 1e-4


@pytest.mark.slow
def test_a_scan_is_drawn_by_pymc():
    def step(zeta, x):
        return (s := pt.sqrt(0.5 + 0.4 * x**2)) * zeta, s

    with pm.Model() as model:
        noise, first = pm.Normal("eps", shape=N), [pt.zeros(()), None]
        x, s = pytensor.scan(step, sequences=[noise], outputs_info=first, return_updates=False)
        pm.Deterministic("X", x)
        pm.Deterministic("vol", s)
    report = mg.diagnose(model, noise="eps", scale="vol", effort="quick")
    assert [status for _, status in statuses(report)] == ["supported"] * 4


def test_processes_of_sim():
    def step(v):
        return {"X": pm.Normal("X", v["a"] * v["X"])}

    chain = StepModel(start={"X": 0.0}, step=step, params={"a": 0.5})
    found = [mg.diagnose(chain, N, params={"a": a}, effort="quick") for a in (0.5, 1)]
    assert [x.results[0].status for x in found] == ["supported", "inconclusive"]
    assert mg.diagnose(Martingale(law("laplace")), 50, effort="quick").alpha == 1
    heavy = Martingale(pm.StudentT.dist(9), variance=9 / 7)
    assert mg.diagnose(heavy, 50, effort="quick").results[0].status == "refuted"


def test_the_command_its_page_and_its_seed(tmp_path):
    (file := tmp_path / "ar.toml").write_text(AUTOREGRESSION)
    runs = [command(file, "--json", "--out", tmp_path / "out", "--seed", k) for k in (1, 2, 1)]
    assert [run.exit_code for run in runs] == [0, 0, 0]
    first, other, again = (json.loads(run.stdout) for run in runs)
    assert first["results"] == again["results"] != other["results"]
    assert (first["command"], first["n"], first["covariate"]) == ("diagnose", N, "X")
    page = (tmp_path / "out" / "index.html").read_text("utf-8")
    assert "Theorem 2 applies to zeta" in page and "<b>autoregression" not in page
    assert mg.load_report(tmp_path / "out").results[0].status == "supported"
    assert command(file, "--noise", "X", "--out", tmp_path / "out").exit_code == 1
    assert command(file, "--at", 40, "--noise", "none", "--out", tmp_path / "out").exit_code == 3
    bad = command(file, "--noise", "zet", "--out", tmp_path / "out")
    assert bad.exit_code == 2 and "Its variables are: X, zeta" in bad.stderr


def test_predictive_draws_are_preferred_and_a_group_may_be_named(saved, rng):
    good, bad = (saved(zeta=rng.normal(mu, size=(200, 100))) for mu in (0, 1))
    tree = xr.DataTree.from_dict({"prior": bad, "posterior_predictive": good})
    assert mg.diagnose(tree).results[0].status == "supported"
    assert mg.diagnose(tree, group="prior").results[0].status == "refuted"
    turned = good.transpose("zeta_time", "draw", "chain")
    assert mg.diagnose(turned).gamma == mg.diagnose(tree).gamma


def test_bad_draws(saved, rng, tmp_path):
    x = rng.normal(size=(200, 50))
    holed = np.where(np.arange(50) == 7, np.nan, x)
    (text := tmp_path / "draws.nc").write_text("zeta\n1\n")
    for given, options, message in [
        (saved(zeta=holed), {}, "zeta is NaN at step 8 of draw 1"),
        (saved(zeta=x[:20]), {}, "too few draws for a verdict: there are 20"),
        (saved(zeta=x, s=x[:, :40]), {}, "zeta has 50 steps, s has 40 steps"),
        (saved(zeta=x[:, :1]), {}, "zeta has no time axis"),
        (saved(y=x), {}, "nothing to diagnose.*Its variables are: y"),
        (saved(y=x), {"noise": "e"}, "has no 'e'.*Its variables are: y"),
        (saved(zeta=x), {"n": 51}, "only 50 steps"),
        (saved(zeta=0 * x), {}, "is 0 in every draw"),
        (text, {}, "not netCDF"),
        (x, {}, "not a ndarray"),
    ]:
        with pytest.raises(mg.InputError, match=message):
            mg.diagnose(given, **options)
    assert "too few draws" in mg.diagnose(saved(zeta=x[:, :10])).results[0].headline


def test_bad_processes():
    normal = {"step": "zeta ~ Normal(0, 1)"}
    for given, options, message in [
        (model_of(lambda: pm.Normal("zeta")), {}, "zeta has no time axis"),
        (model_of(lambda: pm.Normal("zeta", shape=(3, 9))), {}, "no single time axis"),
        (model_of(autoregression), {"noise": "e"}, "Its variables are: X"),
        ({"start": "X = 0", **normal}, {}, "X is set only at the start"),
        ({"step": "zeta ~ Any(abs(zeta) <= 1)"}, {}, "an adversary picks"),
        ({"claim": "P(zeta > 0) <= 1", "process": normal}, {}, "with no claim"),
        ({"for": {"r": "(0, 1)"}, "process": {"step": "X ~ Normal(0, r)"}}, {}, "no single value"),
        (normal, {"n": 10**9}, "at most 50,000"),
        (normal, {"n": 2.5}, "whole number"),
        (normal, {"smoothness": 2}, "from 0.01 to 1"),
        (normal, {"at": np.nan}, "finite"),
    ]:
        with pytest.raises(mg.InputError, match=message):
            mg.diagnose(given, **options)


def test_draws_that_repeat_are_thinned_or_refused(saved, rng):
    zeta = rng.normal(size=(300, 100))
    report = mg.diagnose(saved(zeta=zeta.repeat(4, axis=0)))
    assert (report.paths, report.results[0].status) == (300, "supported")
    with pytest.raises(mg.InputError, match="not independent"):
        mg.diagnose(saved(zeta=zeta[:20].repeat(20, axis=0)))


def test_residuals_under_the_posterior_are_no_paths(saved, rng):
    groups = {"posterior": saved(zeta=rng.normal(size=(200, 50))), "observed_data": xr.Dataset()}
    with pytest.raises(mg.InputError, match="sample_posterior_predictive"):
        mg.diagnose(xr.DataTree.from_dict(groups))


def test_a_parameter_that_the_process_lacks_is_named():
    with pytest.raises(mg.InputError, match="no parameter 'rh'"):
        mg.diagnose({"start": "X = 0", "step": "X ~ Normal(X/2, 1)"}, params={"rh": 0.9})


@pytest.mark.parametrize(("shape", "status"), [((50,), "refuted"), ((50, 1), "inconclusive")])
def test_student_noise_is_seen_in_a_model_that_has_no_lines(shape, status):
    with pm.Model() as model:
        pm.StudentT("zeta", nu=30, shape=shape)
        pm.Normal("X", shape=51)
    verdict = mg.diagnose(model, effort="quick").results[0]
    assert verdict.status == status and "Student" in verdict.headline


def test_a_sum_of_booleans_is_drawn_as_pymc_draws_it():
    with pm.Model() as model:
        either = (pm.Normal("a", shape=50) > 0) + (pm.Normal("b", shape=50) > 0)
        zeta = pm.Deterministic("zeta", 1.0 * either - 0.75)
    is_centred = abs(pm.draw(zeta, 200, random_seed=0).mean()) < 0.1  # its mean is 0 or 1/4
    status = mg.diagnose(model, effort="quick").results[0].status
    assert status == ("supported" if is_centred else "refuted")


@pytest.mark.parametrize(("law", "status"), [("normal", "supported"), ("Student", "inconclusive")])
def test_a_slice_of_heavy_draws_is_doubted_and_a_heavy_prior_is_not(law, status):
    with pm.Model() as model:
        prior = pm.Cauchy("prior", 0, 1)
        e = pm.Normal("e", shape=61) if law == "normal" else pm.StudentT("e", nu=30, shape=61)
        pm.Deterministic("zeta", e[1:] * pm.math.switch(prior > 0, 1, -1))
    assert mg.diagnose(model, effort="quick").results[0].status == status

"""The stability checks: their parts, and the faults that they must catch."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import martingauge.sim.models  # noqa: F401 (first: PyMC changes the recursion limit)
from martingauge.checks.context import Context
from martingauge.checks.papers.delattre_gaiffas.stability import envelopes, remark8, theorem2
from martingauge.checks.papers.delattre_gaiffas.stability.noise import Noise
from martingauge.checks.papers.delattre_gaiffas.stability.scenarios import Scenario, decided
from martingauge.sim import rules
from martingauge.sim.executor import Executor
from martingauge.sim.martingale import Martingale
from martingauge.theory.language import parse
from martingauge.theory.laws import law
from martingauge.theory.process import Assign

NORMAL = law("normal")


def quick():
    """A fresh context, since a check spends its error budget."""
    return Context(Executor(workers=1), "quick")


def judged(tried, claim=None, context=None):
    return theorem2.decide_scenarios(context or quick(), 2, claim or theorem2.claim(2), tried)


@pytest.fixture(scope="module")
def one_jump():
    return theorem2.one_jump(NORMAL, 2)


def altered(setting, change):
    """The setting, with a simulation whose process has been tampered with."""

    class Faulty(Martingale):
        @property
        def simulation(self):
            honest = super().simulation
            return replace(honest, process=change(honest.process))

    return replace(setting, martingale=Faulty(**vars(setting.martingale)))


def test_one_worker_and_two_agree(one_jump):
    two = Context(Executor(workers=2), "quick")
    first, second = (
        [x.model_dump() for x in judged([one_jump], context=c)] for c in (quick(), two)
    )
    assert first == second
    assert [verdict["status"] for verdict in first] == ["supported", "refuted"]


def test_a_mistyped_constant_is_refuted(one_jump):
    claim = theorem2.claim(2)
    check, _ = judged([one_jump], replace(claim, let={"c": f"lambda*({claim.let['c']})"}))
    assert check.status == "refuted"
    assert check.witness.left - check.witness.left_error > check.witness.right


def test_a_scale_that_peeks_at_the_next_noise_is_caught(one_jump):
    def peek(process):
        scale, draw, *updates = process.step
        peeking = Assign(scale.name, parse(f"1 - 2*({draw.name} < 0)"))
        return replace(process, step=(draw, peeking, *updates))

    honest = Scenario(
        Martingale(NORMAL), "constant", "fixed", 200, theorem2.points(Noise(NORMAL, 2), [200])
    )
    assert decided(quick(), "", theorem2.claim(2), [honest]).cases[0].tightness < 1
    assert judged([one_jump, altered(honest, peek)])[0].status == "refuted"


@pytest.mark.parametrize("sd", [0.92, 1.08])
def test_a_biased_simulator_is_caught(one_jump, sd):
    biased = replace(one_jump, martingale=replace(one_jump.martingale, noise=law(f"normal({sd})")))
    check, control = judged([biased])
    assert check.status == "inconclusive"
    assert "cannot be trusted" in check.headline
    assert (control.status == "refuted") == (sd > 1)


finite_laws = st.integers(1, 19).map(lambda k: f"bernoulli({k}/20)")
named_laws = {2: ["normal(2)", "uniform(3)"], 1: ["laplace(2)", "exponential", "poisson(1/2)"]}


@pytest.mark.slow
@settings(max_examples=20, phases=[Phase.generate])
@given(st.data(), st.sampled_from([1, 2]), st.floats(0.1, 5), st.floats(0.01, 100))
def test_theorem2_holds_over_generated_laws_scales_and_stops(data, alpha, level, a):
    noise = law(data.draw(finite_laws | st.sampled_from(named_laws[alpha])))
    scale, stop = (data.draw(st.sampled_from(list(table))) for table in (rules.SCALES, rules.STOPS))
    points = theorem2.points(Noise(noise, alpha), [a])
    setting = Scenario(rules.martingale(noise, scale, stop, level), scale, stop, 50, points)
    found = decided(quick(), "", theorem2.claim(alpha), [setting])
    assert {outcome.decision.status for outcome in found.cases} == {"supported"}


def test_the_envelopes_lie_above_the_tails_of_one_jump():
    levels = np.array([1.0, 1.5, 3.0, 10.0])
    for peer, payoff, tail in (
        (stats.norm, lambda z: np.exp(z**2 / 8), envelopes.gaussian_tail(NORMAL, 0.5)),
        (stats.laplace, lambda z: np.cosh(z / 5), envelopes.exponential_tail(law("laplace"), 0.4)),
    ):
        z = np.linspace(-30, 30, 60_001)
        truth = np.maximum(payoff(z) - levels[:, None], 0) @ peer.pdf(z) * 1e-3
        assert (truth < tail(levels)).all()
        assert tail(np.array([1e9]))[0] < 1e-3


def test_the_chance_of_waiting_is_a_normal_orthant_probability():
    lags = abs(np.subtract.outer(range(3), range(3)))
    orthant = stats.multivariate_normal(cov=2 ** (-lags / 2), seed=0).cdf([1, 1, 1])
    assert remark8.waiting_probabilities(1.0, 3)[[0, 2]] == pytest.approx(
        [stats.norm.cdf(1), orthant], abs=1e-4
    )

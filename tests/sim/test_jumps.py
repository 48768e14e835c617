"""Weighted draws that are not tilted step by step, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from martingauge.sim.jumps import Jumps
from martingauge.sim.simulation import LOG_WEIGHT, Simulation
from martingauge.theory.language import parse
from martingauge.theory.laws import law
from martingauge.theory.process.preset import MartingalePreset


def agrees(simulation, n, level, truth):
    ends = simulation.draw(np.random.default_rng(0), 400_000, n, ["M", LOG_WEIGHT])
    earned = (ends["M"] >= level) * np.exp(ends[LOG_WEIGHT])
    error = 4 * earned.std() / len(earned) ** 0.5
    return abs(earned.mean() - truth) < error < 0.1 * truth


def test_jumps_are_weighted_exactly_when_paths_stop_early():
    """M is set back to 0 at each step, and a path stops at a draw below 0 or above 50."""
    noise = law("student(3)")
    process = MartingalePreset(noise, stop=parse("last < 0 or last >= 50")).process()
    process = process.mapped(lambda x: parse("zeta") if x == parse("M + s*zeta") else x)
    jump = stats.t(3).sf(50)
    truth = jump * sum((0.5 - jump) ** k for k in range(4))
    assert agrees(Simulation(process, jumps=Jumps.fitted(noise, 4, 1e-9)), 4, 50, truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "tilt", "level", "truth"),
    [
        ("normal(2)", 0.07, 300, stats.norm(0, 2 * 1000**0.5).sf(300)),
        ("exponential", 0.13, 150, stats.gamma(1000).sf(1150)),
        ("erlang(2)", 0.09, 200, stats.gamma(2000).sf(2200)),
        ("poisson(2)", 0.1, 200, stats.poisson(2000).sf(2199)),
    ],
)
def test_strides_have_the_law_of_so_many_steps(noise, tilt, level, truth):
    process = MartingalePreset(law(noise)).process()
    simulation = Simulation(process, tilt=(0.0, tilt), stride=parse("300 + 200*(M > 0)"))
    assert agrees(simulation, 1000, level, truth)


@pytest.mark.slow
def test_tilts_by_the_scale_are_weighted_exactly():
    process = MartingalePreset(law("normal"), parse("3**T")).process()
    simulation = Simulation(process, tilt=(0.0, 0.3, 0.6), by_scale=True)
    assert agrees(simulation, 3, 45, stats.norm(0, 91**0.5).sf(45))

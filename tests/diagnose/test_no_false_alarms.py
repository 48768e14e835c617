"""Two hundred seeded runs on processes that meet the assumptions, as lines and as draws alone."""

import numpy as np
import pytest

import martingauge as mg

STEPS = {
    "ARCH": "s = sqrt(0.5 + 0.4*X**2); zeta ~ Normal(0, 1); X = s*zeta",
    "threshold": "zeta ~ Laplace(0, 1); X = where(X < 0, -0.5*X, 0.7*X) + zeta",
    "skewed": "s = 1 + (X > 0); e ~ Gamma(0.5, 1); zeta = e - 0.5; X = X/2 + zeta",
    "regimes": "zeta ~ Normal(0, where(X > 0, 1, 2)); X = X/2 + zeta",
    "rare": "b ~ Bernoulli(0.02); zeta = b - 0.02; X ~ Uniform(-1, 1)",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPS)
def test_nothing_is_refuted(saved, name):
    table, found = {"start": "X = 0", "step": STEPS[name]}, []
    process = mg.simulation(table)
    names = {"zeta", "s", "X"} & {*process.outputs}
    for seed in range(40):
        drawn = saved(**process.paths(np.random.default_rng(seed), 400, 100, names))
        report = mg.diagnose(drawn if seed % 4 else table, 100, effort="quick", rng=seed)
        found += [verdict.status for verdict in report.results]
    assert "refuted" not in found
    assert found.count("supported") > 0.9 * len(found)

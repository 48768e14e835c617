"""A simulation that follows a table, against a plain Python reading of the same table."""

import numpy as np
import pytest

from martingauge.sim.simulation import Simulation
from martingauge.theory.language import Name, parse
from martingauge.theory.laws import law
from martingauge.theory.process.preset import MartingalePreset
from martingauge.theory.solvers.rule import GridPolicy


def test_a_table_is_followed_cell_by_cell():
    rng = np.random.default_rng(0)
    sizes = [(1, 1), (16, 2), (7, 1), (1, 5), (13, 3)]
    axes = [[np.sort(rng.normal(size=a)), np.sort(rng.exponential(size=b))] for a, b in sizes]
    values = [rng.uniform(-1, 1, size) for size in sizes]
    stops = [rng.random(size) < 0.15 for size in sizes]
    table = GridPolicy(("M", "V"), axes, values, stops)
    process = MartingalePreset(law("normal"), Name(table.NAME), parse("M > 1.5")).process()
    paths = Simulation(process, table=table).paths(rng, 300, 6, ["M", "T", "last"])
    assert len(set(paths["T"][:, -1])) == 6
    for draws, ends, times in zip(paths["last"], paths["M"], paths["T"], strict=True):
        M = V = 0.0
        for t in range(7):
            k = min(t, 4)
            cell = tuple(abs(x - y).argmin() for x, y in zip(axes[k], (M, V), strict=True))
            assert table.look_up(t, {"M": M, "V": V}) == (values[k][cell], stops[k][cell])
            if t == 6 or (t and stops[k][cell]) or M > 1.5:
                break
            M, V = M + values[k][cell] * draws[t], V + values[k][cell] ** 2
        assert (ends[-1], times[-1]) == pytest.approx((M, t))

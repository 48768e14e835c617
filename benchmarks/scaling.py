"""How a simulation's cost grows with its paths, and falls with its workers.

The paths are stopped Gaussian martingales, drawn through the executor as every check draws them.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Figure, best_in_turns, python_cost

from martingauge.sim.executor import Executor
from martingauge.sim.rules import martingale
from martingauge.theory.laws import law

PATHS, STEPS, CHUNK = 500_000, 200, 8_000


def simulate(paths: int, workers: int) -> float:
    process = martingale(law("normal"), stop="first passage", level=15)

    def squares(rng: np.random.Generator, size: int) -> float:
        return float(np.sum(process.draw(rng, size, STEPS, ["M"])["M"] ** 2))

    return Executor(workers=workers).total(squares, ("scaling",), paths, CHUNK)


def measure() -> Iterator[Figure]:
    # A child's peak memory starts from its parent's, so this comes before PyMC is loaded here.
    # The first run compiles the kernel.
    sizes = (CHUNK, PATHS, 10 * PATHS)
    _, small, large = (python_cost([__file__, str(paths)]).megabytes for paths in sizes)
    peer = f"{PATHS:,} paths"
    yield Figure("ten times the paths, peak memory", large / small, "×", at_most=1.2, peer=peer)
    ways = [partial(simulate, *way) for way in ((PATHS, 1), (10 * PATHS, 1), (10 * PATHS, 2))]
    few, many, shared = best_in_turns(ways, 4)
    yield Figure("ten times the paths, time", many / few, "×", at_most=11, peer=peer)
    yield Figure("two workers, speed", many / shared, "×", at_least=1.7, peer="one worker")


if __name__ == "__main__":
    simulate(int(sys.argv[1]), workers=2)

"""How fast one core draws stopped Gaussian martingales, beside the other ways of doing so.

Every way draws the same process, and is charged only for the steps taken before the stop.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Figure, best_in_turns

from martingauge.sim.martingale import Martingale
from martingauge.theory.laws import law

STEPS, LEVEL = 1_000, 3.0
PATHS, NUMPY_PATHS, PYMC_PATHS = 50_000, 20_000, 300
PROCESS = Martingale(law("normal"), stop="M >= level*sqrt(V)", params={"level": LEVEL})


def with_the_loop() -> float:
    return float(PROCESS.draw(np.random.default_rng(0), PATHS, STEPS, ["M", "V", "T"])["T"].sum())


def with_the_generator_alone() -> float:
    rng, buffer = np.random.default_rng(0), np.empty(20 * STEPS)
    for _ in range(PATHS // 20):
        rng.standard_normal(out=buffer)
    return PATHS * STEPS


def with_numpy() -> float:
    """Step all the running paths at once, and drop those that stop."""
    rng, steps = np.random.default_rng(0), 0
    M, ends = np.zeros(NUMPY_PATHS), []
    for V in range(1, STEPS + 1):
        M += rng.standard_normal(len(M))
        steps += len(M)
        if (stopped := np.greater_equal(M, LEVEL * np.sqrt(V))).any():
            ends.append((M[stopped], V))
            M = M[~stopped]
    return steps


def prior_predictive_rate() -> tuple[float, str]:
    """Steps a second on the process's own full model, less the time that compiling takes."""
    model = PROCESS.model(STEPS)
    import pymc as pm

    def sample(draws: int) -> tuple[float, float]:
        start = time.perf_counter()
        options = {"var_names": ["M", "V", "T"], "compile_kwargs": {"mode": "NUMBA"}}
        prior = pm.sample_prior_predictive(draws, model=model, random_seed=0, **options).prior
        return time.perf_counter() - start, float(prior["T"].sel(time=STEPS).sum())

    sample(1)
    few, many = (min(sample(draws) for _ in range(2)) for draws in (PYMC_PATHS, 30 * PYMC_PATHS))
    return (many[1] - few[1]) / (many[0] - few[0]), pm.__version__


def measure() -> Iterator[Figure]:
    ways = (with_the_loop, with_the_generator_alone, with_numpy)
    loop, generator, numpy = np.array([way() for way in ways]) / best_in_turns(ways, 8)
    figure = partial(Figure, unit="×")
    yield Figure("stopped Gaussian steps on one core", loop / 1e6, "million a second")
    yield figure("a step's time", generator / loop, at_most=1.35, peer="standard_normal alone")
    yield figure("speed of drawing", loop / numpy, at_least=1.5, peer="vectorised NumPy")
    prior, version = prior_predictive_rate()
    peer = f"prior-predictive sampling, PyMC {version}"
    yield figure("speed of drawing", loop / prior, at_least=40, peer=peer)

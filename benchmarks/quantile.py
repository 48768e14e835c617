"""Time-varying quantile regression: the solver's speed, and the default's accuracy and cost.

The default was tuned on other seeds than these.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Figure, best_seconds, python_cost
from scipy.optimize import linprog
from scipy.signal import lfilter
from statsmodels.regression.quantile_regression import QuantReg

from martingauge.checks.quantile import study
from martingauge.estimators.quantile import TimeVaryingQuantile, quantile_regression
from martingauge.estimators.quantile.solver import Floats
from martingauge.sim.executor import Executor

SEED = 77_001
LARGE = """
import numpy as np
from martingauge.estimators.quantile import TimeVaryingQuantile
from scipy.signal import lfilter
rng, t = np.random.default_rng(0), np.linspace(0, 1, 100_000)
X, noise = rng.normal(size=(len(t), 3)), lfilter([1], [1, -0.5], rng.normal(size=len(t)))
y = np.sin(6 * t) + X[:, 0] * (t > 0.4) + X[:, 1] * t + X[:, 2] + noise
TimeVaryingQuantile().fit(X, y, time=t).interval_at(t)
"""


def solver_speed() -> Iterator[Figure]:
    rng, problems = np.random.default_rng(SEED), []
    for _ in range(40):
        x = np.column_stack([np.ones(500), rng.normal(size=500)])
        problems.append((x, x.sum(axis=1) + rng.normal(size=500)))
    ours = best_seconds(lambda: [quantile_regression(x, y, 0.5) for x, y in problems], 10)
    with warnings.catch_warnings(action="ignore"):  # QuantReg sometimes reaches its iteration limit
        statsmodels = best_seconds(lambda: [QuantReg(y, x).fit(0.5) for x, y in problems])
    dual = partial(linprog, b_eq=np.zeros(2), bounds=(-0.5, 0.5), options={"presolve": False})
    highs = best_seconds(lambda: [dual(-y, A_eq=x.T) for x, y in problems])
    name = "Quantile solver's speed, n = 500, two columns"
    yield Figure(name, statsmodels / ours, "×", at_least=100, peer="statsmodels QuantReg")
    yield Figure(name, highs / ours, "×", peer="HiGHS on the dual programme")


def accuracy(repetitions: int = 20) -> Iterator[Figure]:
    executor, names = Executor(SEED), ("our default", study.BASELINE)
    for curve, target in [("Pwpn", 0.95), ("Blocks", 0.6)]:
        settings = [setting for setting in study.SETTINGS if setting.curve == curve]
        runs = [study.run_setting(setting, executor, repetitions, names) for setting in settings]
        ratio = float(np.exp(study.log_ratio(runs, *names)[0]))
        name = f"Default quantile fit's MSE on {curve}"
        yield Figure(name, ratio, "×", at_most=target, peer="cross-validated local linear")


def smooth_sample(rng: np.random.Generator, n: int, a: float) -> tuple[Floats, ...]:
    t, x = (np.arange(n) + 0.5) / n, rng.normal(1, 1, n)
    truth = np.column_stack([np.sin(2 * np.pi * t), 1 + t**2])
    noise = lfilter([np.sqrt(1 - a * a)], [1, -a], rng.normal(size=n + 100))[100:]
    return x[:, None], truth[:, 0] + truth[:, 1] * x + noise, t, truth


def coverage(repetitions: int = 60) -> Iterator[Figure]:
    """The lower of the two coefficients' coverages, each averaged over 0.1 < t < 0.9."""
    rng, interior = np.random.default_rng(SEED), slice(400, 3600, 20)
    for errors, a in [("independent", 0.0), ("AR(0.5)", 0.5)]:
        covered = []
        for _ in range(repetitions):
            X, y, t, truth = smooth_sample(rng, 4000, a)
            lower, upper = TimeVaryingQuantile().fit(X, y, time=t).interval_at(t[interior])
            covered.append((lower <= truth[interior]) & (truth[interior] <= upper))
        least = 100 * float(np.mean(covered, axis=(0, 1)).min())
        yield Figure(f"95% quantile intervals' coverage, {errors} errors", least, "%", at_least=92)


def cost() -> Iterator[Figure]:
    X, y, t, _ = smooth_sample(np.random.default_rng(SEED), 500, 0.0)
    seconds = best_seconds(lambda: TimeVaryingQuantile().fit(X, y, time=t))
    yield Figure("Tuned quantile fit, n = 500", seconds, "s", at_most=1)
    large, name = python_cost(["-c", LARGE]), "Tuned quantile fit and band, n = 100,000, 3 columns"
    yield Figure(name, large.seconds, "s", at_most=30)
    yield Figure(name, large.megabytes, "MB", at_most=1000)


def measure() -> Iterator[Figure]:
    for part in (solver_speed, accuracy, coverage, cost):
        yield from part()

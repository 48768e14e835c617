"""`Coverage` and `Significance` on counts, against a plain simulation that calls the same function.

The peer draws with NumPy at one p, calls the function on each sample until that fails, and needs
r(1 − r)/0.001² samples for a rate r. It is timed on a part of those, and its time is scaled up.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from harness import Figure, best_seconds
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import martingauge as mg

STANDARD_ERROR, PEER_CALLS = 0.001, 10_000


def binomial(method: str, alpha: float, n: int, p: str, looks: Any = "end") -> mg.Coverage:
    return mg.Coverage(
        lambda k, n: proportion_confint(k, n, alpha, method),
        data="Bernoulli(p)",
        target="p",
        takes="counts",
        looks=looks,
        params={"n": n, "p": p},
    )


def sequential(test: Callable[..., Any], arms: int, n: int) -> mg.Significance:
    data, params = ["Bernoulli(p)"] * arms, {"n": n, "p": 0.5}
    return mg.Significance(test, data=data, takes="counts", looks="every", params=params)


def fisher(k1: int, n1: int, k2: int, n2: int) -> Any:
    return stats.fisher_exact([[k1, n1 - k1], [k2, n2 - k2]]).pvalue


def betting(ahead: int) -> Callable[[int, int], bool]:
    """The product of the 2q, in which the counts include the current coin if `ahead` is 1."""
    f = math.factorial
    return lambda k, t: (
        2**t * f(k + ahead) * f(t - k + ahead) * (1 + ahead) >= 20 * f(t + 1 + ahead)
    )


ROWS = {
    "Wilson": (binomial("wilson", 0.05, 40, "(0, 1)"), 0.837389),
    "Clopper and Pearson": (binomial("beta", 0.05, 40, "(0, 1)"), 0.950291),
    "The same at α = 0.055": (binomial("beta", 0.055, 100, "(0, 1)"), 0.945157),
    "The same at every look": (binomial("beta", 0.05, 100, "1/2", "every"), 1 - 0.227315),
    "Fisher after every pair": (sequential(fisher, 2, 40), 0.130574),
    "Betting": (sequential(betting(0), 1, 20), 0.015289),
    "Betting that peeks": (sequential(betting(1), 1, 20), 0.088631),
}


def simulated(claim: mg.Coverage | mg.Significance, p: float, samples: int) -> float:
    n, failures = claim.params["n"], 0
    draws = np.random.default_rng(0).random((samples, n, len(claim.model.arms))) < p
    sizes = claim.sizes(n)
    for totals in draws.cumsum(axis=1)[:, sizes[0] - 1 :].tolist():
        for size, k in zip(sizes, totals, strict=True):
            result = (
                claim.function(k[0], size)
                if len(k) == 1
                else claim.function(k[0], size, k[1], size)
            )
            if claim.kind == "interval":
                fails = not result[0] <= p <= result[1]
            else:
                fails = result if isinstance(result, bool) else result <= 0.05
            if fails:
                failures += 1
                break
    return failures / samples


def seconds_outside(claim: mg.Coverage | mg.Significance) -> float:
    """The time of a check, less that inside the function."""
    inside = 0.0

    def timed(*args: int) -> Any:
        nonlocal inside
        start = time.perf_counter()
        result = claim.function(*args)
        inside += time.perf_counter() - start
        return result

    return best_seconds(lambda: mg.check(replace(claim, **{claim.kind: timed})), 1) - inside


def figures(name: str, claim: mg.Coverage | mg.Significance, truth: float) -> Iterator[Figure]:
    verdict = mg.check(claim)
    assert verdict.left is not None and verdict.headline_case is not None
    yield Figure(f"{name}: error", abs(verdict.left - truth), "", at_most=1e-6)
    yield Figure(f"{name}: time outside the function", seconds_outside(claim), "s", at_most=1)
    p, needed = verdict.headline_case.parameters["p"], truth * (1 - truth) / STANDARD_ERROR**2
    assert isinstance(p, float)
    samples = max(PEER_CALLS // len(claim.sizes(claim.params["n"])), 500)
    peer = best_seconds(lambda: simulated(claim, p, samples), 1) * needed / samples
    ours = best_seconds(lambda: mg.check(claim), 1 if peer > 100 else 3)
    yield Figure(f"{name}: speed", peer / ours, "×", at_least=10, peer=f"NumPy, {peer:.3g} s")


def measure() -> Iterator[Figure]:
    for name, (claim, truth) in ROWS.items():
        yield from figures(name, claim, truth)

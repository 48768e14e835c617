"""The CPU time of a proof by `mg.check`, beside the Storm model checker's in the same warm process.

It needs `uv sync --group benchmarks`. Neither side is charged for parsing its input. Storm builds
and checks its model, and we go from a fresh `Claim` to the whole verdict. Storm gets the smallest
model that has the answer: a drawdown is one variable, a bounded until stands for a time that the
event does not read, and it explores no state beyond the event.
"""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from harness import Figure

import martingauge as mg

ROUNDS = 5
ENOUGH_SECONDS = 3.0  # after which a slow pair gets no more rounds
LAZY = "discrete([-1, 0, 1], [1/4, 1/2, 1/4])"
SKEWED = "discrete([-1, 3], [3/4, 1/4])"


@dataclass(frozen=True)
class Problem:
    """The chance that an event holds at some step up to n, and the same in PRISM's language."""

    name: str
    n: int
    event: str
    noise: str
    module: str
    formula: str


def crossing(n: int) -> Problem:
    module = f"""t: [0..{n}] init 0; m: [-{n}..{n}] init 0;
        [] t < {n} -> 1/2: (t'=t+1) & (m'=m+1) + 1/2: (t'=t+1) & (m'=m-1);"""
    formula = "F m > 0 & m*m >= 9*t"
    return Problem("boundary crossing", n, "M >= 3*sqrt(T)", "rademacher", module, formula)


def self_normalised(n: int) -> Problem:
    """The event does not read the time, so a bounded until stands for it."""
    module = f"""q: [0..{n}] init 0; m: [-{n}..{n}] init 0;
        [] q < {n} & m > -{n} & m < {n} ->
            1/4: (q'=q+1) & (m'=m+1) + 1/2: true + 1/4: (q'=q+1) & (m'=m-1);"""
    event, formula = "Q > 0 and M/sqrt(Q) >= 2.5", f"F<={n} m > 0 & 4*m*m >= 25*q"
    return Problem("self-normalised sum, three atoms", n, event, LAZY, module, formula)


def skewed(n: int) -> Problem:
    """After k steps of 3, M is 4k - t and Q is 8k + t."""
    module = f"""t: [0..{n}] init 0; k: [0..{n}] init 0;
        [] t < {n} & k < {n} -> 3/4: (t'=t+1) + 1/4: (t'=t+1) & (k'=k+1);"""
    formula = "F 4*k > t & 4*(4*k - t)*(4*k - t) >= 25*(8*k + t)"
    return Problem("self-normalised sum, skewed", n, "M/sqrt(Q) >= 2.5", SKEWED, module, formula)


def drawdown(n: int) -> Problem:
    level = int(2.5 * math.sqrt(n))
    module = f"""d: [0..{level}] init 0;
        [] d < {level} -> 1/2: (d'=d+1) + 1/2: (d'=max(d-1, 0));"""
    return Problem(
        "drawdown", n, f"Mmax - M >= {level}", "rademacher", module, f"F<={n} d = {level}"
    )


KINDS = crossing, self_normalised, skewed, drawdown
PROBLEMS = [make(n) for make in KINDS for n in (60, 250, 1000, 3000)]


def storm(problem: Problem) -> Callable[[], float]:
    import stormpy

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.pm"
        path.write_text(f"dtmc\nmodule walk\n{problem.module}\nendmodule\n", encoding="utf-8")
        program = stormpy.parse_prism_program(str(path))
    properties = stormpy.parse_properties(f"P=? [{problem.formula}]", program)

    def check() -> float:
        model = stormpy.build_model(program, properties)
        result = stormpy.model_checking(model, properties[0], only_initial_states=True)
        return float(result[model.initial_states[0]])

    return check


def ours(problem: Problem, bound: float) -> Callable[[], float]:
    text, params = f"P({problem.event}) <= {bound:.4g}", {"n": problem.n}
    claim = mg.Claim(text, noise=problem.noise, stop="any", params=params)

    def check() -> float:
        verdict = mg.check(claim)
        if verdict.status != "proved":
            raise RuntimeError(f"{problem.name} at n = {problem.n}: {verdict.headline}")
        return float(verdict.left)

    return check


def timed(work: Callable[[], float]) -> tuple[float, float]:
    start = time.process_time()
    value = work()
    return time.process_time() - start, value


def measure() -> Iterator[Figure]:
    ours(crossing(100_000), 0.1)()  # loads the compiled loops
    ratios, differences = [], []
    for problem in PROBLEMS:
        check, theirs, own = storm(problem), [], []
        while len(own) < ROUNDS and sum(seconds for seconds, _ in theirs) < ENOUGH_SECONDS:
            theirs.append(timed(check))
            own.append(timed(ours(problem, 1.01 * theirs[0][1])))
        (peer, expected), (seconds, value) = min(theirs), min(own)
        ratios.append(seconds / peer)
        differences.append(abs(value / expected - 1))
        name = f"{problem.name}, n = {problem.n:,}: {1000 * seconds:.1f} ms"
        yield Figure(name, ratios[-1], "×", at_most=1, peer=f"Storm, {1000 * peer:,.1f} ms")
    yield Figure("geometric mean", geometric_mean(ratios), "×", at_most=0.1, peer="Storm")
    yield Figure("largest difference of values", max(differences), "relative", 1e-6, peer="Storm")

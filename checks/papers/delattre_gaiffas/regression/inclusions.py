"""Lemmas 4 to 6: the inclusions behind Theorem 1, on every path.

Each lemma bounds a probability by figures that one event lies inside another, for all t. That is
an inequality between two random numbers, which a single path can break. So these checks can see a
factor that is wrong by a few per cent, where a test of the final bound could not see one of ten.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from martingauge.checks.context import Context
from martingauge.checks.exhibits import Cell, Exhibit, Formula, Text
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.estimators.arrays import Floats
from martingauge.estimators.lepski.local import chosen
from martingauge.sim.process import Simulator

from .designs import DESIGNS, Windows, draw_windows
from .pathwise import ClosestPath, Sides, pathwise_verdict
from .quantities import Quantities, RuleConstants

N = 200
CHUNK = 500
TUNINGS = (
    RuleConstants(nu=0.5, u0=2.0, delta0=0.05),
    RuleConstants(nu=1.0, u0=1.0, delta0=0.2),
    RuleConstants(nu=2.0, u0=1.0, delta0=1.0, b=0.25),
    RuleConstants(nu=1.5, u0=4.0, delta0=0.01, alpha0=1.0, b=0.1),
)
RARE_TUNING = RuleConstants(nu=1.0, delta0=0.1)


def oracle_error(path: Quantities, factor: float = 2.0) -> Sides:
    """(24)."""
    error = np.abs(chosen(path.errors, path.oracle))
    return error / path.rate, 1 + factor * path.suprema[:, 0], path.omega


def wide_choice(path: Quantities) -> Sides:
    """(25)."""
    right = 1 + path.tuning.nu + 2 * path.suprema[:, 0]
    return path.error / path.rate, right, path.omega & (path.selected <= path.oracle)


def noise_below(path: Quantities, factor: float = 2.0) -> Sides:
    """Lemma 5 at η = H*, where it says the most."""
    right = factor * chosen(path.suprema, path.oracle + 1)
    return path.noise_below_oracle, right, path.omega & (path.noise_below_oracle > 0)


def narrow_choice(path: Quantities) -> Sides:
    """The first event of Lemma 6."""
    left = path.error / chosen(path.u, path.selected)
    return left, 1 + 2 * path.suprema[:, 0], path.omega & (path.selected > path.oracle)


def _early_stop(path: Quantities, cause: Callable[[Floats], Floats]) -> Sides:
    """A choice below H* needs large noise. The proof's t/s is at most `ratio`, and worst there."""
    early = path.omega & (path.selected > path.oracle)
    ratio = np.where(early, chosen(path.u, path.selected) / path.rate, 1.0)
    left = (path.tuning.nu - 2 / ratio) / 2
    return left, cause(ratio), early & (left > 0)


def two_branches(path: Quantities, at_oracle: float = 1.0) -> Sides:
    """The last chain of Lemma 6: the noise is large below H*, or at H*."""
    noise = np.abs(chosen(path.windows.per_point(path.windows.M), path.oracle)) / path.rate
    return _early_stop(path, lambda r: np.maximum(path.noise_below_oracle, at_oracle * noise / r))


def last_events(path: Quantities) -> Sides:
    """The second and third events of Lemma 6, with η of (27)."""
    tuning = path.tuning

    def cause(ratio: Floats) -> Floats:
        eta = (tuning.u0 / (tuning.delta0 * ratio)) ** (1 / tuning.alpha0)
        i0 = np.sum(path.windows.grid >= eta[:, None], axis=1)
        return np.asarray(2 * np.maximum(chosen(path.suprema, i0), path.suprema[:, 0] / ratio))

    return _early_stop(path, cause)


LEMMA4 = Subject(
    "theorem1-lemma4",
    "Lemma 4, path by path",
    "The error at H* is at most (1 + 2T₀)·W̄(H*), and at any Ĥ ≥ H* at most ν·W̄(H*) more.",
    "Lemma 4",
)
LEMMA5 = Subject(
    "theorem1-lemma5",
    "Lemma 5, path by path",
    "Below H*, the noise |M|/√(Lψ) is at most twice the supremum T over those bandwidths.",
    "Lemma 5",
)
LEMMA6 = Subject(
    "theorem1-lemma6",
    "Lemma 6, path by path",
    "If Ĥ < H* and the error exceeds t·W̄(H*), one of three thresholds on T is passed.",
    "Lemma 6",
)
CONTROL4 = LEMMA4.control("The error at H* is at most (1 + 1.5 T₀)·W̄(H*).", "With 1.5 T₀ for 2 T₀")
CONTROL5 = LEMMA5.control("Below H*, the noise is at most 1.98 T.", "With 1.98 T for 2 T")
CONTROL6 = LEMMA6.control(
    "A choice far below H* always comes with large noise below H*.", "Without the branch at H*"
)
#: The inequalities that make up each statement, by name.
PARTS: dict[Subject, dict[str, Callable[[Quantities], Sides]]] = {
    LEMMA4: {"(24)": oracle_error, "(25)": wide_choice},
    CONTROL4: {"(24)": partial(oracle_error, factor=1.5)},
    LEMMA5: {"η = H*": noise_below},
    CONTROL5: {"η = H*": partial(noise_below, factor=1.98)},
    LEMMA6: {
        "first event": narrow_choice,
        "two branches": two_branches,
        "last events": last_events,
    },
    CONTROL6: {"one branch": partial(two_branches, at_oracle=0.0)},
}
SUPREMUM = Formula(
    latex=r"T_i = \sup_{j \ge i} \psi(h_j)^{-1/2} \sup_{a \in I(h_j)} Z(h_j, a\psi(h_j))",
    caption="The paper's π(i, t) is the probability that this exceeds t.",
)
BUILT_DESIGN = Text(
    text="Simulated paths seldom need the branch at H*, so the built design forces it. There f = 0 "
    "and the noise is ±1: the errors cancel in the four points nearest to x, and are all +1 in the "
    "many beyond them."
)
EXHIBITS: dict[Subject, list[Exhibit]] = {
    LEMMA4: [SUPREMUM],
    LEMMA5: [SUPREMUM],
    LEMMA6: [SUPREMUM, BUILT_DESIGN],
}


def rare_branch() -> Windows:
    """Paths on which the rule stops just below H* because of the noise at H* alone."""
    X = np.repeat([[0.3, 0.9]], [4, 400], axis=1)
    noise = np.ones_like(X)
    noise[0, :2] = -1
    weight = np.arange(X.size) < np.array([[150], [250], [404]])
    X, noise = X.repeat(3, axis=0), noise.repeat(3, axis=0)
    return Windows.from_rows(X, weight.astype(float), noise, np.zeros_like(X))


def _closest(path: Quantities) -> dict[tuple[str, str], ClosestPath]:
    return {
        (claim.id, name): ClosestPath.of(sides(path))
        for claim, parts in PARTS.items()
        for name, sides in parts.items()
    }


def _simulate(
    process: Simulator, rng: np.random.Generator, size: int
) -> list[dict[tuple[str, str], ClosestPath]]:
    windows = draw_windows(process, N, rng, size)
    return [_closest(Quantities(windows, tuning)) for tuning in TUNINGS]


def run(context: Context) -> list[Verdict]:
    paths = context.by_effort(500, 3000, 50_000)
    found: dict[tuple[str, str, str], ClosestPath] = defaultdict(ClosestPath)
    for design, process in DESIGNS.items():
        key = ("theorem1-lemmas", "paths", design)
        for chunk in context.executor.chunks(partial(_simulate, process), key, paths, CHUNK):
            for by_part in chunk:
                for part, closest in by_part.items():
                    found[*part, design] += closest
    for part, closest in _closest(Quantities(rare_branch(), RARE_TUNING)).items():
        found[*part, "built"] = closest
    cases: dict[str, list[tuple[dict[str, Cell], ClosestPath]]] = defaultdict(list)
    for (name, inequality, design), closest in found.items():
        cases[name].append(({"part": inequality, "design": design}, closest))
    return [pathwise_verdict(each, N, cases[each.id], *EXHIBITS.get(each, [])) for each in PARTS]

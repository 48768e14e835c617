"""Theorem 2 and its tail bound on a user's paths, by the scenarios that `verify` uses.

The theorem is for every stopping time. So besides the end of the path, it is tried at the boundary
at which Brownian motion comes closest to it.
"""

from collections.abc import Iterator
from decimal import ROUND_FLOOR
from decimal import Context as Decimals
from itertools import count, takewhile

import numpy as np

from martingauge.checks.claims.scenarios import StoppedPaths
from martingauge.checks.context import Context
from martingauge.checks.evidence import Gap, conclude
from martingauge.checks.exhibits import Series, Table
from martingauge.checks.montecarlo.confidence import clopper_pearson
from martingauge.checks.papers.bound_cases import BoundCase, bound_verdict, closest
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array
from martingauge.theory.paper.tails import best_tail
from martingauge.theory.process import STEPS
from martingauge.theory.worst.sharper import stopping_level

from ..stability import figures, tails, theorem2
from ..stability.noise import Noise
from ..stability.scenarios import ParameterPoint, Scenario, decided, typeset
from .paths import Paths

TITLES = {"theorem2": "Theorem 2: the exponential moment", "tail": "Theorem 2: the tail"}
#: The values of a, as shares of a typical V at the end. A stopping rule gains from a small one.
A_SHARES = (0.01, 0.1, 1.0)
#: The levels of the tail are this factor apart. They end at a bound that the paths can just resolve
#: at a level far under any that a test of theirs is given.
LEVEL_RATIO, STRICTEST = 2**0.5, 1e-10
COMPARED = ("The process", "S.e.", "Worst case, at least", "Sharpened", "The paper")
LARGEST_V = 1e100  # so that its square fits floats


def not_applicable(assumption: Verdict) -> list[Verdict]:
    state = "refuted" if assumption.status == "refuted" else "undecided"
    reason = f"It does not apply, since Assumption 2 is {state} for this noise."
    conclusion = conclude([Gap(reason)])
    return [
        conclusion.verdict(id=name, title=title, method="monte-carlo", headline=reason)
        for name, title in TITLES.items()
    ]


class Martingale:
    """M = Σ s·ζ and V = Σ s² along the paths, and the values of a to try on them."""

    def __init__(self, paths: Paths, noise: Noise) -> None:
        zeta = paths.series["noise"]
        scale = paths.series.get("scale", np.ones(zeta.shape[1]))
        scale = scale if paths.running is None else scale * paths.running
        with np.errstate(over="ignore", invalid="ignore"):
            self.M = np.cumsum(scale * zeta, axis=1)
            self.V = np.broadcast_to(np.cumsum(scale**2, axis=-1), zeta.shape)
        self.noise, self.names, self.n = noise, paths.names, zeta.shape[1]
        last = self.V[:, -1]
        if not 1 / LARGEST_V < last.max() < LARGEST_V:
            fault = (
                f"has squares that add up to {last.max():.3g}. Change its unit, or take a smaller n"
            )
            raise InputError(
                f"the scale {paths.names['scale']} {fault if last.max() else 'is always 0'}."
            )
        typical = float(f"{np.median(last[last > 0]):.0e}")
        self.a_values = [float(f"{share * typical:.0e}") for share in A_SHARES]

    def scenario(self, stop: str, times: Array | int, points: list[ParameterPoint]) -> Scenario:
        rows = np.arange(len(self.M))
        ends = {"M": self.M[rows, times], "V": self.V[rows, times], STEPS: times + 1.0 + 0 * rows}
        scale = f"scale {self.names.get('scale', 1)}"
        return Scenario(StoppedPaths(self.names["noise"], ends), scale, stop, self.n, points)


def exponential_moment(martingale: Martingale, context: Context) -> Verdict:
    noise, last = martingale.noise, martingale.n - 1
    # One digit each, so that the same process in another form meets the same values.
    lams = [
        float(Decimals(1, ROUND_FLOOR).create_decimal(x * noise.lam_max)) for x in theorem2.SHARES
    ]
    scenarios = [
        martingale.scenario("fixed", last, theorem2.points(noise, martingale.a_values, lams))
    ]
    for a in martingale.a_values[:-1]:
        crossed = np.abs(martingale.M) >= stopping_level(1) * noise.sd * np.sqrt(a + martingale.V)
        times = np.where(crossed.any(axis=1), crossed.argmax(axis=1), last)
        scenarios.append(martingale.scenario("boundary", times, theorem2.points(noise, [a], lams)))
    stated = theorem2.claim(noise.alpha)
    results = decided(context, "theorem2", stated, scenarios)
    case = closest(results.cases)
    lam, reached = figures.parameter(case, "lambda"), case.decision.estimate - 1
    headline = (
        f"It held in all {len(results.cases)} cases. At λ = {lam:g} the paper allows 1 + "
        f"{case.limit - 1:.3g}, and the sharper theorem 1 + {noise.sharpened(lam):.3g}. The "
        f"process reaches 1 + {reached:.3g} ± {2 * case.decision.error:.1g}."
    )
    statement = (
        f"{theorem2.STATEMENTS[noise.alpha]} It is tried at the end of each path, and at the "
        f"boundary |M| = {stopping_level(1) * noise.sd:.3g}·√(a + V)."
    )
    subject = Subject("theorem2", TITLES["theorem2"], statement, theorem2.SOURCES[noise.alpha])
    table = _moment_table(noise, results.cases)
    few = np.geomspace(*theorem2.PLOTTED, 8) * noise.lam_max  # each is a run of the solver
    curves = (
        Series(label="sharpened", x=few, y=map(noise.sharpened, few)),
        Series(label="worst case, at least", x=few, y=map(noise.worst, few), style="dashed"),
    )
    shown = figures.details(results, *theorem2.exhibits(results, stated, noise, *curves), table)
    return bound_verdict(subject, results.cases, headline, **shown)


def _moment_table(noise: Noise, cases: list[BoundCase]) -> Table:
    rows = []
    for lam, case in figures.closest_by(cases, "lambda").items():
        setting, found = (lam, figures.parameter(case, "a"), case.labels.stop), case.decision
        bounds = noise.worst(lam), noise.sharpened(lam), case.limit - 1
        rows.append((*setting, found.estimate - 1, found.error, *bounds))
    return Table(
        title="The mean less 1, at the hardest a and stop for each λ",
        columns=("λ", "a", "Stop", *COMPARED),
        rows=tuple(rows),
        caption="The worst case is over all predictable scales and stopping times, for this noise.",
    )


def tail(martingale: Martingale, context: Context) -> Verdict:
    noise, scenarios = martingale.noise, []
    levels = list(_levels(noise, len(martingale.M)))
    for a in martingale.a_values[::2]:
        points = [tails.level(noise, a, x) for x in levels]
        # Z has reached x at some time exactly if it has where it is largest.
        peaks = np.argmax(np.abs(martingale.M) / (a + martingale.V), axis=1)
        scenarios.append(martingale.scenario("first passage", peaks, points))
    scenarios.append(martingale.scenario("fixed", martingale.n - 1, points))
    stated = tails.claim(noise.alpha)
    results = decided(context, "tail", stated, scenarios)
    passed, at_the_end = (
        [*figures.closest_by([x for x in results.cases if x.labels.stop == stop], "x").values()]
        for stop in ("first passage", "fixed")
    )
    grid = np.linspace(0, levels[-1], 400)[1:]
    least = 0.1 / len(martingale.M)
    curves = np.array([[*map(noise.sharpened_tail, grid)], noise.worst_tail(grid)])
    sharpened, worst = np.where(curves > least, curves, np.nan)
    lines = (
        Series(label="sharpened", x=grid, y=sharpened),
        Series(label="worst case, at least", x=grid, y=worst, style="dashed"),
    )
    plot = tails.tail_plot(passed + at_the_end, "P(Z ≥ x)", *lines)
    subject = Subject("tail", TITLES["tail"], tails.statement(noise.alpha), tails.SOURCE)
    shown = (typeset(stated), plot, _tail_table(noise, passed))
    return bound_verdict(
        subject, results.cases, _tail_headline(noise, results.cases), exhibits=shown
    )


def _levels(noise: Noise, paths: int) -> Iterator[float]:
    least = clopper_pearson(0, paths * 3 // 4, STRICTEST)[1]
    ladder = (float(f"{noise.sd * LEVEL_RATIO**k:.2g}") for k in count(-4))
    return takewhile(
        lambda x: best_tail(noise.alpha, x, **noise.constants).probability > least, ladder
    )


def _tail_headline(noise: Noise, cases: list[BoundCase]) -> str:
    hit = [case for case in cases if case.decision.estimate > 0]
    headline = (
        f"It held in all {len(cases)} cases, down to a bound of {min(x.limit for x in cases):.2g}."
    )
    if not hit:
        return headline
    far = max(hit, key=lambda case: (figures.parameter(case, "x"), case.decision.estimate))
    x = figures.parameter(far, "x")
    paper = "says nothing" if far.vacuous else f"allows {far.limit:.2g}"
    return (
        f"{headline} Z reached x = {x:g} on {far.decision.estimate:.2%} of the paths. There the "
        f"paper's bound {paper}, and the sharper theorem allows {noise.sharpened_tail(x):.2%}."
    )


def _tail_table(noise: Noise, cases: list[BoundCase]) -> Table:
    rows = []
    for case in cases:
        x, found = figures.parameter(case, "x"), case.decision
        bounds = (
            float(noise.worst_tail(np.array(x))),
            noise.sharpened_tail(x),
            min(case.limit, 1.0),
        )
        rows.append((x, found.estimate, found.error, *bounds))
    return Table(
        title="The probability that Z ever reaches x, at the hardest a",
        columns=("x", *COMPARED),
        rows=tuple(rows),
    )

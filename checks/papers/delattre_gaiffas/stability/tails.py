"""The tails of Z = √a·|M|/(a + V) that Markov's inequality draws from Theorem 2.

The levels run on until the bound itself is about 1e-8. The events are then far rarer, and are
reached by tilting: a ladder of tilts for one jump, and Siegmund's tilt for a first passage.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special
from scipy.optimize import brentq

from martingauge.checks.claims.claim import Claim
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Plot, Series
from martingauge.checks.papers.bound_cases import BoundCase, closest
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.sim.martingale import Martingale
from martingauge.sim.noise import tilt_range
from martingauge.sim.tilting import ladder
from martingauge.theory.laws import Law, law
from martingauge.theory.paper import tails

from . import figures
from .noise import Noise
from .scenarios import ParameterPoint, Scenario, ScenarioResults, decided, typeset
from .theorem2 import stability_claim

EVENT = "sqrt(a)*abs(M)/(a + V) >= x"
BOUNDS = {2: "(1 + c)*exp(-lambda*x**2)", 1: "(1 + c)/cosh(lambda*x)"}
WORDS = {2: "(1 + c)·exp(−λx²)", 1: "(1 + c′)/cosh(λx)"}
#: The law, the probability that one jump has Z = |ζ|/2 ≥ x, and levels. The first is the control's.
JUMPS: dict[int, tuple[str, Callable[[float], float], tuple[float, ...]]] = {
    2: ("normal", lambda x: 2 * special.ndtr(-2 * x), (2.9, 1.5, 8, 0.5, 2.2, 3.5, 13, 18.6)),
    1: ("laplace", lambda x: math.exp(-2 * x), (9.3, 3, 20, 1, 6, 12, 30, 47)),
}
#: The law, a, and the levels.
PASSAGES = {
    2: (("normal", 40.0, (1, 2, 3, 8, 18.6)), ("rademacher", 600.0, (4, 13))),
    1: (("laplace", 40.0, (1, 3, 5, 8, 15)),),
}
SHOWN = 1e-12
SOURCE = "Delattre and Gaïffas, after Theorem 2"


def claim(alpha: int) -> Claim:
    return stability_claim(f"P({EVENT}) <= {BOUNDS[alpha]}", alpha, {}, a="(0, oo)", x="[0, oo)")


def statement(alpha: int) -> str:
    return (
        f"Under Theorem 2's assumptions, P(√a·|M|/(a + V) ≥ x) ≤ {WORDS[alpha]}. "
        "Each case takes the best λ for its x."
    )


def run(context: Context, alpha: int) -> Sequence[Verdict]:
    name, probability, levels = JUMPS[alpha]
    noise, stated = law(name), claim(alpha)
    points = [
        replace(level(Noise(noise, alpha), 1.0, x), known=probability(x))
        for x in levels[: context.by_effort(3, None, None)]
    ]
    scenarios = fixed_times(noise, 1, points)
    for name, a, passed in PASSAGES[alpha]:
        for x in passed[:: context.by_effort(4, 1, 1)]:
            scenarios.append(passage(law(name), stated, level(Noise(law(name), alpha), a, x), [a]))
    results = decided(context, f"tail-alpha{alpha}", stated, scenarios)
    subject = Subject(f"tail-alpha{alpha}", f"Tail bound, α = {alpha}", statement(alpha), SOURCE)
    plot = tail_plot([x for x in results.cases if x.labels.law == str(noise)], "P(Z ≥ x)")
    return figures.verdicts(subject, results, tail_headline(results), typeset(stated), plot)


def level(noise: Noise, a: float, x: float) -> ParameterPoint:
    """The event Z ≥ x, with the λ that gives it the least bound."""
    lam = tails.best_tail(noise.alpha, x, **noise.constants).lam
    return ParameterPoint({**noise.constants, "lambda": lam, "a": a, "x": x})


def fixed_times(noise: Law, n: int, points: Sequence[ParameterPoint]) -> list[Scenario]:
    """n steps of scale 1, with tilts that reach the points' known probabilities.

    The first point is the control's. It needs many more hits, so it has a ladder of its own.
    """
    scenarios = []
    for group in ([replace(points[0], controlled=True)], points[1:]):
        depth = -math.log(min(point.known or 1 for point in group))
        martingale = Martingale(noise, tilt=ladder(noise, n, depth=depth, first=n))
        scenarios.append(
            Scenario(martingale, "one jump" if n == 1 else "constant", "fixed", n, group)
        )
    return scenarios


def passage(
    noise: Law, stated: Claim, point: ParameterPoint, a_values: Sequence[float]
) -> Scenario:
    """Stop when the claim's event first holds. For each a, that is when |M| crosses a line.

    Siegmund's tilt for a line is the θ at which log_mgf(θ)/θ is its slope. The law is symmetric.
    """
    x, end = point.params["x"], min(tilt_range(noise)[1] * (1 - 1e-12), 100.0)

    def excess(theta: float, slope: float) -> float:
        return float(noise.log_mgf(theta) / theta - slope)

    thetas = [brentq(excess, 1e-6, end, args=(x / math.sqrt(a),)) for a in a_values]
    tilts = (0.0, *thetas, *(-theta for theta in thetas)) + (0.0,) * (len(thetas) // 2)
    martingale = Martingale(
        noise, stop=stated.statement.integrands[0], params=point.params, tilt=tilts
    )
    return Scenario(
        martingale, "constant", f"first passage of {x:g}", int(3 * max(a_values)), [point]
    )


def tail_headline(results: ScenarioResults) -> str:
    cases = results.cases
    rarest = min((x.decision.estimate for x in cases if x.vacuous), default=None)
    headline = (
        f"It held in all {len(cases)} cases, down to a bound of "
        f"{min(x.limit for x in cases):.0e}, with n up to "
        f"{max(x.n for x, _ in results.by_scenario):,}. Wherever the bound is under 1, the "
        f"estimated probability is at most {closest(cases).tightness:.0e} of it."
    )
    if rarest is None:
        return headline
    return f"{headline} It is still vacuous for an event of probability {rarest:.0e}."


def tail_plot(cases: Sequence[BoundCase], y_label: str, *curves: Series) -> Plot:
    ordered = sorted(cases, key=lambda case: figures.parameter(case, "x"))
    levels = np.array([figures.parameter(case, "x") for case in ordered])
    series = [Series(label="the bound", x=levels, y=[min(x.limit, 1.0) for x in ordered]), *curves]
    for label, fixed in (("at a fixed time", True), ("at the first passage", False)):
        shown = [
            x
            for x in ordered
            if (x.labels.stop == "fixed") == fixed and x.decision.estimate > SHOWN
        ]
        series.append(figures.estimates(label, [figures.parameter(x, "x") for x in shown], shown))
    return Plot(
        title=f"The tail and its bound, for {ordered[0].labels.law} noise",
        x_label="x",
        y_label=y_label,
        y_scale="log",
        series=tuple(series),
        caption=f"Probabilities under {SHOWN:g} are estimated but not shown. {figures.BARS}",
    )


alpha2, alpha1 = partial(run, alpha=2), partial(run, alpha=1)

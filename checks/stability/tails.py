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
from martingauge.checks.montecarlo.outcomes import Outcome, closest, control, verdict
from martingauge.checks.stability import showing
from martingauge.checks.stability.theorem2 import stability_claim
from martingauge.checks.stability.trials import (
    CONTROL_STATEMENT,
    Findings,
    Point,
    Setting,
    member,
    try_claim,
    typeset,
)
from martingauge.checks.verdict import Verdict
from martingauge.sim.martingale import Martingale
from martingauge.sim.noise import tilt_range
from martingauge.sim.tilting import ladder
from martingauge.theory.laws import Law, law
from martingauge.theory.paper import tails

EVENT = "sqrt(a)*abs(M)/(a + V) >= x"
BOUNDS = {2: "(1 + c)*exp(-lambda*x**2)", 1: "(1 + c)/cosh(lambda*x)"}
WORDS = {2: "(1 + c)·exp(−λx²)", 1: "(1 + c′)/cosh(λx)"}
#: The law, the chance that one jump has Z = |ζ|/2 ≥ x, and levels. The first is the control's.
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


def claim(alpha: int) -> Claim:
    return stability_claim(f"P({EVENT}) <= {BOUNDS[alpha]}", alpha, {}, a="(0, oo)", x="[0, oo)")


def run(context: Context, alpha: int) -> Sequence[Verdict]:
    name, chance, levels = JUMPS[alpha]
    noise, stated = law(name), claim(alpha)
    points = [
        replace(_point(noise, alpha, 1.0, x), known=chance(x))
        for x in levels[: context.by_effort(3, None, None)]
    ]
    settings = fixed_times(noise, 1, points)
    for name, a, passed in PASSAGES[alpha]:
        for x in passed[:: context.by_effort(4, 1, 1)]:
            settings.append(passage(law(name), stated, _point(law(name), alpha, a, x), [a]))
    findings = try_claim(context, f"tail-alpha{alpha}", stated, settings)
    check = verdict(
        findings.outcomes,
        tail_headline(findings),
        id=f"tail-alpha{alpha}",
        title=f"Tail bound, α = {alpha}",
        statement=f"Under Theorem 2's assumptions, P(√a·|M|/(a + V) ≥ x) ≤ {WORDS[alpha]}. "
        "Each case takes the best λ for its x.",
        source="Delattre and Gaïffas, after Theorem 2",
        exhibits=(
            typeset(stated),
            tail_plot([x for x in findings.outcomes if x.labels.law == str(noise)], "P(Z ≥ x)"),
            showing.diagnostics_table(findings),
        ),
        draws=showing.draws(findings),
    )
    return check, control(check, findings.controls, CONTROL_STATEMENT)


def _point(noise: Law, alpha: int, a: float, x: float) -> Point:
    params = member(noise, alpha)
    return Point({**params, "lambda": tails.best_tail(alpha, x, **params).lam, "a": a, "x": x})


def fixed_times(noise: Law, n: int, points: Sequence[Point]) -> list[Setting]:
    """n steps of scale 1, with tilts that reach the points' known chances.

    The first point is the control's. It needs many more hits, so it has a ladder of its own.
    """
    settings = []
    for group in ([replace(points[0], controlled=True)], points[1:]):
        depth = -math.log(min(point.known or 1 for point in group))
        martingale = Martingale(noise, tilt=ladder(noise, n, depth=depth, first=n))
        settings.append(
            Setting(martingale, "one jump" if n == 1 else "constant", "fixed", n, group)
        )
    return settings


def passage(noise: Law, stated: Claim, point: Point, a_values: Sequence[float]) -> Setting:
    """Stop when the claim's event first holds. For each a, that is when |M| crosses a line.

    Siegmund's tilt for a line is the θ at which log_mgf(θ)/θ is its slope. The law is symmetric.
    """
    x, end = point.params["x"], min(tilt_range(noise)[1] * (1 - 1e-12), 100.0)

    def excess(theta: float, slope: float) -> float:
        return float(noise.log_mgf(theta) / theta - slope)

    thetas = [brentq(excess, 1e-6, end, args=(x / math.sqrt(a),)) for a in a_values]
    tilts = (0.0, *thetas, *(-theta for theta in thetas)) + (0.0,) * (len(thetas) // 2)
    martingale = Martingale(noise, stop=stated.problem.payoffs[0], params=point.params, tilt=tilts)
    return Setting(
        martingale, "constant", f"first passage of {x:g}", int(3 * max(a_values)), [point]
    )


def tail_headline(findings: Findings) -> str:
    outcomes = findings.outcomes
    rarest = min((x.decision.estimate for x in outcomes if x.vacuous), default=None)
    headline = (
        f"It held in all {len(outcomes)} cases, down to a bound of "
        f"{min(x.limit for x in outcomes):.0e}, with n up to "
        f"{max(x.n for x, _ in findings.by_setting):,}. Wherever the bound is under 1, the "
        f"estimated chance is at most {closest(outcomes).tightness:.0e} of it."
    )
    if rarest is None:
        return headline
    return f"{headline} It is still vacuous for an event of chance {rarest:.0e}."


def tail_plot(outcomes: Sequence[Outcome], y_label: str) -> Plot:
    ordered = sorted(outcomes, key=lambda outcome: showing.parameter(outcome, "x"))
    levels = np.array([showing.parameter(outcome, "x") for outcome in ordered])
    series = [Series(label="the bound", x=levels, y=[min(x.limit, 1.0) for x in ordered])]
    for label, fixed in (("at a fixed time", True), ("at the first passage", False)):
        shown = [
            x
            for x in ordered
            if (x.labels.stop == "fixed") == fixed and x.decision.estimate > SHOWN
        ]
        series.append(showing.estimates(label, [showing.parameter(x, "x") for x in shown], shown))
    return Plot(
        title=f"The tail and its bound, for {ordered[0].labels.law} noise",
        x_label="x",
        y_label=y_label,
        y_scale="log",
        series=tuple(series),
        caption=f"Chances under {SHOWN:g} were estimated too, but are not shown. {showing.BARS}",
    )


alpha2, alpha1 = partial(run, alpha=2), partial(run, alpha=1)

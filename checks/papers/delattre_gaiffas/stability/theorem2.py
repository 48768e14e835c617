"""Theorem 2: the exponential moments of √a·M/(a + V) at a stopping time, for α = 2 and α = 1.

Each law, scale and stop appears in some process, though not in every combination. The hardest case
is the worst rule from the Bellman solver. Its value, and that of one jump, are known without
drawing, so they calibrate the simulator and set the controls.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from martingauge.checks.claims.claim import Claim
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Exhibit, Formula, Plot, Series
from martingauge.checks.papers.bound_cases import BoundCase, closest
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.sim import rules
from martingauge.sim.martingale import Martingale
from martingauge.theory.language.floats import evaluate
from martingauge.theory.language.printing import text
from martingauge.theory.laws import Law, law
from martingauge.theory.paper import theorem2
from martingauge.theory.solvers.bellman import quadrature
from martingauge.theory.worst.theorem2 import worst_rule

from . import figures
from .noise import WORST_STEP, Noise
from .scenarios import ParameterPoint, Scenario, ScenarioResults, decided, typeset

PAYOFFS = {2: "exp(lambda * a*M**2/(a + V)**2)", 1: "cosh(lambda * sqrt(a)*M/(a + V))"}
RANGES = {2: f"[0, {text(theorem2.LAM_MAX.tree)})", 1: "(-mu, mu)"}
STATEMENTS = {
    2: "If E exp(μζ²) ≤ γ at each step, then for any predictable scales, any stopping time, any "
    "a > 0 and 0 ≤ λ < μ/(2(1 + γ)), E exp(λaM²/(a + V)²) ≤ 1 + c.",
    1: "If E exp(μ|ζ|) ≤ γ at each step, then for any predictable scales, any stopping time, any "
    "a > 0 and |λ| < μ, E cosh(λ√a·M/(a + V)) ≤ 1 + c′.",
}
SOURCES = {2: "Delattre and Gaïffas, Theorem 2, (14)", 1: "Delattre and Gaïffas, Theorem 2, (15)"}
#: Law, scale, stop, and the stop's level. The first law's cases are plotted against λ.
PROCESSES = {
    2: (
        ("normal", "constant", "square-root boundary", 1.3),
        ("normal", "GARCH-like", "first passage", 3.0),
        ("rademacher", "sign-chasing", "first passage", 2.0),
        ("bernoulli(0.1)", "sign-chasing", "first passage", 1.0),
        ("uniform(sqrt(3))", "kernel window", "Remark 8", 1.0),
        ("discrete([-2, 0, 1], [1/4, 1/4, 1/2])", "constant", "fixed", 0.0),
    ),
    1: (
        ("laplace", "constant", "square-root boundary", 1.5),
        ("exponential", "GARCH-like", "first passage", 3.0),
        ("poisson(2)", "kernel window", "Remark 8", 1.0),
        ("bernoulli(0.1)", "sign-chasing", "first passage", 1.0),
    ),
}
WORST_LAWS = {2: ("normal", "rademacher"), 1: ("laplace",)}
SHARES = (0.1, 0.4, 0.7)  # of the range of λ
PLOTTED = 0.03, 0.85  # shares of that range


def stability_claim(source: str, alpha: int, let: dict[str, str], **params: str) -> Claim:
    """A claim under Theorem 2's assumptions, in which `c` is its derived constant."""
    return Claim(
        source,
        noise=f"moment({alpha}, mu, gamma)",
        scale="any",
        stop="any",
        params={
            "n": "1..oo",
            "mu": "(0, oo)",
            "gamma": "(1, oo)",
            "lambda": RANGES[alpha],
            **params,
        },
        let={"c": text(theorem2.constant(alpha).tree), **let},
    )


def claim(alpha: int) -> Claim:
    return stability_claim(f"E({PAYOFFS[alpha]}) <= 1 + c", alpha, {}, a="(0, oo)")


def points(
    noise: Noise, a_values: Sequence[float], lams: Sequence[float] = ()
) -> list[ParameterPoint]:
    """Each a with each λ: by default, at some shares of its range."""
    tails = {lam: noise.envelope(lam) for lam in lams or [x * noise.lam_max for x in SHARES]}
    return [
        ParameterPoint({**noise.constants, "lambda": lam, "a": a}, tails[lam])
        for lam, a in product(tails, a_values)
    ]


def scenarios(context: Context, alpha: int) -> list[Scenario]:
    n, found = context.by_effort(40, 200, 1000), []
    for name in WORST_LAWS[alpha]:
        noise = law(name)
        first, *others = points(Noise(noise, alpha), [1.0])
        worst = worst_rule(alpha, first.params["lambda"], noise, WORST_STEP)
        first = replace(first, known=1 + worst.value, controlled=True)
        steps = len(worst.rule.lattice.variances) - 1
        martingale = Martingale(noise, worst.rule)
        found.append(Scenario(martingale, "worst rule", "worst rule", steps, [first, *others]))
    found.append(one_jump(law(WORST_LAWS[alpha][0]), alpha))
    for name, scale, stop, level in PROCESSES[alpha]:
        martingale = rules.martingale(law(name), scale, stop, level)
        tried = points(Noise(law(name), alpha), [1.0, 10.0, n])
        found.append(Scenario(martingale, scale, stop, n, tried))
    return found


def one_jump(noise: Law, alpha: int) -> Scenario:
    (z, weights), payoff = quadrature(noise), claim(alpha).statement.integrands[0]
    known: list[ParameterPoint] = []
    for point in points(Noise(noise, alpha), [1.0]):
        mean = float(evaluate(payoff, {**point.params, "M": z, "V": 1.0}) @ weights)
        known.append(replace(point, known=mean, controlled=not known))
    return Scenario(rules.martingale(noise, "one jump"), "one jump", "fixed", 3, known)


def run(context: Context, alpha: int) -> Sequence[Verdict]:
    return decide_scenarios(context, alpha, claim(alpha), scenarios(context, alpha))


def decide_scenarios(
    context: Context, alpha: int, stated: Claim, tried: Sequence[Scenario]
) -> Sequence[Verdict]:
    name = f"theorem2-alpha{alpha}"
    results = decided(context, name, stated, tried)
    return figures.verdicts(
        Subject(name, f"Theorem 2, α = {alpha}", STATEMENTS[alpha], SOURCES[alpha]),
        results,
        f"It held in all {figures.extent(results)}. The constant is about "
        f"{1 / closest(results.cases).tightness:.2g} times what the hardest of them needs.",
        *exhibits(results, stated, Noise(law(WORST_LAWS[alpha][0]), alpha)),
        figures.shares_plot(results, "excess over 1, as a share of c"),
    )


def exhibits(
    results: ScenarioResults, stated: Claim, noise: Noise, *curves: Series
) -> list[Exhibit]:
    """The claim and its constant, and a plot of the scenarios with the first one's `noise`."""
    lams = np.linspace(*PLOTTED, 60) * noise.lam_max
    bound = evaluate(stated.statement.right, {**noise.constants, "lambda": lams})
    series = [Series(label="the paper's constant", x=lams, y=bound - 1), *curves]
    name = results.by_scenario[0][0].martingale.noise
    by_rule = defaultdict[str, list[BoundCase]](list)
    for scenario, cases in results.by_scenario:
        if scenario.martingale.noise == name:
            by_rule[scenario.rules] += cases
    for label, cases in by_rule.items():
        best = figures.closest_by(cases, "lambda")
        series.append(figures.estimates(label, best.keys(), [*best.values()]))
    plot = Plot(
        title=f"The bound against the estimates, for {name} noise",
        x_label="λ",
        y_label="the mean, less 1",
        y_scale="log",
        series=tuple(series),
        caption=f"Each scale and stopping rule is shown with its hardest a. {figures.BARS}",
    )
    constant = Formula(
        latex=theorem2.constant(noise.alpha).latex, caption="The constant c, as derived."
    )
    return [typeset(stated), constant, plot]


alpha2, alpha1 = partial(run, alpha=2), partial(run, alpha=1)

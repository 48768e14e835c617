"""(28) and (29): Theorem 2 for all a in [a0, a1] at once, at the cost of half of λ and a logarithm.

The supremum needs no search: √a/(a + V) is largest at the a in the range that is nearest to V.
After n Gaussian steps with n in the range, that Z is half a standard normal, which gives the
controls.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from martingauge.checks.claims.claim import Claim
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Formula
from martingauge.checks.papers.bound_cases import closest
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.sim import rules
from martingauge.theory.laws import Law, law
from martingauge.theory.paper.tails import best_uniform_tail
from martingauge.theory.paper.theorem2 import lam_max

from . import figures, tails, theorem2
from .envelopes import gaussian_tail
from .noise import Noise
from .scenarios import ParameterPoint, Scenario, decided, typeset

NORMAL = law("normal")
RANGES = ((1.0, 4.0), (1.0, 1000.0))
PASSAGE_RANGE = (20.0, 80.0)
FACTOR = "(1 + c)*(1 + log(a1/a0))"
BEST_A = Formula(latex=r"a = \min(\max(V, a_0), a_1)", caption="The supremum is reached at this a.")


def _claim(source: str, **params: str) -> Claim:
    let = {"a": "min(max(V, a0), a1)"}
    return theorem2.stability_claim(source, 2, let, a0="(0, oo)", a1="(a0, oo)", **params)


def mean(context: Context) -> Sequence[Verdict]:
    claim = _claim(f"E(exp(lambda/2 * a*M**2/(a + V)**2)) <= {FACTOR}")
    known = [
        replace(point, known=(1 - point.params["lambda"] / 4) ** -0.5, controlled=not index)
        for index, point in enumerate(_points(NORMAL))
    ]
    scenarios = [Scenario(rules.martingale(NORMAL), "constant", "fixed", 3, known)]
    n = context.by_effort(40, 200, 1000)
    for name, scale, stop, level in theorem2.PROCESSES[2][: context.by_effort(2, 5, None)]:
        martingale = rules.martingale(law(name), scale, stop, level)
        scenarios.append(Scenario(martingale, scale, stop, n, _points(law(name))))
    results = decided(context, "uniform-in-a-mean", claim, scenarios, base=1.0)
    subject = Subject(
        "uniform-in-a-mean",
        "Uniform in a: the mean (28)",
        "Under Theorem 2's assumptions with α = 2, the mean of the largest "
        "exp(λaM²/(2(a + V)²)) over a in [a0, a1] is at most (1 + c)(1 + log(a1/a0)).",
        "Delattre and Gaïffas, (28)",
    )
    headline = (
        f"It held in all {figures.extent(results)}. The bound's excess over 1 is about "
        f"{1 / closest(results.cases).tightness:.0f} times the largest mean's."
    )
    plot = figures.shares_plot(results, "excess over 1, as a share of the bound's")
    return figures.verdicts(subject, results, headline, typeset(claim), BEST_A, plot)


def _points(noise: Law) -> list[ParameterPoint]:
    params = Noise(noise, 2).constants
    return [
        ParameterPoint(
            {**params, "lambda": lam, "a0": a0, "a1": a1}, gaussian_tail(noise, lam / 2, a1 / a0)
        )
        for lam in (share * lam_max(2, **params) for share in (0.7, 0.1))
        for a0, a1 in RANGES
    ]


def tail(context: Context) -> Sequence[Verdict]:
    claim = _claim(f"P({tails.EVENT}) <= {FACTOR}*exp(-lambda*x**2/2)", x="[0, oo)")
    levels = (2.9, 1.5, 11, 0.5, 2.2, 3.5, 8, 14, 18)[: context.by_effort(3, None, None)]
    fixed = [replace(_level(x, RANGES[0]), known=2 * special.ndtr(-2 * x)) for x in levels]
    scenarios = tails.fixed_times(NORMAL, 3, fixed)
    for x in context.by_effort((3,), (1, 2, 3, 12), (1, 2, 3, 12, 18)):
        a_values = np.geomspace(*PASSAGE_RANGE, x + 1).tolist()
        scenarios.append(tails.passage(NORMAL, claim, _level(x, PASSAGE_RANGE), a_values))
    results = decided(context, "uniform-in-a-tail", claim, scenarios)
    subject = Subject(
        "uniform-in-a-tail",
        "Uniform in a: the tail (29)",
        "The probability that √a·|M|/(a + V) ≥ x for some a in [a0, a1] is at most "
        "(1 + c)(1 + log(a1/a0))·exp(−λx²/2). Each case takes the best λ for its x.",
        "Delattre and Gaïffas, (29)",
    )
    headline = tails.tail_headline(results)
    plot = tails.tail_plot(results.cases, "P(Z ≥ x for some a)")
    return figures.verdicts(subject, results, headline, typeset(claim), BEST_A, plot)


def _level(x: float, ends: tuple[float, float]) -> ParameterPoint:
    params = {**Noise(NORMAL, 2).constants, "a0": ends[0], "a1": ends[1], "x": x}
    return ParameterPoint({**params, "lambda": best_uniform_tail(**params).lam})

"""Remark 8: a stopping time drives M/√V past any level, so a = V cannot be put in Theorem 2.

Passage takes very long, so the Brownian motion is watched at the times 1, 2, 4, ..., which are the
V of a martingale with the scale √V. The ratio is then a Gaussian autoregression, whose probability
of passage a recursion gives. That the time is finite cannot be tested; that it has more likely than
not come by a stated horizon can. At the same times the stabilised ratio must obey (14).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from martingauge.checks.claims.claim import Claim
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Formula, Plot, Series
from martingauge.checks.papers.bound_cases import BoundCase, bound_verdicts, closest
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.sim import rules
from martingauge.sim.martingale import Martingale
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import law

from . import figures, theorem2
from .noise import Noise
from .scenarios import ParameterPoint, Scenario, decided

NORMAL = law("normal")
SCALE = "sqrt(max(V, 1))"
#: Levels, each with a number of doublings by which its passage is more likely than not.
HORIZONS = {1.0: 20, 2.0: 80, 3.0: 900}
CONTROLLED = 2.0
FORMULA = Formula(latex=r"T_c = \inf\{n \ge 1 : M_n/\sqrt{V_n} \ge c\} < \infty")
SUBJECT = Subject(
    "remark8",
    "Remark 8: M/√V is not stable",
    "For each level tried, M/√V has more likely than not passed it by a stated horizon, while "
    "√a·M/(a + V) at that stopping time still obeys Theorem 2.",
    "Delattre and Gaïffas, Remark 8",
)
CLAIM = Claim(
    "P(M < level*sqrt(V)) <= 1/2",
    noise="normal",
    scale=SCALE,
    stop=rules.STOPS["Remark 8"],
    params={"level": list(HORIZONS), "n": list(HORIZONS.values())},
)


def waiting_probabilities(level: float, n: int) -> Array:
    """The probability that the ratio has stayed under `level`, after each of n steps."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    half = (level + 9) / 2
    ratio, weights = level - half + half * nodes, half * weights
    moves = np.exp(-((ratio[:, None] - ratio / np.sqrt(2)) ** 2)) / np.sqrt(np.pi) * weights
    density, probabilities = np.exp(-(ratio**2) / 2) / np.sqrt(2 * np.pi), []
    for _ in range(n):
        probabilities.append(density @ weights)
        density = moves @ density
    return np.array(probabilities)


def run(context: Context) -> Sequence[Verdict]:
    scenarios = []
    for level, n in HORIZONS.items():
        martingale = Martingale(NORMAL, SCALE, rules.STOPS["Remark 8"], params={"level": level})
        point = ParameterPoint(
            {"level": level}, None, waiting_probabilities(level, n)[-1], level == CONTROLLED
        )
        scenarios.append(Scenario(martingale, "V doubles", f"M/√V ≥ {level:g}", n, [point]))
    first, second = (replace(context, error_budget=x) for x in context.error_budget.split(2))
    passed = decided(first, "remark8", CLAIM, scenarios)
    points = theorem2.points(Noise(NORMAL, 2), [1.0, 100.0])
    bounded = [replace(x, points=points) for x in scenarios[:2]]
    stable = decided(second, "remark8 (14)", theorem2.claim(2), bounded)
    top, n = max(HORIZONS.items())
    return bound_verdicts(
        SUBJECT,
        passed.cases + stable.cases,
        passed.controls,
        f"M/√V passed {top:g} on {1 - passed.cases[-1].decision.estimate:.0%} of paths by "
        f"V = 2^{n - 1}, though at any one time it does so on {special.ndtr(-top):.2%}. At such "
        "stopping times the stabilised ratio used at most "
        f"{closest(stable.cases).tightness:.1%} of Theorem 2's constant.",
        tightness=None,  # the 1/2 is ours, so it has no slack
        **figures.details(stable, FORMULA, _plot(passed.cases)),
    )


def _plot(cases: Sequence[BoundCase]) -> Plot:
    longest = max(HORIZONS.values())
    series = [
        Series(
            label=f"c = {level:g}, by recursion",
            x=np.arange(1, longest + 1),
            y=waiting_probabilities(level, longest),
        )
        for level in (*HORIZONS, 4.0)
    ]
    return Plot(
        title="The probability that M/√V has not yet passed c",
        x_label="n, where V = 2ⁿ⁻¹",
        y_label="P(T > n)",
        x_scale="log",
        series=(*series, figures.estimates("simulated", HORIZONS.values(), cases)),
        caption=f"Every curve tends to 0, the later the higher its level. {figures.BARS}",
    )

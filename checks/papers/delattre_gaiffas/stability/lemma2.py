"""Lemma 2: E exp(mζ² + ρζ) under a bound on E exp(μζ²), by quadrature and by simulation.

The two routes share only the claim, so each checks the other. The hardest law of the class, from
the linear programme, is among the cases.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from martingauge.checks.claims.claim import Claim
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Plot, Series
from martingauge.checks.montecarlo import Decision
from martingauge.checks.papers.bound_cases import BoundCase, bound_verdicts, closest, control_limit
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Case, Verdict
from martingauge.sim.martingale import Martingale
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.printing import text
from martingauge.theory.laws import Law, law
from martingauge.theory.paper import lemma2
from martingauge.theory.solvers.bellman import quadrature
from martingauge.theory.worst.lemma2 import worst_case

from . import figures
from .noise import Noise
from .scenarios import ParameterPoint, Scenario, decided, typeset

CLAIM = Claim(
    f"E(exp(m*M**2 + rho*M)) <= {text(lemma2.BOUND.tree)}",
    noise="moment(2, mu, gamma)",
    params={"n": 1, "mu": "(0, oo)", "gamma": "(1, oo)", "m": "[0, mu)", "rho": "(-oo, oo)"},
)
STATEMENT = (
    "If ζ is centred and E exp(μζ²) ≤ γ, then for all ρ and all m in [0, μ), "
    "E exp(mζ² + ρζ) ≤ exp((1 + 2γ)(ρ² + m) / (2(μ − m)))."
)
SOURCE = "Delattre and Gaïffas, Lemma 2"
FORMULA = typeset(CLAIM, "After one step of scale 1, M is ζ.")
LAWS = (
    "normal",
    "uniform(sqrt(3))",
    "rademacher",
    "bernoulli(0.05)",
    "discrete([-3, 1], [1/4, 3/4])",
)
LEAST_DENSITY = 1e-280  # the payoff is large where the density is small, so quadrature goes far out


def by_quadrature(context: Context) -> Sequence[Verdict]:
    cases = [_integrated(*case) for case in _grid(context.by_effort(3, 5, 11))]
    normal, controls = law("normal"), []
    for m, rho in ((0.1, 0.5), (0.3, -1.0)):
        truth = np.exp(rho**2 / (2 * (1 - 2 * m))) / np.sqrt(1 - 2 * m)
        controls.append(_integrated(normal, {"m": m, "rho": rho}, control_limit(truth, 1.0)))
    subject = Subject("lemma2-quadrature", "Lemma 2, by quadrature", STATEMENT, SOURCE)
    headline = (
        f"It held in all {len(cases)} cases, the hardest law of a class among them. The mean's "
        f"excess over 1 was at most {closest(cases).tightness:.1%} of the bound's."
    )
    return bound_verdicts(subject, cases, controls, headline, "numeric", exhibits=[FORMULA])


def by_simulation(context: Context) -> Sequence[Verdict]:
    scenarios = []
    for noise in map(law, LAWS[: context.by_effort(2, None, None)]):
        suited = Noise(noise, 2).constants
        points = [
            _point(noise, {**suited, "m": min(suited["mu"] / 4, 0.1), "rho": rho}, rho == 0.5)
            for rho in (-1.0, -0.5, 0.0, 0.5, 1.0)
        ]
        scenarios.append(Scenario(Martingale(noise), "one step", "one step", 1, points))
    results = decided(context, "lemma2-simulation", CLAIM, scenarios, base=1.0)
    return figures.verdicts(
        Subject("lemma2-simulation", "Lemma 2, by simulation", STATEMENT, SOURCE),
        results,
        f"It held in all {len(results.cases)} cases, over {len(scenarios)} noise laws, and "
        "every estimate agrees with quadrature. The mean's excess over 1 was at most "
        f"{closest(results.cases).tightness:.1%} of the bound's.",
        FORMULA,
        _plot(results.by_scenario[0][1]),
        figures.shares_plot(results, "excess over 1, as a share of the bound's"),
    )


def _grid(steps: int) -> Iterator[tuple[Law, dict[str, float]]]:
    shares, rhos = np.linspace(0, 0.8, steps), (-2.0, -0.1, 0.5, 2.0)
    for noise in map(law, LAWS):
        suited = Noise(noise, 2).constants
        for share, rho in product(shares, rhos):
            yield noise, {**suited, "m": share * suited["mu"], "rho": rho}
    for m, rho in ((0.0, 0.1), (0.01, 0.0), (0.1, 0.5)):
        params = {"mu": 0.375, "gamma": 2.0, "m": m, "rho": rho}
        yield law(str(worst_case(m, rho, params["mu"], params["gamma"]).law)), params


def _atoms(noise: Law, params: dict[str, float], points: int = 2001) -> tuple[Array, Array]:
    """The payoff's values and their weights."""
    z, weights = quadrature(noise, points, LEAST_DENSITY)
    return evaluate(CLAIM.statement.integrands[0], {**params, "M": z}), weights


def _integrated(noise: Law, params: dict[str, float], limit: float | None = None) -> BoundCase:
    limit = float(evaluate(CLAIM.statement.right, params)) if limit is None else limit
    coarse, value = (float(np.dot(*_atoms(noise, params, points))) for points in (1001, 2001))
    error = abs(value - coarse) + 1e-14 * value
    labels = Case(parameters=dict(params), law=str(noise))
    return BoundCase(labels, limit, Decision.computed(value, error, limit), base=1.0)


def _point(noise: Law, params: dict[str, float], controlled: bool) -> ParameterPoint:
    values, weights = _atoms(noise, params)
    controlled = controlled and noise.family.symmetric
    return ParameterPoint(
        params, partial(_beyond, values, weights), float(values @ weights), controlled
    )


def _beyond(values: Array, weights: Array, level: Array) -> Array:
    return np.asarray(np.maximum(values - level[:, None], 0.0) @ weights)


def _plot(cases: Sequence[BoundCase]) -> Plot:
    noise = law(cases[0].labels.law)
    params = {name: figures.parameter(cases[0], name) for name in ("mu", "gamma", "m")}
    rhos = np.linspace(-1.1, 1.1, 45)
    bound = evaluate(CLAIM.statement.right, {**params, "rho": rhos})
    truth = np.array([np.dot(*_atoms(noise, {**params, "rho": rho})) for rho in rhos])
    return Plot(
        title=f"Noise {noise}, with μ = {params['mu']:.3g} and m = {params['m']:.3g}",
        x_label="ρ",
        y_label="E exp(mζ² + ρζ) − 1",
        y_scale="log",
        series=(
            Series(label="Lemma 2's bound", x=rhos, y=bound - 1),
            Series(label="quadrature", x=rhos, y=truth - 1, style="dashed"),
            figures.estimates("simulated", [figures.parameter(x, "rho") for x in cases], cases),
        ),
        caption=figures.BARS,
    )

"""Assumption 2: the noise is a martingale difference, with a conditional exponential moment.

It is never called proved. The lines may show it, but they are read in floats and by SymPy, and not
by the kernel. Draws cannot show it at all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from martingauge.checks.context import Context
from martingauge.checks.evidence import Evidence, Gap, Support, conclude
from martingauge.checks.exhibits import Formula, Plot, Series
from martingauge.checks.guarantees import DETECTABLE_VIOLATION
from martingauge.checks.papers.subject import Subject, counterexample
from martingauge.checks.verdict import Case, Method, Verdict
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array

from ..stability.noise import Noise
from .dependence import Dependence
from .derived import Derivation, derive, objections
from .paths import Paths
from .tail_fit import Tail, fitted_noise

SOURCE = "Delattre and Gaïffas, Assumption 2"
FORMULA = Formula(
    latex=r"\mathbb{E}[\zeta_k \mid \mathcal{G}_{k-1}] = 0, \qquad "
    r"\mathbb{E}[\exp(\mu|\zeta_k|^\alpha) \mid \mathcal{G}_{k-1}] \le \gamma"
)
#: Fewer values than this have no tail to fit. They would resolve a mean of 8% of their size.
FEWEST_VALUES = 5_000
#: From this shape on a tail has no variance, and is heavy whatever the lines seem to say.
NO_VARIANCE = 0.5
SIZES = 1e-50, 1e50  # of the noise, so that its fourth powers fit floats


@dataclass(frozen=True)
class Assumption:
    """The verdict and, if it is supported, the `noise`. Estimated ones have `limits` for γ."""

    verdict: Verdict
    noise: Noise | None = None
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class _Finding:
    """What one source shows. Unless its evidence is against the assumption, it has a `noise`."""

    evidence: Sequence[Evidence]
    noise: Noise | None = None
    limits: tuple[float, float] | None = None
    words: str = ""


def decide(paths: Paths, context: Context) -> Assumption:
    """From the process's lines if they settle the question, and otherwise from its paths."""
    name, series = paths.names["noise"], paths.series["noise"]
    values = series.ravel() if paths.running is None else series[paths.running]
    if not SIZES[0] < (largest := np.abs(values).max(initial=0)) < SIZES[1]:
        fault = f"reaches {largest:.3g}. Change its unit" if largest else "is 0 in every draw"
        raise InputError(f"the noise {name} {fault}.")
    size = math.sqrt(values @ values / len(values))
    known = derive(paths.lines, size) if paths.lines else objections(paths, size)
    plots = [_tail_plot(values, size)]
    if known.refutation or (known.noise and not known.doubts):
        words = "That follows from its conditional law."
        found = _Finding([*known.evidence, Support()], known.noise, words=words)
        return _assumption(paths, found, "symbolic", plots)
    past = Dependence(paths, size)
    found = _from_draws(past, known, context.error_budget.spend())
    found = replace(found, evidence=[*known.evidence, *found.evidence])
    return _assumption(paths, found, "monte-carlo", [*plots, past.plot()])


def _assumption(paths: Paths, found: _Finding, method: Method, plots: list[Plot]) -> Assumption:
    name, conclusion = paths.names["noise"], conclude(found.evidence)
    statement = (
        f"Given the past, {name} has the mean 0 and E exp(μ|{name}|^α) ≤ γ, with the same α, μ and "
        f"γ at each of {paths.n:,} steps."
    )
    subject = Subject("assumption2", "Assumption 2: the noise", statement, SOURCE)
    verdict = partial(conclusion.verdict, **vars(subject), method=method)
    if (witness := conclusion.witness) is not None:
        sides = {"left": witness.left, "right": witness.right}
        return Assumption(verdict(headline=witness.note, exhibits=(FORMULA, *plots), **sides))
    if conclusion.reason or (noise := found.noise) is None:
        headline = f"It is undecided: {conclusion.reason}."
        return Assumption(verdict(headline=headline, exhibits=(FORMULA, *plots)))
    mu, gamma = noise.constants["mu"], noise.constants["gamma"]
    low, high = found.limits or (gamma, gamma)
    between = f" (from {low:.4g} to {high:.4g})" if found.limits else ""
    case = Case(
        parameters={"alpha": noise.alpha, "mu": mu, "gamma": gamma},
        left=gamma,
        left_error=max(gamma - low, high - gamma),
    )
    supported = verdict(
        headline=f"It holds with α = {noise.alpha}, μ = {mu:.4g} and γ = {gamma:.4g}{between}. "
        + found.words,
        cases=[case],
        exhibits=(FORMULA, _moment_plot(noise), *plots),
    )
    return Assumption(supported, noise, found.limits)


def _from_draws(past: Dependence, known: Derivation, level: float) -> _Finding:
    """The draws' evidence on whatever the lines left open. It is false with at most this chance."""
    if not known.centred and (case := past.mean_off_zero(level / 2)):
        return _Finding([counterexample(case)])
    if (count := len(past.values)) < FEWEST_VALUES:
        few = f"there are too few draws: {count:,} values, where {FEWEST_VALUES:,} are needed"
        return _Finding([Gap(few)])
    tail = Tail(past.values)
    if not known.bounded and (against := _against_the_tail(past, tail, known, level / 2)):
        return _Finding([against])
    alpha = 2 if known.bounded or (tail.is_gaussian and not known.growth.rules_out(2)) else 1
    fitted, source = fitted_noise(past.values, alpha, past.size), "the draws"
    if widest := past.widest():
        worst = fitted_noise(widest[1], alpha, past.size)
        if worst.noise.moment(fitted.noise.constants["mu"]) > fitted.high:
            fitted, source = worst, f"the draws in which the noise is widest: where {widest[0]}"
    resolution = 0.0 if known.centred else past.resolution(level / 2)
    mean = f"An overall mean of {resolution:.2%} of the noise's size would have been found"
    mean = "Its conditional law has the mean 0" if known.centred else mean
    return _Finding(
        [Support(low_power=resolution > DETECTABLE_VIOLATION)],
        fitted.noise,
        (fitted.low, fitted.high),
        f"These are estimated from {source}. {mean}. Draws alone can never prove the assumption.",
    )


def _against_the_tail(
    past: Dependence, tail: Tail, known: Derivation, level: float
) -> Evidence | None:
    is_heavy = tail.is_heavy(level)
    fit = tail.power if is_heavy else tail.fit
    seen = (
        f"the largest {fit.count:,} of {tail.total:,} values fall off like a power, with the shape "
        f"ξ = {fit.shape:.2f} ± {2 * fit.error:.2f}, where an exponential tail has 0"
    )
    if is_heavy and (fit.shape > NO_VARIANCE or not known.growth.seems_light):
        note = f"The tail is too heavy, if it goes on as in the draws: {seen}."
        return counterexample(Case(left=fit.shape, left_error=2 * fit.error, right=0, note=note))
    if not fit.is_light:
        return Gap(f"its tail may be too heavy: {seen}; more draws may tell")
    if place := past.still_growing():
        return Gap(
            f"its spread still grows where {place}, at the edge of the draws, so no one μ and γ "
            "may serve every step; give the spread as the scale, or fix the parameters that set it"
        )
    return None


def _tail_plot(values: Array, size: float) -> Plot:
    ranks = np.unique(np.geomspace(1, len(values), 60).astype(int))
    x = np.sort(np.abs(values))[-ranks]
    grid = np.linspace(0, x.max(), 60)
    curves = {
        "normal": special.erfc(grid / size / math.sqrt(2)),
        "Laplace": np.exp(-grid / size * math.sqrt(2)),
    }
    shown = (
        Series(label=name, x=grid, y=np.where(y * len(values) > 0.3, y, np.nan))
        for name, y in curves.items()
    )
    return Plot(
        title="The noise's tail",
        x_label="x",
        y_label="P(|ζ| ≥ x)",
        y_scale="log",
        series=(*shown, Series(label="drawn", x=x, y=ranks / len(values), style="points")),
        caption="The two laws have the noise's size. A tail that bends down serves α = 2, and a "
        "straight one α = 1. One that bends up is too heavy.",
    )


def _moment_plot(noise: Noise) -> Plot:
    mu, gamma = noise.constants["mu"], noise.constants["gamma"]
    mus = mu * np.linspace(0, 1.25, 26)[1:]
    return Plot(
        title="The least γ for each μ",
        x_label="μ",
        y_label="γ",
        series=(
            Series(label="γ(μ)", x=mus, y=map(noise.moment, mus)),
            Series(label="the best pair", x=[mu], y=[gamma], style="points"),
        ),
        caption="The best pair gives Theorem 2 the widest range of λ for α = 2, and the least "
        "constant for α = 1.",
    )

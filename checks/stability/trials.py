"""Try one of the paper's claims on a list of processes.

The payoff and the bound are read from the claim's own tree. Each process is drawn once, and its
paths serve every value of the parameters, and the controls too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from martingauge.checks.claims.claim import Claim
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Formula
from martingauge.checks.montecarlo import Bound, Sample, Sizes, decide
from martingauge.checks.montecarlo.bounds import MARGIN
from martingauge.checks.montecarlo.outcomes import Outcome, control_limit
from martingauge.checks.verdict import Case
from martingauge.sim.martingale import LOG_WEIGHT, Martingale
from martingauge.theory.language import Node, parse
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.printing import latex
from martingauge.theory.laws import Law
from martingauge.theory.paper import moments

#: The truth is 11% over a control. Draws that find 7% nine times in ten all but never miss that.
CONTROL_MARGIN = 0.07
CONTROL_STATEMENT = "The same bound, set 10% under a value known by other means."
STATISTICS = ("M", "V")


@dataclass(frozen=True)
class Point:
    """Values of the parameters. `tail` bounds the payoff's tail, and `known` is its true mean."""

    params: Mapping[str, float]
    tail: Callable[[Array], Array] | None = None
    known: float | None = None
    controlled: bool = False


@dataclass(frozen=True)
class Setting:
    """A process, with the names of its scale and its stop, run for at most n steps."""

    martingale: Martingale
    scale: str
    stop: str
    n: int
    points: Sequence[Point] = ()

    @property
    def label(self) -> str:
        rules = self.scale if self.scale == self.stop else f"{self.scale}, {self.stop}"
        return f"{self.martingale.noise}: {rules}"


@dataclass(frozen=True)
class Findings:
    by_setting: list[tuple[Setting, list[Outcome]]] = field(default_factory=list)
    controls: list[Outcome] = field(default_factory=list)

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for _, outcomes in self.by_setting for outcome in outcomes]


def member(noise: Law, alpha: int) -> dict[str, float]:
    """The class that suits the law best."""
    mu = moments.best_mu(noise, alpha)
    return {"mu": mu, "gamma": moments.moment(noise, alpha, mu)}


def typeset(claim: Claim, caption: str = "") -> Formula:
    """The claim as written, with its abbreviations."""
    return Formula(latex=latex(parse(claim.claim)), caption=caption)


def try_claim(
    context: Context,
    name: str,
    claim: Claim,
    settings: Sequence[Setting],
    *,
    base: float = 0.0,
    floor: float = 0.0,
) -> Findings:
    """The claim bounds one mean or chance. Its payoff is at least `floor`, and `base` at M = 0."""
    (term,), (payoff,) = claim.problem.terms, claim.problem.payoffs
    chance, findings = term.op == "P", Findings()
    sizes = context.by_effort(
        Sizes(2_000, 4_000, 512_000),
        Sizes(4_000, 16_000, 1_024_000),
        Sizes(16_000, 256_000, 16_384_000),
    )
    for index, setting in enumerate(settings):
        martingale = setting.martingale
        rows = [
            (point, float(evaluate(claim.problem.right, point.params)), MARGIN)
            for point in setting.points
        ]
        rows += [
            (replace(point, known=None), control_limit(point.known, base), CONTROL_MARGIN)
            for point in setting.points
            if point.controlled and point.known is not None
        ]
        bounds = [
            Bound.chance(limit, followed=any(martingale.tilts), margin=margin * limit)
            if chance
            else Bound(limit, floor, tail=point.tail, margin=margin * (limit - base))
            for point, limit, margin in rows
        ]
        task = partial(_payoffs, martingale, setting.n, payoff, [x.params for x, _, _ in rows])
        budget = context.budget / len(settings)
        chunked = replace(sizes, chunk=max(4_000, 32_000 // setting.n))
        decisions = decide(
            context.executor, (name, index), task, bounds, budget, chunked, martingale.max_weight
        )
        outcomes = [
            Outcome(_labels(setting, point), limit, decision, base, point.known, chance)
            for (point, limit, _), decision in zip(rows, decisions, strict=True)
        ]
        findings.by_setting.append((setting, outcomes[: len(setting.points)]))
        findings.controls.extend(outcomes[len(setting.points) :])
    return findings


def _payoffs(
    martingale: Martingale,
    n: int,
    payoff: Node,
    points: Sequence[Mapping[str, float]],
    rng: np.random.Generator,
    size: int,
) -> Sample:
    drawn = martingale.draw(rng, size, n, (*STATISTICS, LOG_WEIGHT))
    values = [evaluate(payoff, {**drawn, **params}) for params in points]
    return Sample(values, drawn[LOG_WEIGHT] if any(martingale.tilts) else None)


def _labels(setting: Setting, point: Point) -> Case:
    return Case(
        parameters={**point.params, "n": setting.n},
        law=str(setting.martingale.noise),
        scale=setting.scale,
        stop=setting.stop,
    )

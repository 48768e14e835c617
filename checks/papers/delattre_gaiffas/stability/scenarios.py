"""The scenarios on which the engine tests one of the paper's claims, and their controls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.scenarios import FixedScenarios, Instance, StoppedPaths
from martingauge.checks.context import Context
from martingauge.checks.exhibits import Formula
from martingauge.checks.papers.bound_cases import BoundCase, control_limit
from martingauge.checks.verdict import Case
from martingauge.sim.martingale import Martingale
from martingauge.theory.language import parse
from martingauge.theory.language.floats import Array
from martingauge.theory.language.printing import latex

#: The margin of a control's test. The true violation is far larger, so it is all but never missed.
CONTROL_MARGIN = 0.07


@dataclass(frozen=True)
class ParameterPoint:
    """Values of the parameters. `tail` bounds the payoff's tail, and `known` is its true mean."""

    params: Mapping[str, float]
    tail: Callable[[Array], Array] | None = None
    known: float | None = None
    controlled: bool = False


@dataclass(frozen=True)
class Scenario:
    """A process, with the names of its scale and its stop, run for at most n steps."""

    martingale: Martingale | StoppedPaths
    scale: str
    stop: str
    n: int
    points: Sequence[ParameterPoint] = ()

    @property
    def rules(self) -> str:
        return self.scale if self.scale == self.stop else f"{self.scale}, {self.stop}"

    @property
    def label(self) -> str:
        return f"{self.martingale.noise}: {self.rules}"


@dataclass(frozen=True)
class ScenarioResults:
    """The decided cases of each scenario, and those of the controls."""

    by_scenario: list[tuple[Scenario, list[BoundCase]]] = field(default_factory=list)
    controls: list[BoundCase] = field(default_factory=list)

    @property
    def cases(self) -> list[BoundCase]:
        return [case for _, cases in self.by_scenario for case in cases]


def typeset(claim: Claim, caption: str = "") -> Formula:
    """The claim as written, with its abbreviations."""
    return Formula(latex=latex(parse(claim.claim)), caption=caption)


def decided(
    context: Context,
    name: str,
    claim: Claim,
    scenarios: Sequence[Scenario],
    base: float | None = None,
) -> ScenarioResults:
    """Hand the scenarios to the engine. A controlled point is added again, with a false limit."""
    engine, results = FixedScenarios(claim, context, base), ScenarioResults()
    budgets = context.error_budget.split(len(scenarios))
    for index, (scenario, budget) in enumerate(zip(scenarios, budgets, strict=True)):
        rows = [(x, x.known, Instance(x.params, x.tail)) for x in scenario.points]
        rows += [
            (
                x,
                None,
                Instance(x.params, x.tail, control_limit(x.known, engine.offset), CONTROL_MARGIN),
            )
            for x in scenario.points
            if x.controlled and x.known is not None
        ]
        instances = [instance for _, _, instance in rows]
        found = engine.decide(scenario.martingale, scenario.n, instances, (name, index), budget)
        cases = [
            BoundCase(
                _labels(scenario, point), *decision, engine.offset, known, engine.is_probability
            )
            for (point, known, _), decision in zip(rows, found, strict=True)
        ]
        results.by_scenario.append((scenario, cases[: len(scenario.points)]))
        results.controls.extend(cases[len(scenario.points) :])
    return results


def _labels(scenario: Scenario, point: ParameterPoint) -> Case:
    return Case(
        parameters={**point.params, "n": scenario.n},
        law=str(scenario.martingale.noise),
        scale=scenario.scale,
        stop=scenario.stop,
    )

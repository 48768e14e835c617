"""The figures, tables and verdicts that the stability checks share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from martingauge.checks.exhibits import Cell, Exhibit, Plot, Series, Table
from martingauge.checks.montecarlo.diagnostics import diagnose, pareto_k
from martingauge.checks.papers.bound_cases import BoundCase, bound_verdicts, closest
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict

from .scenarios import ScenarioResults

KEPT_DRAWS = 4_000
TILTED = " † This upper limit rests on the tilts having reached the paths that matter."
BARS = "Bars span two standard errors either way."


def parameter(case: BoundCase, name: str) -> float:
    return float(case.labels.parameters[name] or 0)


def closest_by(cases: Sequence[BoundCase], name: str) -> dict[float, BoundCase]:
    """For each value of a parameter, in rising order, the case closest to violation."""
    values = sorted({parameter(case, name) for case in cases})
    return {x: closest([case for case in cases if parameter(case, name) == x]) for x in values}


def estimates(label: str, x: Iterable[float | str], cases: Sequence[BoundCase]) -> Series:
    """The estimates less their base, with error bars."""
    y = np.array([case.decision.estimate - case.base for case in cases])
    bars = np.array([2 * case.decision.error for case in cases])
    return Series(label=label, x=x, y=y, low=y - bars, high=y + bars, style="points")


def shares_plot(results: ScenarioResults, y_label: str) -> Plot:
    """How much of the bound each process uses, in its own closest case."""
    tightest = [closest(cases) for _, cases in results.by_scenario]
    numbers = range(1, len(tightest) + 1)
    y = np.array([case.tightness for case in tightest])
    bars = np.array([2 * x.decision.error / (x.limit - x.base) for x in tightest])
    return Plot(
        title="The share of the bound that each process reaches",
        x_label="process, as numbered in the table",
        y_label=y_label,
        y_scale="log",
        series=(
            Series(label="bound", x=numbers, y=np.ones(len(y)), style="dashed"),
            Series(label="simulated", x=numbers, y=y, low=y - bars, high=y + bars, style="points"),
        ),
        caption=BARS,
    )


def diagnostics_table(results: ScenarioResults) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for index, (scenario, cases) in enumerate(results.by_scenario, 1):
        case = closest(cases)
        found = case.decision
        sides = (x - case.base for x in (found.estimate, found.high, case.limit))
        diagnostics = (diagnose(found.pilot).standard_error, pareto_k(found.largest, found.draws))
        label = f"{index}. {scenario.label}" + ("" if found.certain else " †")
        rows.append((label, found.draws, *sides, *diagnostics))
    less = " less 1" if results.cases[0].base else ""
    return Table(
        title=f"Each process in its closest case: the two sides{less}",
        columns=(
            "Process",
            "Paths",
            "Estimate",
            "Upper limit",
            "Bound",
            "Pilot's s.e.",
            "Pareto k",
        ),
        rows=tuple(rows),
        caption="The last two columns are ArviZ's. Pareto k is left out where the largest values "
        "are tied. It counts only where no bound on the tail is known, and then only as a veto."
        + (TILTED if any(str(row[0]).endswith("†") for row in rows) else ""),
    )


def verdicts(
    subject: Subject, results: ScenarioResults, headline: str, *exhibits: Exhibit
) -> list[Verdict]:
    """The verdicts on a claim and its control, with diagnostics after the other exhibits."""
    shown = details(results, *exhibits)
    return bound_verdicts(subject, results.cases, results.controls, headline, **shown)


def details(results: ScenarioResults, *exhibits: Exhibit) -> dict[str, Any]:
    """A verdict's exhibits, and the pilot's payoffs in each process's closest case."""
    draws = {
        f"process_{index}": closest(cases).decision.pilot[:KEPT_DRAWS]
        for index, (_, cases) in enumerate(results.by_scenario, 1)
    }
    return {"exhibits": (*exhibits, diagnostics_table(results)), "draws": draws}


def extent(results: ScenarioResults) -> str:
    scenarios = [scenario for scenario, _ in results.by_scenario]
    laws = len({str(scenario.martingale.noise) for scenario in scenarios})
    return (
        f"{len(results.cases)} cases, over {len(scenarios)} processes and {laws} noise "
        f"{'law' if laws == 1 else 'laws'}, with n up to {max(x.n for x in scenarios):,}"
    )

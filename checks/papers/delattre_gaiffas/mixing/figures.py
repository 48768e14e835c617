"""The figures and tables of Proposition 1."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from martingauge.checks.exhibits import Exhibit, Plot, Series, Table
from martingauge.checks.montecarlo.confidence import clopper_pearson
from martingauge.checks.montecarlo.diagnostics import diagnose
from martingauge.theory.language.floats import Array
from martingauge.theory.paper import coupling

from .bandwidth import failures
from .ratios import RatioSample

LEAST_SHOWN = 1e-8


def first_curve(runs: Sequence[RatioSample]) -> list[RatioSample]:
    return [run for run in runs if run.label == runs[0].label]


def spread(label: str, ns: Sequence[float], ratios: Sequence[Array]) -> Series:
    """Medians, with bars from the 5% to the 95% quantile."""
    low, middle, high = np.array(
        [np.quantile(x, [0.05, 0.5, 0.95], method="lower") for x in ratios]
    ).T
    return Series(label=label, x=ns, y=middle, low=low, high=high, style="points")


def probabilities(label: str, ns: Sequence[int], ratios: Sequence[Array]) -> Series:
    """The shares of failures, with 95% intervals."""
    low, high = np.array([clopper_pearson(failures(x), len(x), 0.025) for x in ratios]).T
    shares = [failures(x) / len(x) for x in ratios]
    return Series(label=label, x=ns, y=shares, low=low, high=high, style="points")


def exhibits(runs: Sequence[RatioSample], inside: Mapping[str, Array]) -> Iterator[Exhibit]:
    """`inside` says for each process where some of its paths lie in the largest window."""
    yield ratio_plot(runs)
    yield bound_plot(first_curve(runs))
    yield _table(runs, inside)


def ratio_plot(runs: Sequence[RatioSample]) -> Plot:
    series = []
    for index, name in enumerate(dict.fromkeys(run.name for run in runs)):
        curve = first_curve([run for run in runs if run.name == name])
        ns = [run.n * 1.15**index for run in curve]
        series.append(spread(curve[0].label, ns, [run.ratios for run in curve]))
    return Plot(
        title="The random rate over the deterministic one",
        x_label="n",
        y_label="w(H_w) / w(h_w)",
        x_scale="log",
        series=tuple(series),
        caption="Medians, with bars from the 5% to the 95% quantile, set a little apart along n. "
        "Proposition 1 allows anything from 1/4 to 4.",
    )


def bound_plot(curve: Sequence[RatioSample]) -> Plot:
    beta, rates = curve[-1].beta, curve[-1].rates
    ns = np.geomspace(curve[0].n, curve[-1].n, 19).round()
    series = []
    for label, route in (
        ("the paper's route", coupling.paper_route),
        ("a sharper route", coupling.sharper_route),
    ):
        bounds = np.array([route(rates, int(n), beta).failure for n in ns])
        series.append(Series(label=label, x=ns, y=np.where(bounds >= LEAST_SHOWN, bounds, np.nan)))
    limits = [clopper_pearson(failures(run.ratios), len(run.ratios), 0.05)[1] for run in curve]
    limits = [x if x < run.bound else np.nan for x, run in zip(limits, curve, strict=True)]
    drawn = Series(label="simulated, at most", x=[run.n for run in curve], y=limits, style="points")
    return Plot(
        title=f"The probability of failure: {curve[0].label}",
        x_label="n",
        y_label="probability",
        x_scale="log",
        y_scale="log",
        series=(*series, drawn),
        caption="The lines are bounds at a finite n; the check uses the sharper. A point is a 95% "
        "upper limit. It is left out where too few paths were drawn to get under the bound.",
    )


def _table(runs: Sequence[RatioSample], inside: Mapping[str, Array]) -> Table:
    rows = []
    for label in dict.fromkeys(run.label for run in runs):
        curve = [run for run in runs if run.label == label]
        first, last, chains = curve[0], curve[-1], inside[curve[0].name]
        shares = (failures(first.ratios) / len(first.ratios), float(np.isinf(first.ratios).mean()))
        worth = diagnose(chains).effective_size / chains.size
        rows.append((label, *shares, float(np.median(last.ratios)), last.bound, worth))
    return Table(
        title="Each design at the least and the greatest n",
        columns=(
            "Design",
            f"Fails, n = {runs[0].n:,}",
            "Ω₀ fails",
            f"Median ratio, n = {runs[-1].n:,}",
            "Bound there",
            "Effective size per point",
        ),
        rows=tuple(rows),
        caption="The last column is ArviZ's effective sample size for the count of points in the "
        "largest window, along the dependent paths, over their length.",
    )

"""What the page of a fit shows: the curve and its band, how it was chosen, and the residuals.

With several covariates there is a curve for each. Along it the other covariates follow their
straight-line regression on that one, so that the curve stays among the data; holding them fixed
would soon leave it, since lags move together.
"""

import numpy as np

from martingauge.checks.exhibits import Exhibit, Field2D, Plot, Series, Table, Text
from martingauge.commands.fit_residuals import ResidualChecks
from martingauge.data import Sample
from martingauge.estimators.lepski import Estimate, LepskiRegressor
from martingauge.estimators.lepski.rings import Floats
from martingauge.estimators.rows import thinned
from martingauge.reports.report import Page, Section
from martingauge.reports.wording import resolving

CLOUD_POINTS = 4000
LINE_POINTS = 600
SURFACE_SIDE = 40
MOST_CURVES = 4


def fit_page(sample: Sample, model: LepskiRegressor, asked: Floats, checks: ResidualChecks) -> Page:
    d = sample.X.shape[1]
    paths = [_path(sample.X, column) for column in range(min(d, MOST_CURVES))]
    fits = [model.estimate(path) for path in paths]
    curves = [_curve(sample, k, paths[k], fit, model.confidence) for k, fit in enumerate(fits)]
    shown = asked if len(asked) else paths[0][thinned(LINE_POINTS, 9)]
    summary: tuple[Exhibit, ...] = (
        *(Text(text=warning, tone="warning") for warning in checks.warnings),
        Text(
            text=f"{sample.source}: {sample.n_used:,} observations, {sample.n_dropped:,} dropped."
        ),
        *curves,
        *([_surface(sample, model)] if d == 2 else []),
        _values(sample, shown, model.estimate(shown)),
        Text(text=model.band_note_),
        *(Text(text=note) for note in sample.notes),
    )
    sections = (
        Section(title="The choice of bandwidth", exhibits=_choice(sample, paths[0], fits[0])),
        Section(title="Residuals", exhibits=checks.exhibits),
    )
    names = sample.x_names[0] if d == 1 else f"{d} covariates"
    return Page(title=f"{sample.y_name} against {names}", summary=summary, sections=sections)


def _path(X: Floats, column: int) -> Floats:
    centre = X.mean(axis=0)
    along = X[:, column] - centre[column]
    slopes = along @ (X - centre) / (along @ along)
    steps = np.linspace(X[:, column].min(), X[:, column].max(), LINE_POINTS)
    path = centre + (steps[:, None] - centre[column]) * slopes
    path[:, column] = steps
    return np.asarray(path)


def _curve(sample: Sample, column: int, path: Floats, fit: Estimate, confidence: float) -> Plot:
    axis, rows = sample.x_axes[column], thinned(sample.n_used, CLOUD_POINTS)
    caption = [
        *["The other covariates follow their linear trend in this one."] * (path.shape[1] > 1),
        *["The line is broken where there is no data."] * (not fit.has_data.all()),
        *[f"{len(rows):,} of the rows are drawn."] * (len(rows) < sample.n_used),
    ]
    return Plot(
        title=f"The fit along {axis.name}",
        x_label=axis.name,
        y_label=sample.y_name,
        x_scale=axis.scale,
        series=(
            Series(
                label="data", x=axis.labels(sample.X[rows, column]), y=sample.y[rows], style="cloud"
            ),
            Series(
                label=f"fit and {100 * confidence:g}% band",
                x=axis.labels(path[:, column]),
                y=fit.estimate,
                low=fit.lower,
                high=fit.upper,
            ),
        ),
        caption=" ".join(caption),
    )


def _surface(sample: Sample, model: LepskiRegressor) -> Plot:
    across, up = np.linspace(sample.X.min(axis=0), sample.X.max(axis=0), SURFACE_SIDE).T
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    values = model.estimate(points).estimate.reshape(SURFACE_SIDE, SURFACE_SIDE)
    x_label, y_label = (axis.name + " (days since 1970)" * axis.is_date for axis in sample.x_axes)
    return Plot(
        title="The fitted surface",
        x_label=x_label,
        y_label=y_label,
        field=Field2D(label=sample.y_name, x=across, y=up, values=tuple(values)),
        caption="It is blank where there is no data.",
    )


def _values(sample: Sample, points: Floats, fit: Estimate) -> Table:
    axes, spans = sample.x_axes[:MOST_CURVES], np.ptp(sample.X, axis=0)
    labels = [
        axis.labels(column) if axis.is_date else [resolving(x, span / 10) for x in column]
        for axis, column, span in zip(axes, points.T, spans, strict=False)
    ]
    numbers = [
        (*(resolving(y, upper - lower) for y in (estimate, lower, upper)), bandwidth)
        for estimate, lower, upper, bandwidth in zip(
            fit.estimate, fit.lower, fit.upper, fit.bandwidth, strict=True
        )
    ]
    return Table(
        title="Estimates",
        columns=(*(axis.name for axis in axes), "estimate", "lower", "upper", "bandwidth"),
        rows=tuple(
            (*point, *(row if has_data else ("no data here", None, None, None)))
            for *point, row, has_data in zip(*labels, numbers, fit.has_data, strict=True)
        ),
        caption=f"Only the first {MOST_CURVES} covariates are shown." * (len(spans) > len(axes)),
    )


def _choice(sample: Sample, path: Floats, fit: Estimate) -> tuple[Plot, ...]:
    axis = sample.x_axes[0]
    unit = "standard deviations" if path.shape[1] > 1 else "days" if axis.is_date else axis.name

    def along(title: str, label: str, values: Floats, caption: str) -> Plot:
        series = Series(label=label, x=axis.labels(path[:, 0]), y=values, style="steps")
        return Plot(
            title=title,
            x_label=axis.name,
            y_label=label,
            x_scale=axis.scale,
            y_scale="log",
            series=(series,),
            caption=caption,
        )

    return (
        along(
            "Bandwidth",
            f"h ({unit})",
            fit.bandwidth,
            "The window's radius. It narrows where the curve bends or jumps.",
        ),
        along(
            "Occupation time",
            "L(h)",
            fit.occupation,
            "The rows in the chosen window, each counted as 1/σ². The error is about 1/√L.",
        ),
    )

"""The residuals of a fit: warnings where they break the band's assumptions, and plots of them."""

from dataclasses import dataclass

import numpy as np

from martingauge.checks.exhibits import Exhibit, Plot, Series, Text
from martingauge.data import Axis, Sample
from martingauge.estimators.lepski import LepskiRegressor
from martingauge.estimators.lepski.residuals import Diagnosis, diagnose, normal_scores
from martingauge.estimators.lepski.rings import Floats

RESIDUAL_ROWS = 3000


@dataclass(frozen=True)
class ResidualChecks:
    warnings: tuple[str, ...]
    diagnosis: Diagnosis | None
    exhibits: tuple[Exhibit, ...]


def residual_checks(sample: Sample, model: LepskiRegressor) -> ResidualChecks:
    """The latest rows' residuals, over their noise level: what is wrong with them, and plots."""
    rows = slice(-RESIDUAL_ROWS, None)
    X, y, diagnosis = sample.X[rows], sample.y[rows], None
    if model.band_ != "none":
        residuals = (y - model.estimate(X).estimate) / model.sigma_[rows]
        known = ~np.isnan(residuals)
        residuals, time = residuals[known], sample.time[rows][known]
        diagnosis = diagnose(X[known], y[known], residuals)
    if diagnosis is None:
        return ResidualChecks((), None, (Text(text="There are too few residuals to examine."),))
    warnings = _warnings(diagnosis)
    verdicts = [Text(text=warning, tone="warning") for warning in warnings] or [
        Text(text="The residuals show no clear sign of correlation or of heavy tails.")
    ]
    if len(y) < sample.n_used:
        verdicts.append(Text(text=f"The latest {len(y):,} rows were examined."))
    plots = _residual_plots(sample.time_axis, time, residuals, diagnosis)
    return ResidualChecks(warnings, diagnosis, (*verdicts, *plots))


def _warnings(diagnosis: Diagnosis) -> tuple[str, ...]:
    warnings = []
    if diagnosis.correlated:
        lag = int(np.abs(diagnosis.autocorrelation).argmax())
        evidence = f"autocorrelation {diagnosis.autocorrelation[lag]:.2f} at lag {lag + 1}"
        if diagnosis.grows:
            evidence = (
                f"the noise looks {diagnosis.growth:.1f} times larger between rows two apart than "
                "between neighbours, unless the curve itself moves that fast"
            )
        warnings.append(
            f"The errors are correlated ({evidence}). The band assumes that they are not, and may "
            "be too narrow. Try --lag, with more lags if need be, or --diff."
        )
    if diagnosis.heavy_tailed:
        warnings.append(
            f"The errors are heavy-tailed (excess kurtosis {diagnosis.excess_kurtosis:.1f}). The "
            "band assumes light tails, and outliers can pull the fit. Try --log, or the median "
            "from the quantile command."
        )
    return tuple(warnings)


def _residual_plots(
    axis: Axis, time: Floats, residuals: Floats, diagnosis: Diagnosis
) -> tuple[Plot, ...]:
    lags = np.arange(1, len(diagnosis.autocorrelation) + 1)
    ends, limit = [0.5, len(lags) + 0.5], diagnosis.limit
    ordered = np.sort(residuals)
    scores = normal_scores(np.arange(len(ordered), dtype=float))
    return (
        Plot(
            title="Residuals in time order",
            x_label=axis.name,
            y_label="residual / σ",
            x_scale=axis.scale,
            series=(Series(label="residual", x=axis.labels(time), y=residuals, style="cloud"),),
        ),
        Plot(
            title="Autocorrelation",
            x_label="lag",
            y_label="correlation",
            series=(
                Series(label="residuals", x=lags, y=diagnosis.autocorrelation, style="bars"),
                Series(
                    label="limit",
                    x=[*ends, ends[1], *ends],
                    y=[limit, limit, None, -limit, -limit],
                    style="dashed",
                ),
            ),
        ),
        Plot(
            title="Tails",
            x_label="normal quantile",
            y_label="residual / σ",
            series=(
                Series(label="residuals", x=scores, y=ordered),
                Series(label="normal", x=scores[[0, -1]], y=scores[[0, -1]], style="dashed"),
            ),
        ),
    )

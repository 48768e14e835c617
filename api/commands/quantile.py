"""`martingauge quantile`: time-varying quantile regression on a file or a frame."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from martingauge.checks.exhibits import Column, Record
from martingauge.commands.quantile_page import Estimates, quantile_page
from martingauge.data import Sample, Source, load_sample, write_csv
from martingauge.estimators.quantile import TimeVaryingQuantile
from martingauge.estimators.quantile.estimator import quantile_levels
from martingauge.reports.report import Report


class Level(Record):
    """One quantile level. `coef`, `lower` and `upper` map a column's name to a value per time."""

    tau: float
    time: Column = Field(repr=False)
    coef: dict[str, Column] = Field(repr=False)
    lower: dict[str, Column] = Field(repr=False)
    upper: dict[str, Column] = Field(repr=False)
    share_below: float
    tuning: dict[str, int | float]
    fallbacks: Column = Field(repr=False)


class QuantileFit(Report):
    command: str = "quantile"
    n_used: int
    n_dropped: int
    method: str
    confidence: float
    fits: tuple[Level, ...]
    notes: tuple[str, ...]
    estimator: Any = Field(default=None, exclude=True, repr=False)


def quantile(
    data: Source,
    *,
    y: str,
    x: Sequence[str] | str = (),
    lag: int = 0,
    time: str | None = None,
    log: bool = False,
    diff: bool = False,
    tau: float | Sequence[float] = (0.5,),
    at: Iterable[object] | str | float = (),
    method: str = "stacked",
    wavelet: str = "haar",
    level: int | None = None,
    confidence: float = 0.95,
) -> QuantileFit:
    """Fit the quantiles `tau` of y given x, with coefficients that change over time.

    With no `x` and no `lag` this is a moving quantile. Results are given at the times `at`, or else
    at every time in the data. `method`, `wavelet` and `level` are those of `TimeVaryingQuantile`.
    """
    levels = list(dict.fromkeys(quantile_levels(tau).tolist()))
    sample = load_sample(data, y=y, x=x, lag=lag, time=time, log=log, diff=diff)
    asked = sample.time_axis.parse(
        [at] if isinstance(at, str) or not isinstance(at, Iterable) else at
    )
    covariates = pd.DataFrame(sample.X, columns=sample.x_names) if sample.x_names else None
    estimator = TimeVaryingQuantile(levels, method=method, wavelet=wavelet, level=level)
    estimator.fit(covariates, sample.y, time=sample.time)

    moments = np.unique(sample.time)
    times = np.concatenate([moments, asked])
    lower, upper = estimator.interval_at(times, confidence)
    both = Estimates(_names(sample), levels, times, estimator.coef_at(times), lower, upper)
    whole = both.take(slice(len(moments)))
    shown = both.take(slice(len(moments), None)) if len(asked) else whole
    fitted = estimator.predict(covariates, time=sample.time)
    page, notes, shares = quantile_page(sample, estimator, whole, shown, fitted, confidence)

    labels = sample.time_axis.labels(shown.time)
    fits = tuple(
        Level(
            tau=one,
            time=labels,
            coef=dict(zip(shown.names, shown.coef[:, :, k].T.tolist(), strict=True)),
            lower=dict(zip(shown.names, shown.lower[:, :, k].T.tolist(), strict=True)),
            upper=dict(zip(shown.names, shown.upper[:, :, k].T.tolist(), strict=True)),
            share_below=shares[k],
            tuning=estimator.tuning_[k],
            fallbacks=sample.time_axis.labels(estimator.fallbacks_[k]),
        )
        for k, one in enumerate(levels)
    )
    return QuantileFit(
        n_used=sample.n_used,
        n_dropped=sample.n_dropped,
        method=method,
        confidence=confidence,
        fits=fits,
        notes=notes,
        estimator=estimator,
        page=page,
        files={"quantile.csv": _csv(sample.time_axis.name, fits)},
    )


def _names(sample: Sample) -> list[str]:
    """The coefficients' names. A column that is itself called intercept is told apart."""
    names = ["intercept"]
    for name in sample.x_names:
        while name in names:
            name += " (column)"
        names.append(name)
    return names


def _csv(time_name: str, fits: Sequence[Level]) -> str:
    """A row for each level and time, and three columns for each coefficient."""
    columns: list[tuple[str, Iterable[object]]] = [
        (time_name, [time for fit in fits for time in fit.time]),
        ("tau", [fit.tau for fit in fits for _ in fit.time]),
    ]
    for name in fits[0].coef:
        for field, suffix in [("coef", ""), ("lower", " lower"), ("upper", " upper")]:
            values = [value for fit in fits for value in getattr(fit, field)[name]]
            columns.append((name + suffix, values))
    return write_csv(columns)

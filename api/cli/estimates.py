"""The commands about estimators: `fit` and `quantile` on a file, and the simulation `study`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import martingauge as mg
from martingauge.cli.options import (
    DEFAULT_OUT,
    AsJson,
    Effort,
    Out,
    Scheduler,
    Seed,
    Workers,
    run_options,
)
from martingauge.cli.output import answer

File = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file.")]
Y = Annotated[str, Option(metavar="COL", help="The column to explain.")]
X = Annotated[list[str] | None, Option(metavar="COL", help="A covariate. May be repeated.")]
Lag = Annotated[int | None, Option(metavar="K", help="Use lags 1..K of y as covariates.")]
Time = Annotated[str | None, Option(metavar="COL", help="The column of dates or times.")]
Log = Annotated[bool, Option("--log", help="Take the logarithm of y.")]
Diff = Annotated[bool, Option("--diff", help="Take differences of y, after --log.")]
Confidence = Annotated[
    float | None, Option(metavar="P", help="The band's confidence; 0.95 by default.")
]


def fit(
    file: File,
    y: Y,
    x: X = None,
    lag: Lag = None,
    time: Time = None,
    log: Log = False,
    diff: Diff = False,
    at: Annotated[
        list[str] | None,
        Option(
            metavar="X", help="A point to report; with two covariates, 1.5,20. May be repeated."
        ),
    ] = None,
    confidence: Confidence = None,
    holder: Annotated[
        tuple[float, float] | None,
        Option(metavar="EXPONENT RADIUS", help="A Hölder bound, so that the band covers f itself."),
    ] = None,
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Fit a curve that adapts to local smoothness, with its band."""
    options: dict[str, Any] = {"y": y, "x": x, "lag": lag, "time": time, "log": log, "diff": diff}
    options.update(at=at, confidence=confidence, holder=holder)
    answer(_on_file("fit", file, options, out), as_json, out)


def quantile(
    file: File,
    y: Y,
    x: X = None,
    lag: Lag = None,
    time: Time = None,
    log: Log = False,
    diff: Diff = False,
    tau: Annotated[
        list[float] | None, Option(metavar="T", help="A level; 0.5 by default. May be repeated.")
    ] = None,
    at: Annotated[
        list[str] | None, Option(metavar="TIME", help="A time to report. May be repeated.")
    ] = None,
    confidence: Confidence = None,
    method: Annotated[
        str | None,
        Option(metavar="NAME", help="stacked (the default), wavelet, local-linear or spline."),
    ] = None,
    wavelet: Annotated[
        str | None, Option(metavar="NAME", help="For --method wavelet: haar (the default), db2...")
    ] = None,
    level: Annotated[
        int | None, Option(metavar="J", help="The resolution; by default it is cross-validated.")
    ] = None,
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Fit quantiles whose coefficients change over time."""
    options: dict[str, Any] = {"y": y, "x": x, "lag": lag, "time": time, "log": log, "diff": diff}
    options.update(
        tau=tau, at=at, confidence=confidence, method=method, wavelet=wavelet, level=level
    )
    answer(_on_file("quantile", file, options, out), as_json, out)


def study(
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Repeat the quantile paper's simulation study."""
    options = run_options(effort, seed, workers, scheduler, out)
    answer(lambda: mg.study(**options), as_json, out)


def _on_file(
    command: str, file: Path, options: dict[str, Any], out: Path
) -> Callable[[], "mg.Report"]:
    """The call of that name. Options that were not given are left to its own defaults."""

    def call() -> "mg.Report":
        from martingauge.commands.running import command_line
        from martingauge.reports.folder import require_usable

        require_usable(out)
        given = {name: value for name, value in options.items() if value is not None}
        report: mg.Report = getattr(mg, command)(file, **given)
        report = report.model_copy(update={"invocation": command_line(command, file, **given)})
        report.save(out)
        return report

    return call

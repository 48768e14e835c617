"""The commands that compute a report, and the options that they share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import martingauge as mg
from martingauge.cli.output import answer, on_file

DEFAULT_OUT = Path("martingauge-report")

AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the page and the results.")]
Effort = Annotated[
    Literal["quick", "standard", "thorough"], Option(help="How many cases and draws to spend.")
]
Seed = Annotated[
    int | None, Option(metavar="N", min=0, help="The random seed. The default one is fixed.")
]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Local threads. The default is one for each core.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]

# The options of the commands that read a data file.
File = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file.")]
Y = Annotated[
    str, Option(metavar="COL", help="The column to explain: its name, or its position from 1.")
]
X = Annotated[list[str] | None, Option(metavar="COL", help="A covariate. May be repeated.")]
Lag = Annotated[int | None, Option(metavar="K", help="Use lags 1..K of y as covariates.")]
Time = Annotated[str | None, Option(metavar="COL", help="The column of dates or times.")]
Log = Annotated[bool, Option("--log", help="Take the logarithm of y.")]
Diff = Annotated[bool, Option("--diff", help="Take differences of y, after --log.")]
Missing = Annotated[
    list[str] | None,
    Option(metavar="VALUE", help="A code for a missing value, or none. May be repeated."),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="A workbook's sheet: its name, or its position from 1.")
]
Confidence = Annotated[
    float | None, Option(metavar="P", help="The band's confidence; 0.95 by default.")
]


def _variable(role: str, default: str) -> Any:
    return Option(metavar="NAME", help=f"The {role}'s variable, or none. The default is {default}.")


def _run_options(
    effort: str, seed: int | None, workers: int | None, scheduler: str | None, out: Path
) -> dict[str, Any]:
    """The shared options, as the keywords of the Python call."""
    seeded = {} if seed is None else {"rng": seed}
    return dict(effort=effort, workers=workers, client=scheduler, out=out, progress=True, **seeded)


def verify(
    only: Annotated[
        list[str] | None,
        Option(metavar="PREFIX", help="Run only the checks whose id begins so. May be repeated."),
    ] = None,
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Check the papers' bounds, proofs and rates."""
    options = _run_options(effort, seed, workers, scheduler, out)
    answer(lambda: mg.verify(only, **options, second_process=True), as_json, out)


def check(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[FILE|FOLDER]...", help="Claim files, or folders.")
    ] = None,
    catalogue: Annotated[
        bool, Option("--catalogue", help="Check the catalogue of classical bounds.")
    ] = False,
    sharpest: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Find the value of this parameter at which a claim turns false."
        ),
    ] = None,
    no_search: Annotated[
        bool, Option("--no-search", help="Only check each file's own proof, or complete its hint.")
    ] = False,
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Decide your own claims: a proof, their slack, or a counterexample."""
    options = _run_options(effort, seed, workers, scheduler, out)
    options.update(catalogue=catalogue, sharpest=sharpest, search=not no_search)
    answer(lambda: mg.check_all(paths or (), **options, second_process=True), as_json, out)


def derive(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A claim file whose claim is one P(...) or E(...).")
    ],
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find named bounds on a probability or a mean, and prove each."""
    options = _run_options(effort, seed, workers, scheduler, out)
    answer(lambda: mg.derive(file, **options), as_json, out)


def diagnose(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="A file with [process] and no claim, or ArviZ's .nc draws."),
    ],
    n: Annotated[int | None, Option("--n", metavar="N", help="The number of steps.")] = None,
    noise: Annotated[str | None, _variable("noise", "zeta")] = None,
    scale: Annotated[str | None, _variable("scale", "s")] = None,
    covariate: Annotated[str | None, _variable("covariate", "X")] = None,
    at: Annotated[float, Option(metavar="X", help="The point of the estimate.")] = 0.0,
    smoothness: Annotated[
        float, Option(metavar="S", help="The Hölder exponent there, from 0.01 to 1.")
    ] = 1.0,
    group: Annotated[
        str | None, Option(metavar="NAME", help="The group of saved draws, such as prior.")
    ] = None,
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Try Theorem 2 and Proposition 1 on your own process or draws."""
    options = _run_options(effort, seed, workers, scheduler, out)
    for role, name in {"noise": noise, "scale": scale, "covariate": covariate}.items():
        options[role] = False if name == "none" or (role, name) == ("scale", "1") else name
    options.update(at=at, smoothness=smoothness, group=group)
    answer(lambda: mg.diagnose(file, n, **options), as_json, out)


def constants(
    lam: Annotated[float | None, Option(help="Theorem 2's lambda.")] = None,
    alpha: Annotated[
        int | None, Option(metavar="1|2", help="The noise's tail; 2 by default.")
    ] = None,
    mu: Annotated[float | None, Option(help="mu in E exp(mu |noise|^alpha) <= gamma.")] = None,
    gamma: Annotated[float | None, Option(help="gamma in the same assumption.")] = None,
    noise: Annotated[
        str | None, Option(metavar="LAW", help="One law, such as normal, in place of --gamma.")
    ] = None,
    m: Annotated[float | None, Option(help="Lemma 2's m.")] = None,
    rho: Annotated[float | None, Option(help="Lemma 2's rho.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give the paper's, the sharpened and the true constant.

    \b
    Theorem 2:  --lam L [--alpha 1|2] (--mu MU --gamma G | --noise LAW [--mu MU])
    Lemma 2:    --m M --rho RHO --mu MU --gamma G
    """
    answer(
        lambda: mg.constants(lam=lam, alpha=alpha, mu=mu, gamma=gamma, noise=noise, m=m, rho=rho),
        as_json,
    )


def fit(
    file: File,
    y: Y,
    x: X = None,
    lag: Lag = None,
    time: Time = None,
    log: Log = False,
    diff: Diff = False,
    missing: Missing = None,
    sheet: Sheet = None,
    at: Annotated[
        list[str] | None,
        Option(
            metavar="X", help="A point to report; with two covariates, 1.5,20. May be repeated."
        ),
    ] = None,
    confidence: Confidence = None,
    holder: Annotated[
        tuple[float, float] | None,
        Option(
            metavar="EXPONENT RADIUS",
            help="A Hölder bound: the local fit alone, and its worst bias.",
        ),
    ] = None,
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
) -> None:
    """Fit a curve that adapts to local smoothness, with its band and a forecast."""
    options: dict[str, Any] = {"y": y, "x": x, "lag": lag, "time": time, "log": log, "diff": diff}
    options.update(missing=missing, sheet=sheet)
    options.update(at=at, confidence=confidence, holder=holder)
    answer(on_file("fit", file, options, out), as_json, out)


def quantile(
    file: File,
    y: Y,
    x: X = None,
    lag: Lag = None,
    time: Time = None,
    log: Log = False,
    diff: Diff = False,
    missing: Missing = None,
    sheet: Sheet = None,
    tau: Annotated[
        list[float] | None, Option(metavar="T", help="A level; 0.5 by default. May be repeated.")
    ] = None,
    at: Annotated[
        list[str] | None, Option(metavar="TIME", help="A time to report. May be repeated.")
    ] = None,
    causal: Annotated[
        bool, Option("--causal", help="Use only earlier rows at each time, as a backtest needs.")
    ] = False,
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
    options.update(missing=missing, sheet=sheet, causal=causal)
    options.update(
        tau=tau, at=at, confidence=confidence, method=method, wavelet=wavelet, level=level
    )
    answer(on_file("quantile", file, options, out), as_json, out)


def study(
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Repeat the quantile paper's simulation study."""
    options = _run_options(effort, seed, workers, scheduler, out)
    answer(lambda: mg.study(**options), as_json, out)

"""`diagnose`: Assumption 2, Theorem 2 and Proposition 1 for a user's own process."""

import math
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from numbers import Real as RealNumber
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from martingauge.checks.claims.engine import arithmetic
from martingauge.checks.claims.files import file_fields, file_text, table_fields
from martingauge.checks.context import Context, Effort
from martingauge.checks.exhibits import Real, Record
from martingauge.checks.guarantees import CLAIM_ERROR, ErrorBudget
from martingauge.checks.journal import Journal, Progress
from martingauge.checks.papers.delattre_gaiffas.diagnosis import assumption2, bounds, rates
from martingauge.checks.papers.delattre_gaiffas.diagnosis.paths import Paths
from martingauge.checks.papers.delattre_gaiffas.diagnosis.rates import RateRow
from martingauge.checks.verdict import Verdict
from martingauge.commands import diagnose_drawing as drawing
from martingauge.commands.diagnose_page import page
from martingauge.commands.diagnose_roles import Asked
from martingauge.commands.running import Location, Rng, RunOptions, seed_of
from martingauge.reports.draws import draws_file
from martingauge.reports.report import Findings
from martingauge.sim.covariates import Design
from martingauge.sim.executor import DEFAULT_SEED
from martingauge.sim.steps import Drawable
from martingauge.theory.errors import InputError

NETCDF = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5")
ROUGHEST = 0.01  # the least smoothness; the bandwidths of a lower one leave the range of floats
Variable = str | Literal[False] | None
#: What there may be to do, in order. All but the first share the error budget.
STAGES = ("Drawing the paths", "assumption2", "theorem2", "tail", "proposition1")


class MixingRow(Record):
    """β at a lag. An estimate has a standard `error`, and is of a lower limit for β."""

    lag: int
    beta: float
    error: Real


class Diagnosis(Findings):
    """The report of `diagnose`, on so many `paths` of `n` steps.

    `alpha`, `mu` and `gamma` are there if Assumption 2 is supported. If they are not `derived`, γ
    lies roughly between `gamma_low` and `gamma_high`.
    """

    command: str = "diagnose"
    n: int
    paths: int
    noise: str | None = None
    scale: str | None = None
    covariate: str | None = None
    at: float
    smoothness: float
    alpha: int | None = None
    mu: Real = None
    gamma: Real = None
    gamma_low: Real = None
    gamma_high: Real = None
    derived: bool | None = None
    rates: tuple[RateRow, ...] = ()
    mixing: tuple[MixingRow, ...] = ()


def diagnose(
    process: Any,
    n: int | None = None,
    noise: Variable = None,
    scale: Variable | Literal[1] = None,
    covariate: Variable = None,
    at: float = 0.0,
    smoothness: float = 1.0,
    *,
    params: Mapping[str, float] | None = None,
    group: str | None = None,
    effort: Effort = "standard",
    rng: Rng | None = DEFAULT_SEED,
    workers: int | None = None,
    client: Any = None,
    out: Location | None = None,
    progress: bool = False,
) -> Diagnosis:
    """Whether a process meets the paper's assumptions, and how much slack its bounds have there.

    `process` is a file or a table with [process], a process of `sim`, a `pm.Model`, or ArviZ's
    draws or their netCDF file. `noise`, `scale` and `covariate` name its variables: by default
    zeta, s and X where those exist, and False for none. `params` sets parameters, and `group` picks
    a group of the draws. The other options are those of `verify`.
    """
    run = RunOptions(effort, seed_of(rng), workers, client, out, progress)
    asked: Asked = {"noise": noise, "scale": False if scale == 1 else scale, "covariate": covariate}
    _require_options(n, asked, at, smoothness)
    n = None if n is None else int(n)

    def build(context: Context, journal: Journal) -> Diagnosis:
        def begin(stage: str) -> Context:
            journal.watch(Progress(stage, STAGES.index(stage), len(STAGES), 0))
            return replace(context, error_budget=ErrorBudget(CLAIM_ERROR / len(STAGES[1:])))

        paths, title = _paths(process, asked, n, params or {}, group, begin(STAGES[0]))
        with arithmetic():
            report = _diagnosis(paths, title, float(at), float(smoothness), begin)
        journal.watch(Progress("Drawing the report", len(STAGES), len(STAGES), 0))
        if params or not isinstance(process, str | PathLike):
            return report
        options: dict[str, Any] = {k: "none" if x is False else x for k, x in asked.items()}
        invocation = run.invocation(
            "diagnose", process, n=n, **options, at=at, smoothness=smoothness, group=group
        )
        return report.model_copy(update={"invocation": invocation})

    return run.report(build, None)


def _require_options(n: object, asked: Asked, at: object, smoothness: object) -> None:
    if n is not None and not (isinstance(n, RealNumber) and 1 <= float(n) < math.inf and not n % 1):
        raise InputError(f"n must be a whole number of steps, at least 1, not {n!r}.")
    for role, name in asked.items():
        if not (name is None or name is False or isinstance(name, str)):
            raise InputError(f"{role}: give a variable's name in quotes, or False for none.")
    if not (isinstance(at, RealNumber) and math.isfinite(at)):
        raise InputError(f"--at must be a finite number, not {at!r}.")
    if not (isinstance(smoothness, RealNumber) and ROUGHEST <= float(smoothness) <= 1):
        raise InputError(f"--smoothness must be from {ROUGHEST} to 1, not {smoothness!r}.")


def _is_a(given: Any, module: str, *kinds: str) -> bool:
    """Without importing the module: if it made the object, it is loaded already."""
    return any(isinstance(given, getattr(sys.modules.get(module), kind, ())) for kind in kinds)


def _paths(
    given: Any,
    asked: Asked,
    n: int | None,
    params: Mapping[str, float],
    group: str | None,
    context: Context,
) -> tuple[Paths, str]:
    """The paths, and the title that a file gives itself."""
    is_file = isinstance(given, str | PathLike)
    is_saved = is_file and Path(given).suffix.lower() in NETCDF
    is_draws = _is_a(given, "xarray", "Dataset", "DataArray", "DataTree")
    is_draws = is_draws or type(given).__name__ == "InferenceData"
    is_model = _is_a(given, "pymc", "Model")
    if group is not None and not (is_saved or is_draws):
        raise InputError("group: only saved draws have groups. Leave it out.")
    if params and (is_saved or is_draws or is_model or isinstance(given, Design)):
        raise InputError("params: this has none to set. In a PyMC model, use pm.do or pm.set_data.")
    if is_saved or is_draws:
        from martingauge.commands.diagnose_saved import from_draws, opened

        with opened(Path(given)) if is_saved else nullcontext(given) as draws:
            return from_draws(draws, asked, n, group, context), ""
    if is_model:
        return drawing.from_model(given, asked, n, context), ""
    if isinstance(given, Drawable | Design):
        process = given.at(**params) if isinstance(given, Drawable) and params else given
        return drawing.from_process(process, asked, n, context), ""
    if is_file:
        with file_text(given) as text:
            return _from_fields(file_fields(text), asked, n, params, context)
    if isinstance(given, Mapping):
        is_whole = any(str(key).lower() in ("process", "noise") for key in given)
        fields = table_fields(given) if is_whole else {"process": given}
        return _from_fields(fields, asked, n, params, context)
    raise InputError(
        "diagnose takes a file or a table with [process], a process of martingauge.sim, a "
        f"pm.Model or ArviZ's draws, and not a {type(given).__name__}."
    )


def _from_fields(
    fields: dict[str, Any],
    asked: Asked,
    n: int | None,
    params: Mapping[str, float],
    context: Context,
) -> tuple[Paths, str]:
    if unknown := params.keys() - {"n", *re.findall(r"\w+", str(fields))}:
        raise InputError(f"params: the process has no parameter {min(unknown, key=str)!r}.")
    if isinstance(own := fields.get("params", {}), Mapping):
        fields["params"] = {**own, **params}
    return drawing.from_table(fields, asked, n, context), fields.get("title", "")


def _diagnosis(
    paths: Paths, title: str, at: float, smoothness: float, begin: Callable[[str], Context]
) -> Diagnosis:
    results, keys, assumption = list[Verdict](), dict[str, Any](), None
    if "noise" in paths.series:
        assumption = assumption2.decide(paths, begin("assumption2"))
        results.append(assumption.verdict)
        if (noise := assumption.noise) is None:
            results += bounds.not_applicable(assumption.verdict)
        else:
            martingale = bounds.Martingale(paths, noise)
            results.append(bounds.exponential_moment(martingale, begin("theorem2")))
            results.append(bounds.tail(martingale, begin("tail")))
            low, high = assumption.limits or (None, None)
            keys |= {"alpha": noise.alpha, **noise.constants, "gamma_low": low, "gamma_high": high}
            keys["derived"] = assumption.limits is None
            del martingale
    comparison = None
    if "covariate" in paths.series:
        comparison = rates.decide(paths, at, smoothness, begin("proposition1"))
        results.append(comparison.verdict)
        keys["rates"] = comparison.rows
        if (beta := comparison.beta) is not None:
            errors = [None] * len(beta.lags) if beta.errors is None else beta.errors
            rows = zip(beta.lags, beta.values, errors, strict=True)
            keys["mixing"] = tuple(MixingRow(lag=q, beta=x, error=error) for q, x, error in rows)
    return Diagnosis(
        n=paths.n,
        paths=paths.count,
        noise=paths.names.get("noise"),
        scale=paths.names.get("scale"),
        covariate=paths.names.get("covariate"),
        at=at,
        smoothness=smoothness,
        **keys,
        results=tuple(results),
        files={**draws_file(results)},
        page=page(title, paths, results, assumption, comparison),
    )

"""Draw the paths that `diagnose` needs from a table, a process of `sim` or a PyMC model."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.evaluators import Evaluators
from martingauge.checks.claims.space import SearchSpace
from martingauge.checks.context import Context
from martingauge.checks.papers.delattre_gaiffas.diagnosis.paths import Lines, Paths, Role
from martingauge.checks.papers.delattre_gaiffas.diagnosis.step import Step, floats
from martingauge.commands.diagnose_roles import Asked, horizon, no_time_axis, roles, steps_of
from martingauge.commands.simulation import NO_CLAIM
from martingauge.sim.covariates import Design
from martingauge.sim.kernels import PYTENSOR_LOCK, UntranslatableError
from martingauge.sim.martingale import Martingale
from martingauge.sim.process import Simulator
from martingauge.sim.simulation import Simulation
from martingauge.sim.steps import Drawable, StepModel
from martingauge.theory.errors import InputError
from martingauge.theory.language import names as names_in
from martingauge.theory.language.floats import Array
from martingauge.theory.process import HORIZON, STEPS, Draw, ExternalLaw, Line, Process

DEFAULT_STEPS = 2_000
FEWEST_DRAWN = 200  # paths, however long they are
CHUNK = 500_000  # steps of one job
#: PyMC takes some ten microseconds for each step of a scan, so it is asked for fewer paths.
SCAN_DISCOUNT = 4


def path_count(context: Context, n: int) -> int:
    """As many paths as hold a fixed number of values, within limits."""
    values, most = context.by_effort((1e6, 4_000), (4e6, 20_000), (16e6, 100_000))
    return int(min(max(values // n, FEWEST_DRAWN), most))


def from_table(fields: Mapping[str, Any], asked: Asked, n: int | None, context: Context) -> Paths:
    """`fields` are those of a claim, less the claim itself. Of several n, the largest is taken."""
    for key in ("claim", "expect", "proof"):
        if key in fields:
            raise InputError(
                f"{key}: diagnose takes a process with no claim. Remove this, or use check."
            )
    if "process" not in fields and "noise" not in fields:
        raise InputError("has no [process]. Add that table, with a start and a step.")
    params = fields.get("params", {})
    if isinstance(params, Mapping) and (n or HORIZON not in params):
        params = {**params, HORIZON: n or DEFAULT_STEPS}
    claim = Claim(NO_CLAIM, **{**fields, "params": params})
    if claim.statement.written and not claim.statement.written.process.step:
        raise InputError("process: it has no step, so its variables have no time axis. Add one.")
    least, most, _ = SearchSpace(claim.statement.domain, Evaluators(claim.statement)).horizons
    n = int(most) if most < math.inf else max(least, DEFAULT_STEPS)
    return from_process(claim.simulation(n=n), asked, n, context)


def from_process(given: Drawable | Design, asked: Asked, n: int | None, context: Context) -> Paths:
    process: Drawable = given.process if isinstance(given, Design) else given
    if isinstance(process, Martingale):
        process = process.simulation
    if isinstance(process, Simulation):  # a tilt serves a rare event, and is no part of the process
        process = replace(process, tilt=0.0, schedule=(), jumps=None, stride=None)
    known = [x for x in process.outputs if x.isidentifier() and x != STEPS]
    names = roles(asked, known)
    paths = _drawn(process, names, horizon(n or DEFAULT_STEPS), context)
    is_design = isinstance(given, Design) and names.get("covariate") == "X"
    return replace(paths, design=given) if is_design and isinstance(given, Design) else paths


def from_model(model: Any, asked: Asked, n: int | None, context: Context) -> Paths:
    from martingauge.sim.models import predictive

    names = roles(asked, [*model.named_vars])
    variables = {role: model.named_vars[name] for role, name in names.items()}
    shapes = {role: predictive.shape_of(x) for role, x in variables.items()}
    steps = steps_of(names, shapes, n)
    origin = "drawn from the model's prior predictive law"
    origin += ", which leaves its potentials out" if model.potentials else ""
    if len(set(shapes.values())) == 1 and (process := _read(variables)):
        with suppress(InputError):  # a law's argument overflows, which PyMC lets pass
            drawn = _drawn(process, {role: f"the {role}" for role in names}, steps, context, names)
            return replace(drawn, origin=origin)
    count = path_count(context, max(map(math.prod, shapes.values())))
    if predictive.has_a_scan([*variables.values()]):
        count = max(count // SCAN_DISCOUNT, FEWEST_DRAWN)
    found = predictive.draws([*variables.values()], count, context.executor.rng("paths"))
    paths = Paths(names, aligned(dict(zip(names, found, strict=True)), steps), origin)
    if "noise" not in names:
        return paths
    if (process := _read({"noise": variables["noise"]})) and (step := _step(process, steps)):
        states = partial(_states, process, steps, context)
        return replace(paths, noise_alone=Lines(step, {"noise": "the noise"}, states))
    return replace(paths, heavy_laws=predictive.heavy_laws(variables["noise"]))


def _read(variables: Mapping[Role, Any]) -> Simulator | None:
    """PyMC's variables as lines, in which they are named "the noise" and so on."""
    from martingauge.sim.models.reading import series_process

    with suppress(UntranslatableError), PYTENSOR_LOCK:
        return series_process({f"the {role}": x for role, x in variables.items()})
    return None


def aligned(series: Mapping[Role, Array], steps: int) -> dict[Role, Array]:
    """Arrays of shape (paths, steps), without a covariate's start."""
    flat = {role: x.reshape(len(x), -1) for role, x in series.items()}
    length = min(x.shape[1] for x in flat.values())
    return {role: np.ascontiguousarray(x[:, -length:][:, :steps]) for role, x in flat.items()}


def _drawn(
    process: Drawable,
    outputs: Mapping[Role, str],
    n: int,
    context: Context,
    names: Mapping[Role, str] | None = None,
) -> Paths:
    """The `outputs` of the process, which the user knows by these `names`."""
    step, names = _step(process, n), names or outputs
    wanted = {*outputs.values(), *([STEPS] if _may_stop(process) else [])}
    probe = process.paths(context.executor.rng("shapes"), 1, n, wanted)
    for role, name in outputs.items():
        if probe[name].ndim != 2:
            fault = f"is an array of the shape {probe[name].shape[2:]} at each step"
            raise no_time_axis(role, names[role], fault)
        if role != "scale" and step and all(x.name != name for x in step.process.step):
            raise no_time_axis(
                role, names[role], "is set only at the start, so it has no time axis"
            )
    task = partial(_paths, process, n, wanted)
    chunks = list(context.executor.chunks(task, ("paths",), path_count(context, n), CHUNK // n))
    drawn = {name: np.concatenate([x.pop(name) for x in chunks]) for name in wanted}
    series, played = {role: drawn[name] for role, name in outputs.items()}, dict(outputs)
    running = np.diff(drawn[STEPS], prepend=0) != 0 if _may_stop(process) else None
    if running is not None and "noise" in series:
        series["noise"] = np.where(running, series["noise"], 0.0)
    if step and "scale" in outputs and _is_for_the_next_step(step, outputs):
        first = np.nan_to_num(floats(step.start[played.pop("scale")], {})).item()
        series["scale"] = np.insert(series["scale"][:, :-1], 0, first, axis=1)
    lines = Lines(step, played, partial(_states, process, n, context)) if step else None
    return Paths(names, series, "drawn from the process", running, lines)


def _paths(
    process: Drawable, n: int, wanted: Iterable[str], rng: np.random.Generator, size: int
) -> dict[str, Array]:
    return process.paths(rng, size, n, wanted)


def _states(process: Drawable, n: int, context: Context, wanted: Iterable[str]) -> dict[str, Array]:
    size = max(CHUNK // n, 1)
    wanted = {*wanted} & {*process.outputs} | {STEPS}
    drawn = process.paths(context.executor.rng("states"), size, n, wanted)
    goes_on = np.diff(drawn[STEPS]) != 0
    return {name: x[:, :-1][goes_on] for name, x in drawn.items() if x.ndim == 2}


def _may_stop(process: Drawable) -> bool:
    if isinstance(process, Simulation):
        return bool(process.process.stop_condition or process.rule or process.table)
    return getattr(process, "stop", None) is not None


def _is_for_the_next_step(step: Step, outputs: Mapping[Role, str]) -> bool:
    """Whether the step ends by setting the scale from its own noise, as the paper's s_k is set."""
    scale, lines = outputs["scale"], step.process.step
    last = max((place for place, line in enumerate(lines) if line.name == scale), default=0)
    is_read = any(scale in names_in(*line.formulas) for line in lines[last + 1 :])
    own = step.draws(step.new(outputs["noise"]))[-1:]
    return scale in step.start and not is_read and bool({*own} & {*step.draws(step.new(scale))})


def _step(process: Drawable, n: int) -> Step | None:
    """The process's step as formulas, if its lines can be read."""
    with suppress(UntranslatableError), PYTENSOR_LOCK:
        if isinstance(process, StepModel):
            from martingauge.sim.models.reading import step_process

            return Step.of(step_process(process), {}, n)
        if isinstance(process, Simulator):
            return Step.of(_opened(process), process.params, n)
        if isinstance(process, Simulation) and not process.rule and not process.table:
            return Step.of(_opened(process.process), process.params, n)
    return None


def _opened(process: Process) -> Process:
    """With lines in the place of each draw from a PyMC distribution of the user's."""
    step: list[Line] = []
    for line in process.step:
        if isinstance(line, Draw) and isinstance(line.laws, ExternalLaw):
            from martingauge.sim.models.reading import draw_lines

            step += draw_lines(line.name, line.laws.variable)
        else:
            step.append(line)
    return replace(process, step=tuple(step))

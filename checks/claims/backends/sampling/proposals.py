"""Choose, by trial runs, the law from which a case's paths are drawn: tilts, or one big jump.

No trial path counts in a test, and the weights are exact whatever is chosen. So a poor choice can
only cost power.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from martingauge.checks.claims.backends.base import Backend
from martingauge.checks.claims.backends.sampling.plan import (
    SamplingPlan,
    SamplingTask,
    tilt_ladder,
    tiltable_law,
)
from martingauge.sim.jumps import LARGEST, LARGEST_AT, Jumps
from martingauge.sim.simulation import DRAW_COUNT, DRAW_SUM, LOG_WEIGHT
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import Law

COMMON = 0.02  # a probability this large needs no tilt
FITS = 3  # trial runs for the jump's laws; the first may have only a few hits
STANDARD_ERRORS = 6.1  # between an estimate and its limit, at one test's share of the error budget


def _trial(
    backend: Backend, task: SamplingTask, size: float, turn: int, *also: str
) -> tuple[dict[str, Array], Array]:
    """A trial run's ends, and the size of what each path earned, by integrand and path."""
    rng = backend.resources.rng("tuning", backend.resources.tests, *([turn] if turn else []))
    ends = task.ends(rng, int(size), *also)
    with np.errstate(all="ignore"):
        earned = np.abs(task.values(ends)) * np.exp(ends.get(LOG_WEIGHT, 0.0))
    return ends, np.nan_to_num(earned, posinf=0.0)


def tuned(
    backend: Backend,
    task: SamplingTask,
    plan: SamplingPlan,
    depth: float,
    keep_all: bool,
    countable: bool,
) -> SamplingTask:
    """Give most paths to the tilts under which the integrands were earned in a first run.

    `keep_all` leaves paths to every tilt. `countable` says that a count of 0 would settle the case.
    """
    if plan.schedule:
        return replace(task, tilted=True)
    law = tiltable_law(backend, plan)
    rungs = tilt_ladder(law, plan, depth, plan.may_stop_early)
    if law is None or not any(rungs):
        return task
    trial = replace(task, process=replace(task.process, tilt=rungs), tilted=True)
    size = np.clip(4e6 / plan.cost, 200, 6000)
    ends, earned = _trial(backend, trial, size, 0, DRAW_SUM, DRAW_COUNT)
    if not earned.sum(axis=1).all():
        return task if countable else trial
    if not keep_all and not plan.excess and earned.mean(axis=1).min() > COMMON:
        return task
    thetas = np.unique(rungs)
    likelihood = np.outer(ends[DRAW_SUM], thetas) - np.outer(ends[DRAW_COUNT], law.log_mgf(thetas))
    credit = (earned / earned.sum(axis=1, keepdims=True)).mean(axis=0)
    shares = np.bincount(likelihood.argmax(axis=1), credit, len(thetas))
    counts = np.rint(shares * 4 * len(thetas)).astype(int) + keep_all
    tilts = (0.0,) * (len(thetas) // 2 + 1) + tuple(np.repeat(thetas, counts).tolist())
    return replace(trial, process=replace(task.process, tilt=tilts))


def with_jumps(
    backend: Backend, task: SamplingTask, law: Law, size: float, depth: float
) -> SamplingTask:
    """The task with one jump on most paths, fitted to its one integrand in runs of this `size`."""

    def jumping(seen: tuple[Array, Array, Array] | None) -> SamplingTask:
        jumps = Jumps.fitted(law, task.n, max(math.exp(-depth) / task.n, 1e-280), seen)
        return replace(task, process=replace(task.process, tilt=0.0, jumps=jumps), tilted=True)

    found = jumping(None)
    for turn in range(1, FITS + 1):
        ends, (earned,) = _trial(backend, found, size, turn, LARGEST, LARGEST_AT)
        found = jumping((ends[LARGEST_AT], ends[LARGEST], earned))
    return found


def earnings(backend: Backend, task: SamplingTask, size: float) -> Array:
    """The weighted values of a task's one integrand, on trial paths that nothing was fitted to."""
    return np.asarray(_trial(backend, task, size, FITS + 1)[1][0])


def most_telling(
    backend: Backend,
    task: SamplingTask,
    plan: SamplingPlan,
    depth: float,
    limit: float,
    most: float,
) -> tuple[SamplingTask, float]:
    """The task that should best show the plan's `excess`, and the paths that this would just take.

    It is the given task or, if `most` paths are not plenty for that, perhaps one with jumps.
    """
    size, law = (
        np.clip((1e6 if task.watch else 1e7) / plan.cost, 500, 20_000),
        tiltable_law(backend, plan),
    )

    def foreseen(each: SamplingTask) -> tuple[float, float]:
        """A cautious guess at the lower limit from `most` paths, and the paths needed."""
        earned = earnings(backend, each, size)
        if not (mean := float(earned.mean())):
            return -math.inf, math.inf
        spread = float((earned / mean).std())
        room = spread * (2 / math.sqrt(size) + STANDARD_ERRORS / math.sqrt(most))
        errors = STANDARD_ERRORS * (1 + 1 / plan.excess)
        return mean * (1 - room), (errors * spread) ** 2 + STANDARD_ERRORS * errors

    low, needed = foreseen(task)
    is_plenty = needed < most / 4 and low > limit
    if is_plenty or law is None or law.atoms or law.family.lattice or plan.stride:
        return task, needed
    jumping = with_jumps(backend, task, law, size, depth)
    other_low, other_needed = foreseen(jumping)
    return (jumping, other_needed) if other_low > low else (task, needed)

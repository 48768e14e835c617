"""The kernel's evaluation of a policy for a task, and the policy in a form for a reader."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from martingauge.checks.claims.backends.base import Backend
from martingauge.checks.claims.backends.policy_text import WORST_STOP
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.results import CaseResult, Detail, OutcomeList, OutcomeRow
from martingauge.checks.claims.task import Task
from martingauge.theory.kernel.counterexample import ExactEvaluator, Path, PolicyTable
from martingauge.theory.kernel.transitions import UndecidedError
from martingauge.theory.language import exact as ex
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.process import Assign

MOST_ROWS = 16  # that a reader will go through
LISTED_STEPS = 40  # the longest path that is written out for a reader
#: States that the kernel may go through: for an apparent violation, and for a mere second look.
EXACT_STATES, SECOND_LOOK_STATES = 400_000, 6_000


def exact_evaluator(task: Task, table: PolicyTable, point: ExactPoint) -> ExactEvaluator:
    inequality, process = task.inequality, replace(task.source, stop=task.stop)
    integrands = list(zip(inequality.integrands, inequality.events, strict=True))
    return ExactEvaluator(process, table, integrands, point, inequality.evaluators.exact)


def values_along(path: Path, name: str) -> list[float]:
    return [ex.to_float(step[name]) for step in path.steps]


def outcome_list(task: Task, evaluator: ExactEvaluator, paths: Sequence[Path]) -> OutcomeList:
    """All of a policy's paths. The preset's lines are headed as its docs write them."""
    process, is_preset = task.source, bool(task.inequality.statement.presets)
    lines = [line.name for line in process.step if not isinstance(line, Assign)]
    headings = dict(zip(("scales", "ζ") if is_preset else lines, lines, strict=True))
    rows = [
        OutcomeRow(
            {heading: values_along(path, name) for heading, name in headings.items()},
            path.probability,
            path.steps[-1],
            evaluator.integrands(path.steps[-1]),
        )
        for path in paths
    ]
    return OutcomeList(rows, complete=True)


def evaluated(
    backend: Backend,
    point: ExactPoint,
    table: PolicyTable,
    details: Callable[[], Sequence[Detail]],
    negligible: float = 0.0,
) -> CaseResult:
    """What the kernel finds for a policy. If its paths are too many to list, it has `details`."""
    task = backend.task
    try:
        evaluator = exact_evaluator(task, table, point)
        terms = evaluator.terms(negligible, EXACT_STATES / task.bulk)
        is_short = len(table.moves) <= LISTED_STEPS
        paths = list(islice(evaluator.paths(), MOST_ROWS + 1)) if is_short else []
    except UndecidedError:
        raise BudgetExceededError from None
    used = [table.laws[place] for place in sorted(evaluator.used)]
    if not 0 < len(paths) <= MOST_ROWS:
        return backend.result(point, terms, used, details)
    more = details if len(used) > 1 else tuple
    found = backend.result(
        point, terms, used, lambda: [*more(), outcome_list(task, evaluator, paths)]
    )
    text = found.policy
    if task.draw and task.policy.picks_choices and len(task.source.choices) == 1:
        choice = task.source.choices[0].name
        text = replace(text, scale=_choices_text(paths, choice, task.draw.name))
    if task.draw and text.stop == WORST_STOP:
        ends = (f"ζ = {_listed(values_along(path, task.draw.name))}" for path in paths)
        text = replace(text, stop=f"after {'; '.join(ends)}")
    return replace(found, policy=text)


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.6g}" for value in values)


def _choices_text(paths: Sequence[Path], choice: str, draw: str) -> str:
    """What is chosen after each past, shortest first."""
    chosen = {
        tuple(values_along(path, draw)[:t]): value
        for path in paths
        for t, value in enumerate(values_along(path, choice))
    }
    words = [
        f"{value:.6g} {f'after ζ = {_listed(past)}' if past else 'at first'}"
        for past, value in sorted(chosen.items(), key=lambda item: len(item[0]))
        if value or not past
    ]
    return "; ".join([*words, "else 0"] if len(words) < len(chosen) else words)

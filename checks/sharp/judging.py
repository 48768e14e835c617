"""Read a list of computed cases as a verdict."""

from collections.abc import Sequence
from typing import Any

from martingauge.checks.verdict import Case, Status, Verdict, Witness


def computed(left: float, error: float, right: float, **setting: Any) -> Case:
    return Case(left=left, left_error=error, right=right, tightness=left / right, **setting)


def closest(cases: Sequence[Case]) -> Case:
    return max(cases, key=lambda case: case.tightness or 0)


def _stays_under(case: Case) -> bool:
    """Within its error, since a tight bound is met exactly. That error must be under 3%."""
    if case.left is None or case.right is None or case.left_error is None:
        return False
    if case.left + case.left_error <= case.right:
        return True
    return case.left - case.left_error <= case.right and case.left_error <= 0.03 * case.right


def upper_bound(
    cases: Sequence[Case], headline: str, refuting: Sequence[Case] = (), **fields: Any
) -> Verdict:
    """The verdict on left ≤ right. Only `refuting` cases, confirmed by draws or by Arb, refute.

    A value from the solver that passes its bound leaves the verdict inconclusive.
    """
    doubtful = [case for case in cases if not _stays_under(case)]
    status: Status = "refuted" if refuting else "inconclusive" if doubtful else "supported"
    shown = closest(refuting or doubtful or cases)
    if refuting:
        headline = "The worst case passes the bound."
    elif doubtful:
        headline = (
            "The computed worst case is not clearly under the bound, and no draw confirms it."
        )
    return Verdict(
        status=status,
        headline=headline,
        left=shown.left,
        right=shown.right,
        tightness=shown.tightness,
        witness=Witness(**shown.model_dump()) if refuting else None,
        cases=tuple(cases),
        **{"method": "numeric", **fields},
    )

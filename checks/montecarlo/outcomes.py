"""From decided cases to a verdict and its control.

A case whose true value is known is used twice more. Its estimate must agree with that value, or the
simulator is at fault and the verdict is withheld. And a control sets a bound 10% under it, which
the same draws must refute.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from martingauge.checks.montecarlo.deciding import Decision
from martingauge.checks.verdict import Case, Method, Verdict, Witness

CONTROL = 0.9
#: How far a known value may be off, as a share of its excess. Solvers work on a lattice.
KNOWN_WITHIN = 0.005
SMALL = 0.1  # a bound on a chance that is at most this has a tail tightness


@dataclass(frozen=True)
class Outcome:
    """One case of E X ≤ `limit`. `base` is the 1 of a bound 1 + c, and `known` the true E X."""

    labels: Case
    limit: float
    decision: Decision
    base: float = 0.0
    known: float | None = None
    chance: bool = False

    @property
    def tightness(self) -> float:
        return (self.decision.estimate - self.base) / (self.limit - self.base)

    @property
    def vacuous(self) -> bool:
        return self.chance and self.limit >= 1

    @property
    def astray(self) -> bool:
        if self.known is None:
            return False
        room = KNOWN_WITHIN * abs(self.known - self.base)
        return not self.decision.low - room <= self.known <= self.decision.high + room

    @property
    def case(self) -> Case:
        found = self.decision
        notes = [self.labels.note, found.reason, f"{found.draws:,} paths" if found.draws else ""]
        notes.append("" if self.known is None else f"the true value is {self.known:.6g}")
        notes.append("the bound is vacuous" if self.vacuous else "")
        return Case(
            **self.labels.model_dump(include={"parameters", "law", "scale", "stop"}),
            left=found.estimate,
            right=self.limit,
            left_error=max(found.high - found.estimate, found.estimate - found.low),
            right_error=0.0,
            tightness=self.tightness,
            note="; ".join(filter(None, notes)),
        )

    @property
    def witness(self) -> Witness:
        error = self.decision.estimate - self.decision.low
        return Witness(**{**self.case.model_dump(), "left_error": error})


def control_limit(known: float, base: float = 0.0) -> float:
    return base + CONTROL * (known - base)


def closest(outcomes: Sequence[Outcome]) -> Outcome:
    """The case closest to violation, among those whose bound says anything."""
    return max(outcomes, key=lambda x: (math.isfinite(x.limit), not x.vacuous, x.tightness))


def verdict(
    outcomes: Sequence[Outcome], headline: str, method: Method = "monte-carlo", **fields: Any
) -> Verdict:
    """`headline` is what to say if every case is supported."""
    refuted = [x for x in outcomes if x.decision.status == "refuted"]
    undecided = [x for x in outcomes if x.decision.status == "inconclusive"]
    shown, witness = closest(refuted or outcomes), None
    if astray := [x for x in outcomes if x.astray]:
        status, found = "inconclusive", astray[0].decision.estimate
        headline = (
            f"The draws cannot be trusted: they give {found:.5g} for a value that is known to be "
            f"{astray[0].known:.5g}. Please report this fault."
        )
    elif refuted:
        status, witness = "refuted", shown.witness
        headline = (
            f"It fails in {len(refuted)} of {len(outcomes)} cases: the left side reaches "
            f"{shown.decision.estimate:.5g}, against a bound of {shown.limit:.5g}."
        )
    elif undecided:
        status = "inconclusive"
        reason = undecided[0].decision.reason
        headline = f"{len(undecided)} of {len(outcomes)} cases are undecided: {reason}."
    else:
        status = "supported"
    small = [x.tightness for x in outcomes if x.chance and x.limit <= SMALL]
    return Verdict(
        status=status,  # type: ignore[arg-type]
        method=method,
        headline=headline,
        left=shown.decision.estimate,
        right=shown.limit,
        tightness=shown.tightness or None,  # a chance that no draw reached has no known slack
        tail_tightness=max(small, default=0) or None,
        vacuous=shown.vacuous,
        witness=witness,
        cases=tuple(outcome.case for outcome in outcomes),
        **fields,
    )


def control(check: Verdict, outcomes: Sequence[Outcome], statement: str) -> Verdict:
    """The control of a check. It counts as refuted only if every one of its cases is."""
    caught = [x for x in outcomes if x.decision.status == "refuted"]
    missed = [x for x in outcomes if x.decision.status != "refuted"]
    shown = closest(missed or caught)
    base = f"{shown.base:g} + " if shown.base else ""
    sides = " against ".join(
        f"{base}{side - shown.base:.4g}" for side in (shown.decision.estimate, shown.limit)
    )
    cases = "its one case" if len(outcomes) == 1 else f"each of its {len(outcomes)} cases"
    supported = all(x.decision.status == "supported" for x in outcomes)
    return Verdict(
        id=f"{check.id}-control",
        title=f"{check.title}: control",
        status="supported" if supported else "inconclusive" if missed else "refuted",
        expected="refuted",
        method=check.method,
        statement=statement,
        headline=f"A false bound was not refuted, so this check lacks power: {sides}."
        if missed
        else f"It is refuted in {cases}: {sides}.",
        left=shown.decision.estimate,
        right=shown.limit,
        tightness=shown.tightness,
        witness=None if missed else shown.witness,
        cases=tuple(outcome.case for outcome in outcomes),
    )

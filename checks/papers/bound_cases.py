"""Cases of a bound on a mean, each decided by draws or by quadrature, and the verdict on them.

A case whose true value is known is used twice more. Its estimate must agree with that value, or the
simulator is at fault and the verdict is withheld. And a control sets a bound a little under it,
which the same draws must refute.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from martingauge.checks.evidence import Evidence, Fault, Gap, Support
from martingauge.checks.guarantees import CONTROL_SHARE, TAIL
from martingauge.checks.montecarlo import Decision
from martingauge.checks.papers.subject import Subject, counterexample
from martingauge.checks.verdict import Case, Method, Verdict

#: How far a known value may be off, as a share of its excess. Solvers work on a lattice.
KNOWN_WITHIN = 0.005
CONTROL_STATEMENT = f"The bound, set {1 - CONTROL_SHARE:.0%} under a value known by other means."


@dataclass(frozen=True)
class BoundCase:
    """One case of E X ≤ `limit`. `base` is the 1 of a bound 1 + c, and `known` the true E X.

    The limit is a `stand_in` if the stated bound is smaller than the draws can resolve.
    """

    labels: Case
    limit: float
    decision: Decision
    base: float = 0.0
    known: float | None = None
    is_probability: bool = False
    stand_in: bool = False

    @property
    def tightness(self) -> float:
        return (self.decision.estimate - self.base) / (self.limit - self.base)

    @property
    def vacuous(self) -> bool:
        return self.is_probability and self.limit >= 1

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

    def evidence(self, low_power: bool = False) -> Evidence:
        found = self.decision
        if self.known is not None:
            room = KNOWN_WITHIN * abs(self.known - self.base)
            if not found.low - room <= self.known <= found.high + room:
                return Fault(
                    f"the draws cannot be trusted, since they give {found.estimate:.5g} for a "
                    f"value that is known to be {self.known:.5g}. Please report this fault"
                )
        if found.status == "refuted":
            return counterexample(self.case, left_error=found.estimate - found.low)
        if found.status == "supported":
            return Support(low_power=low_power or self.stand_in)
        return Gap(found.reason)


def control_limit(known: float, base: float = 0.0) -> float:
    return base + CONTROL_SHARE * (known - base)


def closest(cases: Sequence[BoundCase]) -> BoundCase:
    """The case closest to violation, among those whose bound says anything."""
    return max(cases, key=_closeness)


def _closeness(case: BoundCase) -> tuple[bool, bool, float]:
    return math.isfinite(case.limit), not case.vacuous, case.tightness


def bound_verdicts(
    subject: Subject,
    cases: Sequence[BoundCase],
    controls: Sequence[BoundCase],
    headline: str,
    method: Method = "monte-carlo",
    control_statement: str = CONTROL_STATEMENT,
    **fields: Any,
) -> list[Verdict]:
    """The verdict on a bound and on its control."""
    check = bound_verdict(subject, cases, headline, method, **fields)
    return [check, _control(subject.control(control_statement), controls, method)]


def bound_verdict(
    subject: Subject,
    cases: Sequence[BoundCase],
    headline: str,
    method: Method = "monte-carlo",
    **fields: Any,
) -> Verdict:
    """The verdict on a bound. `headline` is said if every case is supported.

    Support has low power if some limit is a stand-in, or if no bound that says anything was put to
    the test, because no draw reached its event.
    """
    ordered = sorted(cases, key=_closeness, reverse=True)
    shown = ordered[0]
    untested = shown.vacuous or (shown.is_probability and shown.decision.estimate == 0)
    tails = [case.tightness for case in cases if case.is_probability and case.limit <= TAIL]
    measured = {"tail_tightness": max(tails, default=0) or None, "vacuous": shown.vacuous}
    if not shown.tightness:  # the slack of an event that was never seen is unknown
        measured["tightness"] = None
    evidence = [case.evidence(low_power=untested) for case in ordered]
    rows = [case.case for case in cases]
    return subject.verdict(evidence, method, headline, rows, shown.case, **(measured | fields))


def _control(subject: Subject, cases: Sequence[BoundCase], method: Method) -> Verdict:
    """A control counts as refuted only if every one of its cases is."""
    missed = [case for case in cases if case.decision.status != "refuted"]
    shown = closest(missed or cases)
    evidence = [case.evidence() for case in missed or [shown]]
    if 0 < len(missed) < len(cases):
        evidence.append(Gap(f"{len(missed)} of its {len(cases)} false bounds were not refuted"))
    base = f"{shown.base:g} + " if shown.base else ""
    left, right = (f"{base}{x - shown.base:.4g}" for x in (shown.decision.estimate, shown.limit))
    extent = "its one case" if len(cases) == 1 else f"each of its {len(cases)} cases"
    headline = f"It is refuted in {extent}: {left} against {right}."
    return subject.verdict(evidence, method, headline, [case.case for case in cases], shown.case)

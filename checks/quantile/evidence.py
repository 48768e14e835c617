"""From simulations at finite sizes to a verdict on an asymptotic statement.

The theory predicts a number, such as an exponent or a coverage, and we allow a stated tolerance for
the sizes being finite. Each measurement has limits that are valid in finite samples. The statement
is refuted if some limits miss the tolerated range altogether, and supported if every estimate is
inside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from martingauge.checks.exhibits import Cell, Exhibit
from martingauge.checks.quantile.wording import SOURCE
from martingauge.checks.verdict import Case, Expected, Status, Verdict, Witness

WIDEST = 3  # tolerances: limits that reach farther from the estimate cannot support a statement


@dataclass(frozen=True)
class Finding:
    what: str
    parameters: dict[str, Cell]
    estimate: float
    low: float
    high: float
    predicted: float
    tolerance: float

    @property
    def miss(self) -> float:
        """The estimate's distance from the prediction, in tolerances."""
        return abs(self.estimate - self.predicted) / self.tolerance

    @property
    def error(self) -> float:
        return max(self.high - self.estimate, self.estimate - self.low)

    @property
    def refutes(self) -> bool:
        return max(self.low - self.predicted, self.predicted - self.high) > self.tolerance

    @property
    def supports(self) -> bool:
        return self.miss <= 1 and self.error <= WIDEST * self.tolerance

    def against(self, predicted: float) -> "Finding":
        return replace(self, predicted=predicted)

    def case(self) -> Case:
        return Case(
            parameters=self.parameters,
            left=self.estimate,
            left_error=self.error,
            right=self.predicted,
            right_error=self.tolerance,
            note=self.what,
        )


def judge(
    id: str,
    title: str,
    statement: str,
    findings: Sequence[Finding],
    extent: str,
    expected: Expected = "holds",
    exhibits: Sequence[Exhibit] = (),
) -> Verdict:
    worst = max(findings, key=lambda finding: (finding.refutes, not finding.supports, finding.miss))
    found = (
        f"{worst.what} is {worst.estimate:.3f} (limits {worst.low:.3f} to {worst.high:.3f}), "
        f"against {worst.predicted:.3f} ± {worst.tolerance:g}"
    )
    status: Status
    if worst.refutes:
        status, headline = "refuted", f"Fails {extent}: {found}."
    elif worst.supports:
        status, headline = "supported", f"Held {extent}. In the farthest case {found}."
    else:
        status, headline = "inconclusive", f"Too close to tell {extent}: {found}. Raise --effort."
    return Verdict(
        id=id,
        title=title,
        status=status,
        expected=expected,
        method="monte-carlo",
        statement=statement,
        headline=headline,
        left=worst.estimate,
        right=worst.predicted,
        witness=Witness(**worst.case().model_dump()) if worst.refutes else None,
        cases=tuple(finding.case() for finding in findings),
        source=SOURCE,
        exhibits=tuple(exhibits),
    )

"""What a check is, and what it is given to run with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from martingauge.checks.verdict import Verdict
from martingauge.sim.executor import Executor

Effort = Literal["quick", "standard", "thorough"]
Value = TypeVar("Value")

VERIFY_BUDGET = 1e-3
CLAIM_BUDGET = 1e-5
#: Every check of `verify` has the same fixed share of the budget, whichever others run.
MAX_CHECKS = 100


@dataclass(frozen=True)
class Context:
    """`budget` is the chance of a false refutation that this check may spend in all."""

    executor: Executor
    effort: Effort = "standard"
    budget: float = VERIFY_BUDGET / MAX_CHECKS

    def by_effort(self, quick: Value, standard: Value, thorough: Value) -> Value:
        return {"quick": quick, "standard": standard, "thorough": thorough}[self.effort]


@dataclass(frozen=True)
class Check:
    """One unit of `verify`. `run` returns a verdict for each of `ids`, controls included."""

    ids: tuple[str, ...]
    run: Callable[[Context], Sequence[Verdict]]

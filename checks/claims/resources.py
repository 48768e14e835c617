"""What one claim may spend: work, random streams, and the probability of a false refutation."""

import numpy as np

from martingauge.checks.claims.tuning import AFTER_A_PROOF, MOST_TESTS, TUNINGS
from martingauge.checks.context import Context
from martingauge.checks.guarantees import ErrorBudget
from martingauge.sim.executor import Key


class BudgetExceededError(Exception):
    """A backend cannot do this case within its limits, nor one with a longer horizon."""


class Resources:
    """The budgets of the claim with this `id`. `spent` is the work that its searches have done."""

    def __init__(self, context: Context, id: str, is_proved: bool = False) -> None:
        self.executor, self.id, self.is_proved = context.executor, id, is_proved
        self.tuning = (AFTER_A_PROOF if is_proved else TUNINGS)[context.effort]
        self.spent, self._limit = 0.0, self.tuning.most_in_all
        self._shares = context.error_budget.split(MOST_TESTS)
        self.tests = 0

    def require(self, work: float) -> None:
        """Give up on a step that would take too long, and on any step once the work is spent."""
        if work > self.tuning.most_at_once or self.spent > self._limit:
            raise BudgetExceededError

    def renew(self) -> None:
        """Grant the full work again, for a stage that is short and must not be starved."""
        self._limit = self.spent + self.tuning.most_in_all

    def rng(self, *key: str | int) -> np.random.Generator:
        """A stream for searching or tuning, which no test shares."""
        return self.executor.rng(self.id, *key)

    def next_test(self) -> tuple[Key, ErrorBudget]:
        """The key of fresh draws, and their share of the error budget."""
        if not self._shares:
            raise BudgetExceededError
        self.tests += 1
        return (self.id, "confirm", self.tests), self._shares.pop()

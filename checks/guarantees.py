"""What the verdicts promise, and the object that keeps the promise about false refutations.

docs/verdicts.md states these numbers to users, so a change here changes what a verdict means.
Numbers that only trade time against reach are tuning, and are kept elsewhere.
"""

from __future__ import annotations

from fractions import Fraction

#: A case holds if a violation by this share of the bound would have been found.
DETECTABLE_VIOLATION = 0.03
#: A search has converged if its last refinement took under this share of the slack that is left.
SETTLED_SHARE = 1 / 3
#: Where draws decide, "would have been found" means with this probability.
POWER = 0.9
#: The probability of a false refutation: for one claim, and for a whole run of `verify`.
CLAIM_ERROR, VERIFY_ERROR = 1e-5, 1e-3
#: `VERIFY_ERROR` is cut into this many equal shares, so a check's does not depend on the others.
MAX_CHECKS = 100
#: A range that is not searched to its end must be followed over this many powers of ten.
DECADES = 2
#: A bound on a probability that is at most this is a tail bound, and has a tail tightness.
TAIL = 0.1
#: A control sets its bound at this share of a known value, which the same draws must refute.
CONTROL_SHARE = 0.9


class ErrorBudget:
    """A probability of a false refutation, which can be spent only once.

    A statistical test gets its level from `spend`. Several tests each need a `part`, so by
    Bonferroni's inequality their errors add up to no more than the whole. Asking for more than is
    left is a fault in our code, and raises `RuntimeError`.
    """

    def __init__(self, probability: float) -> None:
        self._probability = probability
        self._left = Fraction(1)

    def part(self, share: Fraction) -> ErrorBudget:
        """Set aside this share of the original budget."""
        if not 0 < share <= self._left:
            raise RuntimeError("the budget of false refutations is already spent")
        self._left -= share
        return ErrorBudget(self._probability * share.numerator / share.denominator)

    def split(self, count: int) -> list[ErrorBudget]:
        """The whole budget, in equal parts."""
        return [self.part(Fraction(1, count)) for _ in range(count)]

    def spend(self) -> float:
        """The whole budget, as the level of one test."""
        return self.part(Fraction(1))._probability

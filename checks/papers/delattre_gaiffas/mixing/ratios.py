"""Proposition 1 on one process at one n: the ratio of the two rates, and the cases that it gives.

The paper's φ_n has unspecified constants, so the check uses a bound at a finite n, from a sharper
form of its proof. That soon falls below anything that draws can resolve. Such a case is then held
to the least probability that its draws can vouch for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from martingauge.checks.exhibits import Cell
from martingauge.checks.guarantees import ErrorBudget
from martingauge.checks.montecarlo import decide_count
from martingauge.checks.montecarlo.confidence import clopper_pearson
from martingauge.checks.papers.bound_cases import BoundCase
from martingauge.checks.verdict import Case
from martingauge.theory.language.floats import Array
from martingauge.theory.paper import coupling
from martingauge.theory.paper.rates import Rates

from .bandwidth import failures, rate_ratios

#: A bound is resolved if as many paths as this, or more, could fail and still support it.
RESOLVED_HITS = 10
FAILURE = "the event fails"
EVENT = (
    r"\mathbb{P}\left(\Omega_0 \cap \left\{\tfrac14 \le \frac{w(H_w)}{w(h_w)} \le 4\right\}"
    r"\right) \ge 1 - \varphi_n"
)
SOURCE = "Delattre and Gaïffas, Proposition 1"


@dataclass(frozen=True)
class RatioSample:
    """H_w on paths of n points, of a process with the mixing coefficients `beta`."""

    name: str
    rates: Rates
    beta: coupling.Mixing
    n: int
    bandwidths: Array

    @property
    def label(self) -> str:
        return f"{self.name}, s = {self.rates.s:g}"

    @property
    def parameters(self) -> dict[str, Cell]:
        return {"design": self.name, "s": self.rates.s, "n": self.n}

    @cached_property
    def ratios(self) -> Array:
        return rate_ratios(self.bandwidths, self.rates, self.n)

    @cached_property
    def bound(self) -> float:
        """On the probability that the ratio leaves [1/4, 4], or does not exist."""
        return coupling.sharper_route(self.rates, self.n, self.beta).failure

    def cases(self, budget: ErrorBudget) -> Iterator[BoundCase]:
        """The proposition's two events, each against its bound."""
        count, empty = len(self.ratios), coupling.omega0_bound(self.rates, self.n, self.beta)
        events = {
            FAILURE: (failures(self.ratios), self.bound),
            "Ω₀ fails": (int(np.isinf(self.ratios).sum()), empty.failure),
        }
        level = budget.spend() / len(events)
        for event, (hits, bound) in events.items():
            limit = max(bound, clopper_pearson(RESOLVED_HITS, count, level)[1])
            note = (
                f"the bound, {bound:.2g}, is beyond the draws' resolution" if limit > bound else ""
            )
            labels = Case(parameters={**self.parameters, "event": event}, note=note)
            decision = decide_count(hits, count, limit, ErrorBudget(level))
            yield BoundCase(labels, limit, decision, is_probability=True, stand_in=limit > bound)

"""A prover for real inequalities and identities. See docs/proof-audit.md for how it works."""

from martingauge.theory.prover.decide import DEFAULT_WORK, prove
from martingauge.theory.prover.finding import Finding
from martingauge.theory.prover.statement import Cases, Hint, Substitution, Variable, variables

__all__ = [
    "DEFAULT_WORK",
    "Cases",
    "Finding",
    "Hint",
    "Substitution",
    "Variable",
    "prove",
    "variables",
]

"""Named predictable scales and stopping rules, as formulas of the claim language.

Adding one is adding a row. Their numbers are no part of a compiled loop, so rules that differ only
in those share one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from martingauge.sim.martingale import Martingale


@dataclass(frozen=True)
class Scale:
    formula: str
    state: Mapping[str, tuple[str, str]] = field(default_factory=dict)


SCALES = {
    "constant": Scale("1"),
    "one jump": Scale("T == 0"),
    "GARCH-like": Scale("sqrt(G)", {"G": ("1", "0.1 + 0.15*(s*zeta)**2 + 0.6*G")}),
    "sign-chasing": Scale("(1 - 2*(last < 0)) * (0.2 + (M < 0))"),
    # The regression model's: a step counts when an autoregression lies in the kernel's window.
    "kernel window": Scale("abs(X) <= 0.5", {"X": ("0", "0.5*X + zeta")}),
}
STOPS = {
    "fixed": None,
    "first passage": "abs(M) >= level",
    "square-root boundary": "abs(M) >= level*sqrt(1 + V)",
    "Remark 8": "M >= level*sqrt(V) and V > 0",
}


def martingale(
    noise: Any, scale: str = "constant", stop: str = "fixed", level: float = 1.0
) -> Martingale:
    """The martingale with the scale and the stopping rule of these names."""
    rule = SCALES[scale]
    return Martingale(noise, rule.formula, STOPS[stop], rule.state, {"level": level})

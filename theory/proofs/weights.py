"""What both proofs of Theorem 2 share: one step of the process, and the sum of the weights.

M, V and s are the values before step n, and ζ is that step's noise.
"""

from functools import partial

from martingauge.theory.proofs.steps import Checked
from martingauge.theory.prover import variables

ONE_STEP = variables(a="(0, oo)", V="[0, oo)", s="(-oo, oo)", M="(-oo, oo)", ζ="(-oo, oo)")
WEIGHT = {"V_n": "V + s**2", "w": "a*s**2/(a + V_n)**2"}

_step = partial(Checked, over=ONE_STEP + variables(x="[0, oo)"), let=WEIGHT)
SUM_OF_WEIGHTS = (
    _step(
        "The integrand a/(a + x)² has the primitive −a/(a + x).",
        "derivative(-a/(a + x), x) == a/(a + x)**2",
    ),
    _step(
        "Each weight is at most the integral from V to V + s².",
        "w <= a/(a + V) - a/(a + V_n)",
    ),
    _step("So the sum of the weights telescopes, to at most 1.", "a/(a + 0) - a/(a + V_n) <= 1"),
)

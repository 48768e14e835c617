"""`simulation`: a [process] table as a process of `sim`, with no claim about it."""

from collections.abc import Mapping
from typing import Any

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.table_text import sections
from martingauge.sim.simulation import Simulation
from martingauge.theory.process import HORIZON

#: Stands in for the claim, so that a process alone can be read as a claim file is.
NO_CLAIM = "P(0 < 1) <= 1"


def simulation(process: Mapping[str, Any], stop: str | None = None, **params: float) -> Simulation:
    """The process with this `start` and `step`, at these values of its parameters.

    It has `draw`, `paths` and `model`, each of which takes the number of steps.
    """
    horizon = {HORIZON: 1} if sections(process).get("step", "").strip() else {}
    return Claim(NO_CLAIM, process=process, stop=stop, params=horizon | params).simulation()

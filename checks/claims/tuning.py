"""How much work a claim gets at each effort. No number here changes what a verdict means.

Work is counted and never timed, so that a claim always gets the same search. Its unit is roughly a
microsecond of one core. `backends/costs.py` converts what a backend does into that unit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from martingauge.checks.context import Effort
from martingauge.checks.montecarlo import Sizes


@dataclass(frozen=True)
class Tuning:
    """The limits of one effort."""

    #: Work for one search to go up the horizons. Searches that share a round get less each.
    explore: float
    #: Work to polish one of the best cases, and the factor on how many get a short polish first.
    polish: float
    leads: int
    #: Costly confirmations of close cases, for one process. Each may use a share of the error.
    second_looks: float
    #: The most work in one estimate, and in a whole claim, so that no input can run for long.
    most_at_once: float
    most_in_all: float
    #: Edges of one state graph. The search builds hundreds, so this is far under what memory holds.
    graph_edges: float
    #: Steps that one test by draws may simulate. An apparent violation gets five times as many.
    drawn_steps: float
    #: Paths for a violation that the Bellman solver predicts, which may be as small as 1%.
    insistent_paths: float
    #: The longest horizon of a range that is left to draws. Longer paths are too few to show much.
    longest_drawn: int
    #: The longest horizon of a range at which a policy is optimised while parameters are searched,
    #: and the work of the finest resolution at which that is done.
    longest_optimised: int
    refining: float
    #: Exact steps for a proof by enumeration, and the factor on the prover's default limit.
    proof_steps: float
    prover_factor: float
    #: Paths for a fixed scenario: its pilot, and the least and the most fresh ones.
    scenario_paths: Sizes
    #: Calls of a user's interval or test, as `procedures/calls.py` counts them.
    calls: float
    #: Work for one curve of a plot.
    curve: float = 3e5
    #: After a proof, the tightness from which no later round of backends is tried.
    tight_enough: float = 1.0


TUNINGS: Mapping[Effort, Tuning] = {
    "quick": Tuning(
        explore=2.7e5,
        polish=4.2e4,
        leads=1,
        second_looks=5,
        most_at_once=7.5e6,
        most_in_all=2.5e7,
        graph_edges=9e4,
        drawn_steps=6e7,
        insistent_paths=6e6,
        longest_drawn=500,
        longest_optimised=10,
        refining=5e5,
        proof_steps=7.5e4,
        prover_factor=0.3,
        scenario_paths=Sizes(2_000, 4_000, 512_000),
        calls=2.5e5,
    ),
    "standard": Tuning(
        explore=9e5,
        polish=1.4e5,
        leads=1,
        second_looks=10,
        most_at_once=1.5e7,
        most_in_all=5e7,
        graph_edges=3e5,
        drawn_steps=2e8,
        insistent_paths=2e7,
        longest_drawn=100_000,
        longest_optimised=20,
        refining=2e6,
        proof_steps=2.5e5,
        prover_factor=1,
        scenario_paths=Sizes(4_000, 16_000, 1_024_000),
        calls=2.5e6,
    ),
    "thorough": Tuning(
        explore=5.4e6,
        polish=2.8e5,
        leads=6,
        second_looks=60,
        most_at_once=9e7,
        most_in_all=3e8,
        graph_edges=1.8e6,
        drawn_steps=1.2e9,
        insistent_paths=1.2e8,
        longest_drawn=100_000,
        longest_optimised=200,
        refining=1.2e7,
        proof_steps=1.5e6,
        prover_factor=10,
        scenario_paths=Sizes(16_000, 256_000, 16_384_000),
        calls=2.5e7,
    ),
}
_SHORT = replace(
    TUNINGS["standard"],
    explore=9e4,
    polish=4e4,
    leads=2,
    second_looks=0,
    longest_optimised=0,
    refining=3e4,
    curve=4e4,
    tight_enough=0.1,
)
#: A proved claim is searched only for its tightness, for about as long as its proof took. More
#: effort buys a nearer worst case.
AFTER_A_PROOF: Mapping[Effort, Tuning] = {
    "quick": replace(_SHORT, leads=1, tight_enough=0.0),
    "standard": _SHORT,
    "thorough": replace(TUNINGS["standard"], leads=8, second_looks=0),
}
#: Work to simplify one case. A witness should read as well at every effort.
SHRINK_WORK = 1.5e5
#: Up to this horizon, draws are enough to settle a close case. Past it they catch gross faults.
SURE_REACH = 1000
#: The longest horizon that is searched. Floats hold every whole number up to far beyond it.
LONGEST_HORIZON = 1e12
#: The tests by draws that one claim may have. Each gets an equal share of its error budget.
MOST_TESTS = 40

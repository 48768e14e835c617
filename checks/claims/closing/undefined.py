"""Paths on which an event is undefined must not matter to the verdict."""

from __future__ import annotations

from martingauge.checks.claims.search.inquiry import EXPLORE, Inquiry, Settled
from martingauge.checks.claims.search.lines import Search
from martingauge.checks.claims.search.scan import Trial


def undefined_paths(inquiry: Inquiry, closest: Settled | None) -> str:
    """Search again with the undefined paths counted against the claim. Returns a note on them."""
    gauge = inquiry.gauge

    def chance(trial: Trial) -> float:
        gauge.wary = False
        lenient = trial.method.estimate_at(trial.point).terms
        gauge.wary = True
        return float(abs(trial.method.estimate_at(trial.point).terms - lenient).max())

    gauge.wary = True
    for old in inquiry.searches:
        search = Search(old.method)
        search.explore(EXPLORE * inquiry.bench.effort / 2 / len(inquiry.searches) ** 0.7)
        for trial in sorted(search.record.suspects, key=lambda trial: trial.n)[:5]:
            if share := chance(trial):
                gauge.wary = False
                inquiry.doubts.insert(
                    0,
                    f"an event is undefined (as 0/0 is) or overflows on paths of chance "
                    f"{share:.3g} at n = {trial.n}, and counting them would break the claim; say "
                    "what it means there, as with `V > 0 and …`",
                )
                return ""
    share = chance(closest.trial) if closest else 0.0
    gauge.wary = False
    return (
        f"An event is undefined on some paths (chance {share:.3g} in the closest case); "
        "the claim holds however they are counted."
    )

"""Go through a small finite domain in exact arithmetic, which makes a proof."""

from __future__ import annotations

from martingauge.checks.claims.methods.bench import OutOfReachError
from martingauge.checks.claims.problem import Interval
from martingauge.checks.claims.search.inquiry import Inquiry, Settled
from martingauge.theory.language import exact as ex
from martingauge.theory.laws import Law

PROOF_POINTS, PROOF_WORK = 2000, 2.5e5


def prove(inquiry: Inquiry) -> int:
    """The number of cases in the claim, if exact arithmetic confirms them all, and else 0."""
    problem = inquiry.gauge.problem
    finite = all(isinstance(noise, Law) and noise.atoms for noise in inquiry.noises)
    if not finite or problem.functions or isinstance(problem.scale, Interval | str):
        return 0
    points = inquiry.domain.every_point(PROOF_POINTS) or []
    searches = [search for search in inquiry.searches if search.method.name == "exact"]
    floats = [
        {k: ex.to_float(x) for k, x in inquiry.gauge.numbers.values(p).items()} for p in points
    ]
    work = PROOF_WORK * inquiry.bench.effort
    inquiry.bench.spent = 0.0  # the proof has its own allowance
    try:
        for search in searches:
            for point in sorted(floats, key=lambda point: -point["n"]):
                if (work := work - 30 - search.method.exact_work(point)) < 0:
                    return 0
        for search in searches:
            for point, exact in zip(floats, points, strict=True):
                if not search.method.proves(point, exact):
                    trial = search.scan(search.start[None], point).trial(0)
                    inquiry.noted(
                        Settled(search, trial, exact, search.method.settle(point, exact, True))
                    )
                    work = -1
    except OutOfReachError:
        return 0
    return len(points) * len(searches) if work >= 0 else 0

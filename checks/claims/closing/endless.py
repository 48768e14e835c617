"""A claim must show no sign of failing beyond the horizons tried."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from martingauge.checks.claims.horizon import climbing, crossed_in_the_end
from martingauge.checks.claims.methods.members import Noise
from martingauge.checks.claims.methods.scales import is_steady
from martingauge.checks.claims.search.inquiry import Inquiry
from martingauge.checks.claims.search.lines import Search
from martingauge.checks.claims.search.scan import WHOLE
from martingauge.theory.language import names

SEEN_UNTILTED = 2e-3


def endless_doubts(inquiry: Inquiry, noise: Noise | None) -> Iterator[str]:
    """For a claim made for every n."""
    searches = [search for search in inquiry.of(noise) if search.record.best]
    followed = False
    for search in searches:
        method = search.method
        if (
            method.member.principal
            and is_steady(method.problem, method.stakes)
            and method.problem.stop == "any"
        ):
            yield _law_of_the_iterated_logarithm(search)
        for trial in dict.fromkeys([*search.record.top(0)[:1], *search.record.listed.values()]):
            with np.errstate(all="ignore"):
                doubt = method.doubt(trial.point)
            followed |= doubt is not None
            yield doubt or ""
    if not followed:
        yield from _beyond_reach(inquiry, noise)


def unreached_doubts(inquiry: Inquiry, noise: Noise | None) -> Iterator[str]:
    """For a range of horizons whose end lies beyond every method."""
    _, most, listed = inquiry.domain.horizons
    if not listed and max(map(_last_tried, inquiry.of(noise)), default=most) < most / 2:
        yield from _beyond_reach(inquiry, noise)


def _last_tried(search: Search) -> int:
    """Draws may try a horizon and see nothing there."""
    rungs = search.horizons() if search.method.name == "monte-carlo" else []
    return rungs[-1] if rungs else search.record.longest


def _beyond_reach(inquiry: Inquiry, noise: Noise | None) -> Iterator[str]:
    gauge, most = inquiry.gauge, inquiry.domain.horizons[1]
    longest = max(map(_last_tried, inquiry.of(noise)), default=0)
    last = [search for search in inquiry.of(noise) if _last_tried(search) == longest]
    for search in last:
        if search.record.best:
            yield _trend(search, decades=math.log10(most / search.record.longest))
    # Tilts find the early crossings of a rare event, and are blind to the late ones.
    seen = [
        trial.small > (SEEN_UNTILTED if search.method.name == "monte-carlo" else -1)
        for search in last
        if (trial := search.record.best.get((WHOLE, longest)))
    ]
    if last and gauge.probability and "n" not in names(gauge.big) and not any(seen):
        yield "the event is too rare to see how its chance grows with n; try a smaller n"


def _law_of_the_iterated_logarithm(search: Search) -> str:
    method, sample = search.method, search.domain.sample(96)
    points = [dict(zip(sample, row, strict=True)) for row in zip(*sample.values(), strict=True)]
    laws = [method.laws_near(point) for point in points]
    variance = np.array(
        [float(method.numbers(law[0].variance, {})) if law else np.nan for law in laws]
    )
    with np.errstate(all="ignore"):
        return crossed_in_the_end(
            method.gauge, sample, variance, method.numbers(method.stakes.options[0], sample)
        )


def _trend(search: Search, decades: float) -> str:
    """Follow the best tightness over the last two decades. Too small to see counts as 0."""
    best = {n: trial for (view, n), trial in search.record.best.items() if view == WHOLE}
    top = max(best.values(), key=lambda trial: trial.scores[WHOLE])
    if top.n < max(best) / 3 or top.n < 100 * search.domain.horizons[0]:
        return ""

    seen = sorted(n for n, trial in best.items() if trial.scores[WHOLE] > 0)
    if not seen:
        return ""
    logs = np.log([best[n].scores[WHOLE] for n in seen])
    horizons = np.log([top.n / 100, top.n / 10, top.n])
    tightness = np.exp(np.interp(horizons, np.log(seen), logs, left=-np.inf))
    return climbing(tightness, 0.01 + top.error / (abs(top.small) + 1e-300) / 2, decades)

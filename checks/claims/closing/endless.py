"""A claim must show no sign of failing beyond the horizons tried."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from martingauge.checks.claims.horizon import ADVICE, climbing, crossed_in_the_end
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
    tried = [search for search in inquiry.of(noise) if search.horizons()]
    longest = max((search.horizons()[-1] for search in tried), default=0)
    last = [search for search in tried if search.horizons()[-1] == longest and not followed]
    yield from (_trend(search) for search in last if search.record.best)
    gauge = inquiry.gauge
    accumulates = gauge.probability and gauge.problem.stop == "any" and "n" not in names(gauge.big)
    # Tilts find the early crossings of a rare event, and are blind to the late ones.
    seen = [
        last_trial.small > (SEEN_UNTILTED if search.method.name == "monte-carlo" else -1)
        for search in last
        if (last_trial := search.record.best.get((WHOLE, longest)))
    ]
    if last and accumulates and not any(seen):
        yield f"the event is too rare to see how its chance grows with n. {ADVICE}"


def unreached_doubts(inquiry: Inquiry, noise: Noise | None) -> Iterator[str]:
    """For a range of horizons whose end lies beyond every method."""
    _, most, listed = inquiry.domain.horizons
    longest = inquiry.longest(noise)
    for search in inquiry.of(noise) if not listed and 0 < longest < most / 2 else ():
        if search.record.longest == longest:
            yield _trend(search, decades=math.log10(most / longest))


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


def _trend(search: Search, decades: float = math.inf) -> str:
    """Follow the best tightness over the last two decades. Too small to see counts as 0."""
    best = {n: trial for (view, n), trial in search.record.best.items() if view == WHOLE}
    top = max(best.values(), key=lambda trial: trial.scores[WHOLE])
    if top.n < max(best) / 3 or top.n < 100 * search.domain.horizons[0]:
        return ""

    def near(horizon: float) -> float:
        tried = min({*best, *search.horizons()}, key=lambda n: abs(math.log(n / horizon)))
        return best[tried].scores[WHOLE] if tried in best else 0.0

    tightness = np.array([near(top.n / 100), near(top.n / 10), top.scores[WHOLE]])
    return climbing(tightness, 0.01 + top.error / (abs(top.small) + 1e-300) / 2, decades)

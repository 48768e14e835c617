"""The statistical test of one bound: its clipping levels, confidence limits and power."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy

from martingauge.checks.guarantees import POWER
from martingauge.checks.montecarlo.bounds import Bound
from martingauge.checks.montecarlo.confidence import (
    Moments,
    clopper_pearson,
    lower_limit,
    upper_limit,
)
from martingauge.checks.montecarlo.summaries import Clips, SampleSummary
from martingauge.theory.language.floats import Array

BoundStatus = Literal["supported", "refuted", "inconclusive"]
HEADROOM = 4.0  # a clip that is meant to be idle lies this many times above the pilot's largest
EDGE, EDGE_SHARE = 0.005, 0.02  # the lightest 0.5% of paths may give at most 2% of a followed mean
FEWEST_HITS = 100


@dataclass(frozen=True)
class BoundTest:
    """A one-sided test of a bound at a `level`. It is binomial if the values are `counted`.

    `beyond` bounds what the high clip cuts off. It is None where only the draws can say.
    """

    bound: Bound
    clips: Clips
    level: float
    beyond: float | None
    counted: bool

    @classmethod
    def from_pilot(
        cls, bound: Bound, values: Array, log_weight: Array | None, level: float
    ) -> BoundTest:
        """A test whose clips `tuned` has yet to choose, unless the values are plain counts."""
        finite = values[np.isfinite(values)]
        floor = bound.floor if math.isfinite(bound.floor) else float(finite.min(initial=0.0))
        scaled = Clips(floor, 1.0).scaled(values, log_weight)
        seen = scaled[np.isfinite(scaled) & (scaled > 0)]
        counted = bound.event and bound.floor == 0 and log_weight is None
        unit = float(seen.max()) if seen.size and not counted else 1.0
        edge = -np.inf if log_weight is None else np.quantile(log_weight, EDGE, method="lower")
        clips = Clips(floor, unit, 1.0, 1.0, float(edge))
        return cls(bound, clips, level, 0.0, counted)

    def tuned(self, scaled: Array, max_weight: float, count: int) -> BoundTest:
        """With the clips under which `count` draws like the pilot's give the closest limits."""
        if self.counted:
            return self
        bound, floor, unit = self.bound, self.clips.floor, self.clips.unit
        least = np.fmax(scaled, 0.0)
        quantiles = np.quantile(np.minimum(least, 1.0), [0.999, 0.99, 0.9])
        low = max(
            [HEADROOM, *quantiles[quantiles > 0]],
            key=lambda clip: lower_limit(
                replace(Moments.of(np.minimum(least, clip)), count=count), self.level
            ),
        )
        with np.errstate(all="ignore"):
            widest = (bound.ceiling - floor) * max_weight / unit
            highs = np.fmin(2.0 ** np.arange(40), widest)
            highs = np.append(highs, widest) if math.isfinite(widest) else highs
            beyond = bound.beyond(floor + highs * unit / max_weight)
            beyond = np.where(highs == widest, 0.0, beyond)
            costs = beyond - 2 * math.log(self.level) * highs * unit / count
        best = int(np.argmin(costs))
        clips = replace(self.clips, low=float(low), high=float(highs[best]))
        if bound.followed and not costs[best] < (bound.violation - floor - least.mean() * unit) / 3:
            return replace(self, clips=replace(clips, high=HEADROOM), beyond=None)
        return replace(self, clips=clips, beyond=float(beyond[best]))

    def limits(self, summary: SampleSummary) -> tuple[float, float]:
        clips, count = self.clips, summary.raw.count
        if self.counted:
            low = clopper_pearson(self._hits(summary.low), count, self.level)[0]
            high = clopper_pearson(self._hits(summary.high), count, self.level)[1]
            return low, min(high, self.bound.ceiling)
        low = self.bound.floor + clips.unit * lower_limit(summary.low, self.level)
        high = clips.floor + clips.unit * upper_limit(summary.high, clips.high, self.level)
        return low, min(high + self._cut_off(summary), self.bound.ceiling)

    def powerful(self, summary: SampleSummary) -> bool:
        """Whether a violation by the margin would be found with the promised power.

        The violating values are taken to be these ones, scaled up.
        """
        bound, count = self.bound, summary.raw.count
        if summary.undefined or not bound.floor < bound.limit < bound.violation < math.inf:
            return False
        if self.counted:
            if (1 - bound.violation) ** count > 1 - POWER:  # it may well give no hit at all
                return False
            hits = min(
                math.floor(scipy.special.bdtrik(1 - POWER, count, bound.violation)) + 1, count
            )
            return clopper_pearson(hits, count, self.level)[0] > bound.limit
        whole = summary.high.mean + self._cut_off(summary) / self.clips.unit
        if not (0 < whole < math.inf and math.isfinite(bound.floor)):
            return False
        unlucky = max(summary.low.mean - scipy.special.ndtri(POWER) * summary.low.error, 0.0)
        found = lower_limit(replace(summary.low, mean=unlucky), self.level) / whole
        return bool(bound.floor + found * (bound.violation - bound.floor) > bound.limit)

    def status(self, summary: SampleSummary) -> BoundStatus:
        low, high = self.limits(summary)
        if low > self.bound.limit:
            return "refuted"
        return "supported" if high <= self.bound.limit or self.powerful(summary) else "inconclusive"

    def tail_objection(self, summary: SampleSummary) -> str:
        """Why the draws cannot vouch for a tail that the tilts were said to follow."""
        raw = summary.raw
        if self.beyond is not None:
            return ""
        if not (raw.mean > 0 and raw.mean >= math.sqrt(FEWEST_HITS) * raw.error):
            return "too few draws reached the paths that matter; try more effort"
        if summary.at_edge > EDGE_SHARE * raw.mean * raw.count:
            return "the mean still grows on the rarest paths that the tilts reach"
        return ""

    def _cut_off(self, summary: SampleSummary) -> float:
        if summary.undefined and (self.beyond is None or not math.isfinite(self.bound.ceiling)):
            return math.inf
        if self.beyond is None:
            return self.clips.unit * max(summary.raw.mean - summary.high.mean, 0.0)
        return self.beyond

    @staticmethod
    def _hits(part: Moments) -> int:
        return min(round(part.mean * part.count), part.count)

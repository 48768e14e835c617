"""The rule by which draws decide a bound on a mean.

A pilot run fixes where the values are clipped and how many draws are needed. Fresh draws then
decide, once. A bound is refuted if a lower limit that is valid in finite samples lies above it. It
is supported if an upper limit lies under it, or if the test has the promised power against a
violation by its margin. Draws alone never bound an unbounded mean from above, so support also needs
an account of the tail beyond the clip.
"""

from martingauge.checks.montecarlo.bounds import Bound, Sample, Task
from martingauge.checks.montecarlo.deciding import (
    Decision,
    Sizes,
    decide,
    decide_count,
    decide_stored,
)

__all__ = [
    "Bound",
    "Decision",
    "Sample",
    "Sizes",
    "Task",
    "decide",
    "decide_count",
    "decide_stored",
]

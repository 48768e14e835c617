"""The checks of this folder."""

from martingauge.checks.deferred import deferred

CHECKS = (
    deferred("quantile.kernel:run", "quantile-kernel"),
    deferred("quantile.bahadur:run", "quantile-bahadur"),
    deferred("quantile.rate:run", "quantile-rate"),
    deferred("quantile.normality:run", "quantile-normality", "quantile-independence"),
)

"""The two errata of Corollary 1, as checks of `verify`."""

from martingauge.checks.deferred import deferred

CHECKS = (
    deferred("regression.erratum_a1:run", "erratum-a1"),
    deferred("regression.erratum_a2:run", "erratum-a2"),
)

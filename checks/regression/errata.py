"""The two errata of Corollary 1, as checks of `verify`."""

from martingauge.checks.regression.registry import check

CHECKS = (check("erratum_a1", "erratum-a1"), check("erratum_a2", "erratum-a2"))

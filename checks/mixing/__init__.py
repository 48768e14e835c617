"""The checks of the martingale paper's section 4: mixing makes the random rate the usual one."""

from martingauge.checks.deferred import deferred

CHECKS = (
    deferred("mixing.lemma1:run", "lemma1-slope"),
    deferred("mixing.proposition1:geometric", "proposition1-geometric"),
    deferred("mixing.proposition1:arithmetic", "proposition1-arithmetic"),
)

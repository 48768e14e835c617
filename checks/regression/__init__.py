"""Checks of Theorem 1 and Corollary 1: the paper's estimator at x = 0, on simulated designs."""

from martingauge.checks.deferred import deferred

CHECKS = (
    deferred("regression.inclusions:run", "theorem1-lemma4", "theorem1-lemma5", "theorem1-lemma6"),
    deferred("regression.theorem1:run", "theorem1-bound"),
    deferred("regression.lemma7:run", "corollary1-lemma7"),
    deferred("regression.rate:run", "corollary1-rate"),
    deferred("regression.example3:run", "corollary1-example3"),
)

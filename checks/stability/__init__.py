"""The checks of the martingale paper's section 3: Lemma 2, Theorem 2 and their consequences."""

from martingauge.checks.deferred import deferred

CHECKS = (
    deferred("stability.lemma2:by_quadrature", "lemma2-quadrature"),
    deferred("stability.lemma2:by_simulation", "lemma2-simulation"),
    deferred("stability.theorem2:alpha2", "theorem2-alpha2"),
    deferred("stability.theorem2:alpha1", "theorem2-alpha1"),
    deferred("stability.tails:alpha2", "tail-alpha2"),
    deferred("stability.tails:alpha1", "tail-alpha1"),
    deferred("stability.uniform:mean", "uniform-in-a-mean"),
    deferred("stability.uniform:tail", "uniform-in-a-tail"),
    deferred("stability.remark8:run", "remark8"),
)

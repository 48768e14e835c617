"""The checks of this folder, in the order of the report."""

from martingauge.checks.audit.proofs import proof_check
from martingauge.checks.deferred import deferred
from martingauge.checks.sharp import proofs

CHECKS = (
    deferred("sharp.derived:lemma2_constant", "lemma2-constant"),
    deferred("sharp.derived:alpha2_constant", "theorem2-alpha2-constant"),
    deferred("sharp.derived:alpha1_constant", "theorem2-alpha1-constant"),
    deferred("sharp.derived:uniform_constant", "uniform-in-a-constant"),
    deferred("sharp.derived:exponents", "lemma1-exponents"),
    deferred("sharp.worst_lemma2:run", "lemma2-worst"),
    deferred("sharp.worst_theorem2:alpha2", "theorem2-alpha2-worst", "theorem2-alpha2-worst-rule"),
    deferred("sharp.worst_theorem2:alpha1", "theorem2-alpha1-worst", "theorem2-alpha1-worst-rule"),
    deferred("sharp.sharpened:constant", "sharpened-constant"),
    deferred("sharp.sharpened:moments", "sharpened-moments"),
    deferred("sharp.sharpened:tail", "sharpened-tail"),
    proof_check(proofs.THEOREM),
    proof_check(proofs.SIGMA),
)

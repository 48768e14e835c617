"""The audit's checks. Listing them only builds the steps: nothing is proved until one is run."""

from martingauge.checks.audit.errata import erratum_check
from martingauge.checks.audit.proofs import proof_check
from martingauge.theory.proofs import alpha1, alpha2, lemma2, lemma3, uniform
from martingauge.theory.proofs.errata import ERRATA

PROOFS = (alpha2.PROOF, alpha1.PROOF, lemma2.PROOF, lemma3.PROOF, uniform.PROOF)
CHECKS = (*map(proof_check, PROOFS), *map(erratum_check, ERRATA))

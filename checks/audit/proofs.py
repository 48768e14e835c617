"""A proof as a check: every step goes through the prover, and a changed step must be refuted."""

from functools import partial

from martingauge.checks.audit.steps import decided_by, decided_by_all, exhibits_of
from martingauge.checks.context import Check, Context
from martingauge.checks.verdict import Verdict
from martingauge.theory.proofs import Proof, alpha1, alpha2, lemma2, lemma3, uniform

STATEMENT = (
    "Each algebraic or elementary step holds on its whole domain. The steps marked as cited, and "
    "the way in which the steps fit together, are not machine-checked."
)


def proof_check(proof: Proof) -> Check:
    return Check((proof.id, f"{proof.id}-control"), partial(_run, proof))


def _run(proof: Proof, context: Context) -> list[Verdict]:
    return [
        Verdict(
            id=proof.id,
            title=proof.title,
            source=proof.source,
            statement=STATEMENT,
            exhibits=exhibits_of("The steps", proof.steps),
            **decided_by_all(proof.steps),
        ),
        Verdict(
            id=f"{proof.id}-control",
            title=f"{proof.title}, with one term changed",
            expected="refuted",
            exhibits=exhibits_of("The changed step", [proof.control]),
            **decided_by(proof.control),
        ),
    ]


CHECKS = tuple(proof_check(each.PROOF) for each in (alpha2, alpha1, lemma2, lemma3, uniform))

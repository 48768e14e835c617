"""An erratum as a check: the printed form must be refuted, and the repaired one must hold."""

from functools import partial

from martingauge.checks.audit.steps import decided_by, decided_by_all, exhibits_of, status_of
from martingauge.checks.context import Check, Context
from martingauge.checks.exhibits import Formula
from martingauge.checks.verdict import Verdict
from martingauge.theory.proofs import Cited, Erratum
from martingauge.theory.proofs.errata import ERRATA

CITED = " (The algebra is machine-checked; the probabilistic step is cited.)"


def erratum_check(erratum: Erratum) -> Check:
    name = f"erratum-{erratum.code.lower()}"
    return Check((name, f"{name}-control"), partial(_run, erratum, name))


def _run(erratum: Erratum, name: str, context: Context) -> list[Verdict]:
    title, evidence = f"{erratum.code}. {erratum.title}", erratum.evidence
    # Every piece of evidence must stand: one that is not refuted decides the verdict.
    decisive = min(evidence, key=lambda step: status_of(step) == "refuted")
    fields = decided_by(decisive)
    if witness := fields["witness"]:
        note = " ".join(decided_by(step)["headline"] for step in evidence[1:])
        fields["witness"] = witness.model_copy(update={"note": note})
    cited = any(isinstance(line, Cited) for line in erratum.repair)
    return [
        Verdict(
            id=name,
            title=title,
            source=erratum.source,
            expected="refuted",
            statement=erratum.printed,
            exhibits=(
                Formula(latex=erratum.printed_latex),
                *exhibits_of("What the printed form implies", evidence),
            ),
            **fields,
        ),
        Verdict(
            id=f"{name}-control",
            title=f"{title}, repaired",
            source=erratum.source,
            statement=erratum.repaired + CITED * cited,
            exhibits=(
                Formula(latex=erratum.repaired_latex),
                *exhibits_of("Its steps", erratum.repair),
            ),
            **decided_by_all(erratum.repair),
        ),
    ]


CHECKS = tuple(map(erratum_check, ERRATA))

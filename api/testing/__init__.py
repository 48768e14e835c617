"""Helpers for your own tests. `strategies` needs Hypothesis, which the `testing` extra installs."""

from typing import Any

from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.verdict import Verdict
from martingauge.commands.check import Given, check
from martingauge.testing.pasting import as_test


def assert_holds(claim: Given, *, min_tightness: float | None = None, **options: Any) -> Verdict:
    """Fail unless the claim is proved or supported, whatever its `expect` says.

    With `min_tightness`, fail too if the bound is looser than that. For a bound on a probability
    this is the tightness where the bound is at most 0.1, if there is such a case, since nearly all
    are tight near 1. The `options` are those of `martingauge.check`.

    The failure of a `Coverage` or a `Significance` ends with its worst case, as a test to paste.
    """
    __tracebackhide__ = True
    verdict = check(claim, **options)
    lines = [f"{verdict.title}: {verdict.status}", verdict.statement, verdict.headline]
    if (witness := verdict.witness) is not None:
        parts = {"law": witness.law, "scale": witness.scale, "stop": witness.stop}
        lines += [f"Witness: {witness.parameters}", *(f"  {k}: {x}" for k, x in parts.items() if x)]
        if isinstance(claim, ProcedureClaim):
            lines += ["", "As a test:", "", as_test(claim, witness, options)]
            print(lines[-1])  # pytest puts a mark before each line of the message, but not here
    if verdict.status in ("refuted", "inconclusive"):
        raise AssertionError("\n".join(lines))
    tightness = verdict.tightness if verdict.tail_tightness is None else verdict.tail_tightness
    if min_tightness is not None and (tightness is None or tightness < min_tightness):
        found = "unknown" if tightness is None else f"{tightness:.3g}"
        lines.append(f"Its tightness is {found}, and at least {min_tightness:g} was asked for.")
        raise AssertionError("\n".join(lines))
    return verdict

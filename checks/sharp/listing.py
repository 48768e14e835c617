"""The checks of this folder. Each is imported only when it runs, since SymPy loads slowly."""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name

from martingauge.checks.context import Check, Context
from martingauge.checks.verdict import Verdict


def _run(target: str, context: Context) -> Sequence[Verdict]:
    verdicts: Sequence[Verdict] = resolve_name(f"martingauge.checks.sharp.{target}")(context)
    return verdicts


def _check(target: str, *names: str) -> Check:
    ids = tuple(name + suffix for name in names for suffix in ("", "-control"))
    return Check(ids, partial(_run, target))


CHECKS = (
    _check("derived:lemma2_constant", "lemma2-constant"),
    _check("derived:alpha2_constant", "theorem2-alpha2-constant"),
    _check("derived:alpha1_constant", "theorem2-alpha1-constant"),
    _check("derived:uniform_constant", "uniform-in-a-constant"),
    _check("derived:exponents", "lemma1-exponents"),
    _check("worst_lemma2:run", "lemma2-worst"),
    _check("worst_theorem2:alpha2", "theorem2-alpha2-worst", "theorem2-alpha2-worst-rule"),
    _check("worst_theorem2:alpha1", "theorem2-alpha1-worst", "theorem2-alpha1-worst-rule"),
    _check("sharpened:constant", "sharpened-constant"),
    _check("sharpened:moments", "sharpened-moments"),
    _check("sharpened:tail", "sharpened-tail"),
)

"""The regression checks of `verify`. Each module is imported only when its check runs."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module

from martingauge.checks.context import Check, Context
from martingauge.checks.verdict import Verdict


def _run(module: str, context: Context) -> Sequence[Verdict]:
    return list(import_module(f"{__package__}.{module}").run(context))


def check(module: str, *names: str) -> Check:
    ids = tuple(name + suffix for name in names for suffix in ("", "-control"))
    return Check(ids, partial(_run, module))


CHECKS = (
    check("inclusions", "theorem1-lemma4", "theorem1-lemma5", "theorem1-lemma6"),
    check("theorem1", "theorem1-bound"),
    check("lemma7", "corollary1-lemma7"),
    check("rate", "corollary1-rate"),
    check("example3", "corollary1-example3"),
)

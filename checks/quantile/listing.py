"""The checks of this folder. Each is imported only when it runs, since they need the estimator."""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name

from martingauge.checks.context import Check, Context
from martingauge.checks.verdict import Verdict

STATEMENTS = {
    "kernel": ("kernel",),
    "bahadur": ("bahadur",),
    "rate": ("rate",),
    "normality": ("normality", "independence"),
}


def _run(module: str, context: Context) -> Sequence[Verdict]:
    verdicts: Sequence[Verdict] = resolve_name(f"{__package__}.{module}:run")(context)
    return verdicts


CHECKS = tuple(
    Check(
        tuple(f"quantile-{name}{suffix}" for name in names for suffix in ("", "-control")),
        partial(_run, module),
    )
    for module, names in STATEMENTS.items()
)

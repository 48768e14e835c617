"""Is a probability inequality true, and how much slack does it have?

    import martingauge as mg
    mg.check("claim.toml").status

Each name is imported on first use, so importing the package itself costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from martingauge.checks import catalogue as catalogue
    from martingauge.checks.claims.claim import Claim as Claim
    from martingauge.checks.claims.procedures.claims import Coverage as Coverage
    from martingauge.checks.claims.procedures.claims import Significance as Significance
    from martingauge.checks.verdict import Verdict as Verdict
    from martingauge.commands.check import check as check
    from martingauge.commands.check import check_all as check_all
    from martingauge.commands.check import sharpest as sharpest
    from martingauge.commands.constants import constants as constants
    from martingauge.commands.derive import derive as derive
    from martingauge.commands.diagnose import diagnose as diagnose
    from martingauge.commands.fit import fit as fit
    from martingauge.commands.quantile import quantile as quantile
    from martingauge.commands.simulation import simulation as simulation
    from martingauge.commands.verify import study as study
    from martingauge.commands.verify import verify as verify
    from martingauge.estimators.lepski import LepskiRegressor as LepskiRegressor
    from martingauge.estimators.quantile import TimeVaryingQuantile as TimeVaryingQuantile
    from martingauge.estimators.quantile import quantile_regression as quantile_regression
    from martingauge.reports.report import Findings as Findings
    from martingauge.reports.report import Report as Report
    from martingauge.reports.report import load_report as load_report
    from martingauge.theory.errors import InputError as InputError

    __version__: str

_HOMES = {
    "Claim": "checks.claims.claim",
    "Coverage": "checks.claims.procedures.claims",
    "Findings": "reports.report",
    "InputError": "theory.errors",
    "LepskiRegressor": "estimators.lepski",
    "Report": "reports.report",
    "Significance": "checks.claims.procedures.claims",
    "TimeVaryingQuantile": "estimators.quantile",
    "Verdict": "checks.verdict",
    "catalogue": "checks.catalogue",
    "check": "commands.check",
    "check_all": "commands.check",
    "constants": "commands.constants",
    "derive": "commands.derive",
    "diagnose": "commands.diagnose",
    "fit": "commands.fit",
    "load_report": "reports.report",
    "quantile": "commands.quantile",
    "quantile_regression": "estimators.quantile",
    "sharpest": "commands.check",
    "simulation": "commands.simulation",
    "study": "commands.verify",
    "verify": "commands.verify",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(f"{__name__}.{_HOMES[name]}")
        return home if name == "catalogue" else getattr(home, name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

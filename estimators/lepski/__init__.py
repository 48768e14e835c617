"""Kernel regression that chooses its bandwidth at each point, for dependent data."""

from martingauge.estimators.lepski.regressor import LepskiRegressor, NoDataWarning
from martingauge.estimators.lepski.results import Candidates, Estimate

__all__ = ["Candidates", "Estimate", "LepskiRegressor", "NoDataWarning"]

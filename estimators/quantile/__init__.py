"""Quantile regression with coefficients that change over time."""

from martingauge.estimators.quantile.estimator import TimeVaryingQuantile
from martingauge.estimators.quantile.solver import quantile_regression

__all__ = ["TimeVaryingQuantile", "quantile_regression"]

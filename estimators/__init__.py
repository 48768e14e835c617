"""Lepski regression and time-varying quantile regression. Arrays in, arrays out."""

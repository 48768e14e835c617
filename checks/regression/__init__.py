"""Checks of Theorem 1 and Corollary 1: the paper's estimator at x = 0, on simulated designs."""

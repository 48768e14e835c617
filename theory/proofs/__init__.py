"""Proofs as data: lists of steps that the prover checks, and the errata of the paper."""

from martingauge.theory.proofs.steps import Checked, Cited, Erratum, Proof

__all__ = ["Checked", "Cited", "Erratum", "Proof"]

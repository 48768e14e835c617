"""Martingales and mixing processes as PyMC models, and drawing from them in chunks."""

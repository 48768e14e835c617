"""Claims, the choice of method, verdicts, and the papers' checks."""

"""The expression language, noise laws, derivations, the prover and the worst-case solvers."""

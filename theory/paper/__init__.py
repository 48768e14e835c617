"""The bounds of Delattre and Gaïffas, derived from the choices that their proofs make."""

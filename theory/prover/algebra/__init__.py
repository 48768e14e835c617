"""Terms in a normal form: arithmetic, derivatives, factors and elementary functions."""

"""The checks of `verify`, in the order of the report."""

#: A section's title, and a module whose `CHECKS` is a tuple of `Check`. Importing one must be cheap.
SECTIONS: tuple[tuple[str, str], ...] = (
    # ("Lemma 2", "martingauge.checks.stability.lemma2"),
)

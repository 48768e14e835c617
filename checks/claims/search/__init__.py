"""Move the parameters in search of the case closest to a violation."""

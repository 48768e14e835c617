"""Put a claim, and what was found about it, into words and exhibits."""

"""The sign of a term on a box: enclosures, limits, cuts and the rules that join them."""

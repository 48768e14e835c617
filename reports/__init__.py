"""Results as a page, a terminal table, JSON and netCDF. Nothing here computes a result."""

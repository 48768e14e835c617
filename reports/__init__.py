"""Results as terminal tables, pages, figures, JSON and netCDF."""

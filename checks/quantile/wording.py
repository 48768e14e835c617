"""What every result about the quantile-wavelet paper says of its source."""

SOURCE = "Our reconstruction of Zhou, Yang and Xiang (2022), Mathematics 10(13), 2321"
RECONSTRUCTION = (
    "Our copy of the paper has its prose but none of its formulas, tables or settings. The "
    "formulas used here are our reconstruction, and are not to be attributed to the authors."
)

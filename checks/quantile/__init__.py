"""The theory and the simulation study of the quantile-wavelet paper, as we reconstruct them."""

"""Correlation, template matching and deconvolution. Private: import from `arena`."""

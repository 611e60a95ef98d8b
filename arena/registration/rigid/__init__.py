"""Rotation and scale: a search in the spectra, and then a fit to the pixels."""

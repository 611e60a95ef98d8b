"""`numpy.fft` on arena arrays."""

__all__: list[str] = []

"""Functions that make arrays."""

__all__: list[str] = []

"""Norms and products."""

__all__: list[str] = []

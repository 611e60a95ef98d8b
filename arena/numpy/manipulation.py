"""Changing shapes and order."""

__all__: list[str] = []

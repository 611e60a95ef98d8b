"""Elementwise functions that are more than one operation."""

__all__: list[str] = []

"""Reductions and running totals."""

__all__: list[str] = []

"""Functions on dtypes."""

__all__: list[str] = []

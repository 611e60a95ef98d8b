"""Constants, and the dtypes by name."""

__all__: list[str] = []

"""Finding elements."""

__all__: list[str] = []

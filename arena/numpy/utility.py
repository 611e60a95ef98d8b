"""Truth tests and differences."""

__all__: list[str] = []

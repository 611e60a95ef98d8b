"""Image stacks on disk, read lazily."""

from arena.io.stack import open_stack

__all__ = ["open_stack"]

"""Image stacks on disk, read lazily."""

from arena.io._stack import open_stack

__all__ = ["open_stack"]

"""The `arena` command."""

from arena.cli._main import main

__all__ = ["main"]

"""The `arena` command."""

from arena.cli.entry import main

__all__ = ["main"]

"""Arenas and their arrays. Private: import from `arena`."""

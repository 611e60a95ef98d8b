"""Arenas, their arrays, and the frame around each library call. Private: import from `arena`."""

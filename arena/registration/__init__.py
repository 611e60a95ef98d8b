"""Measuring and undoing the motion of frames against a reference. Private: import from `arena`."""

"""Pickles from version 0.1.0 look for `Stack` under this path."""

from arena.io.stack import Stack as Stack

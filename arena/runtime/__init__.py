"""Buffers, scopes, stream order, and the frame around each library call. Private."""

"""The allocator. It knows addresses and opaque stream tokens, and only the standard library. Private."""

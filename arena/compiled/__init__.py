"""`arena.compile`: tracing a function, and running what the compiler makes of it."""

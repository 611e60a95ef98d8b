"""What to compute, apart from where: the table of operations, nodes, and the tracer. Private."""

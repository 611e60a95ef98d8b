"""Memory, streams, transfers and arithmetic, on the host and on CUDA. Private."""

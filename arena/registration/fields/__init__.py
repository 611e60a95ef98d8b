"""Fields of shifts: one for each window of a frame, and frames bent by them."""

"""From formulas to C++. It needs no GPU."""

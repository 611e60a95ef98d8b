"""From a graph of values to a schedule, in named passes. It knows no back end. Private."""

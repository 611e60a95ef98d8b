"""Making room when the driver has none, from what arenas hold and do not use."""

from collections.abc import Callable

# Replaced by the layer that knows the arenas. It says whether it could give anything back.
reclaim: Callable[[], bool] = bool

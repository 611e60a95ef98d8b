"""The library's errors. Bad arguments raise ValueError or TypeError instead."""


class ArenaError(Exception):
    """Base of the library's errors."""

    __module__ = "arena"


# In the other order it cannot be unpickled by tblib, which carries errors back from Dask workers.
class ArenaExhausted(MemoryError, ArenaError):
    """A request does not fit in the arena, which stays usable."""

    __module__ = "arena"


class StaleArrayError(ArenaError):
    """The data of an array were touched after its lease ended."""

    __module__ = "arena"


class ArenaClosed(ArenaError):
    """An arena or a pipeline object was used after ``close()``."""

    __module__ = "arena"


class BackendUnavailable(ArenaError):
    """The back end that was asked for cannot run here."""

    __module__ = "arena"


class ContextError(ArenaError, ValueError):
    """An array, stream or arena belongs to another CUDA context than the call. Private."""


class BufferOverrun(ArenaError):
    """Debug mode found a write outside an array."""

    __module__ = "arena"

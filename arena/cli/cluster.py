"""Measuring on the workers of a Dask scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arena.cli.console import Console
from arena.cli.results import Result
from arena.dask import _large_graphs_allowed, _Measurer, _tasks
from arena.io.optional import require
from arena.io.stack import Stack

_PATIENCE_SECONDS = 10


class Cluster:
    def __init__(self, address: str, client: Any, console: Console) -> None:
        self._address, self._client, self._console = address, client, console

    def measure(self, stack: Stack, measurer: _Measurer) -> Iterator[Result]:
        """The results of consecutive runs of frames, as they arrive."""
        if not self._client.nthreads():
            self._console.say(f"waiting for a worker to join {self._address}")
        with _large_graphs_allowed():
            futures = self._client.compute(_tasks(measurer, stack))
        futures.reverse()
        while futures:  # A worker keeps a result for as long as its future lives.
            yield self._result(futures.pop())

    def _result(self, future: Any) -> Result:
        distributed = require("distributed", "--scheduler")
        try:
            result: Result = future.result()
        except FileNotFoundError as error:
            raise OSError(
                f"a worker cannot find {error.filename}; every worker must see the files at the same path"
            ) from error
        except distributed.KilledWorker as error:
            raise OSError(
                f"several workers of {self._address} died on the same frames; they may lack memory"
            ) from error
        except (distributed.CancelledError, ConnectionError, distributed.comm.CommClosedError) as error:
            raise OSError(f"lost the scheduler at {self._address}") from error
        return result


@contextmanager
def connect(address: str, console: Console) -> Iterator[Cluster]:
    distributed = require("distributed", "--scheduler")
    try:
        # A client that fails on a malformed address hangs when it is dropped.
        distributed.comm.get_address_host_port(address)
    except (NotImplementedError, ValueError) as error:
        raise ValueError(
            f"--scheduler takes an address like tcp://HOST:8786, not {address}: {error}"
        ) from error
    try:
        client = distributed.Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield Cluster(address, client, console)

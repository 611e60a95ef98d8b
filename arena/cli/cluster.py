"""Handing a job to the workers of a Dask scheduler."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arena.cli.console import Console
from arena.cli.means import Comparison
from arena.cli.shares import Report, Work
from arena.dask import _large_graphs_allowed, _node, _shares
from arena.io.optional import require

_PATIENCE_SECONDS = 10
# A share's sums can be as large as its frames, so the workers add them up, this many at a time.
_SUMMED_AT_ONCE = 8


class Cluster:
    def __init__(self, address: str, client: Any, console: Console) -> None:
        self._address, self._client, self._console = address, client, console

    def run(self, work: Work, means: Comparison | None) -> Iterator[Report]:
        """Reports on consecutive shares of the frames, as they arrive. At the end, `means` has them all."""
        if not self._client.nthreads():
            self._console.say(f"waiting for a worker to join {self._address}")
        delayed, shared = require("dask", "--scheduler").delayed, _node(work, "work")
        shares = [delayed(Work.share)(shared, numbers) for numbers in _shares(work.stack)]
        sums = [share[1] for share in shares] if means else []
        while len(sums) > 1:
            starts = range(0, len(sums), _SUMMED_AT_ONCE)
            sums = [delayed(_summed)(*sums[start : start + _SUMMED_AT_ONCE]) for start in starts]
        with _large_graphs_allowed():
            futures = self._client.compute([*(share[0] for share in shares), *sums])
        futures.reverse()
        for _ in shares:  # A worker keeps a result for as long as its future lives.
            yield self._result(futures.pop())
        if means:
            means.include(self._result(futures.pop()))

    def _result(self, future: Any) -> Any:
        distributed = require("distributed", "--scheduler")
        try:
            return future.result()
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


def _summed(first: Comparison, *others: Comparison) -> Comparison:
    total = copy.deepcopy(first)  # A task may be run again on the same arguments.
    for other in others:
        total.include(other)
    return total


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

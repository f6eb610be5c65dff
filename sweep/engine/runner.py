"""Run tasks where the settings say, without starting Dask for what a few threads can do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from dask.system import CPU_COUNT

from sweep.spec import Cluster

if TYPE_CHECKING:
    from distributed import Client

# Threads start at once and share the pools. But a task holds the GIL for a few percent of its time,
# so beyond a few of them they queue for it.
THREADS_PER_PROCESS = 4

Item = TypeVar("Item")
_Arguments = Iterable[tuple[Any, ...]]


@dataclass(frozen=True)
class Map:
    """Called as `Workers.map` is. It runs tasks on so many `cores`."""

    run: Callable[..., Iterator[Any]]
    cores: int

    def __call__(
        self, function: Callable[..., Any], arguments: _Arguments, common: tuple[Any, ...] = ()
    ) -> Iterator[Any]:
        """Yield ``function(*common, *each)`` for each tuple of `arguments`, in the order they finish."""
        return self.run(function, arguments, common)


@contextmanager
def runner(cluster: Cluster | None, client: "Client | None" = None, *, small: bool = False) -> Iterator[Map]:
    """Yield a map for tasks that release the GIL. A `small` job is not worth starting processes for."""
    cluster = cluster or Cluster()
    if client is None and cluster.model_dump(exclude_defaults=True).keys() <= {"workers"}:
        cores = cluster.workers or CPU_COUNT
        if cores <= THREADS_PER_PROCESS or (small and not cluster.workers):
            cores = min(cores, THREADS_PER_PROCESS)
            with ThreadPoolExecutor(cores) as threads:
                try:
                    yield Map(partial(_on_threads, threads, cores) if cores > 1 else _in_turn, cores)
                finally:
                    threads.shutdown(cancel_futures=True)
            return
    from sweep.engine.cluster import connect

    with connect(cluster, client) as workers:
        yield Map(workers.map, workers.cores)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of them None. A second thread makes each while the caller uses the one before."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _in_turn(function: Callable[..., Any], arguments: _Arguments, common: tuple[Any, ...]) -> Iterator[Any]:
    return (function(*common, *each) for each in arguments)


def _on_threads(
    threads: ThreadPoolExecutor,
    cores: int,
    function: Callable[..., Any],
    arguments: _Arguments,
    common: tuple[Any, ...],
) -> Iterator[Any]:
    running: set[Future[Any]] = set()
    try:
        for each in arguments:
            running.add(threads.submit(function, *common, *each))
            finished, running = wait(running, None if len(running) > 2 * cores else 0, FIRST_COMPLETED)
            yield from (future.result() for future in finished)
        yield from (future.result() for future in as_completed(running))
    finally:
        for future in running:
            future.cancel()

"""Start, or connect to, the place where tasks run."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

import dask
from dask.system import cpu_count
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

from sweep.engine.workers import Workers, connected_cores
from sweep.progress import log
from sweep.spec import Cluster


@contextmanager
def connect(
    cluster: Cluster, client: Client | None = None, *, tasks: int | None = None, processes: bool = False
) -> Iterator[Workers]:
    """Yield workers, and stop whatever was started for them on the way out.

    Parameters
    ----------
    cluster
        Where to run, unless `client` is given.
    client
        The caller's own client, which is left open.
    tasks
        The number of tasks, if known: no more workers than that are started.
    processes
        Whether the tasks hold the GIL, so that each local core needs a process of its own.
    """
    with ExitStack() as stack:
        stack.enter_context(_signals_as_exceptions())
        if client is not None:
            yield Workers(client, max(connected_cores(client), 1))
            return
        stack.enter_context(_quiet())
        stack.enter_context(threadpool_limits(1))
        cores = max(1, min(cluster.workers or cpu_count(), tasks or 10**9))
        local = LocalCluster(
            processes=False,
            n_workers=1,
            threads_per_worker=cores,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            memory_limit=0,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
        stack.enter_context(local)
        yield Workers(stack.enter_context(Client(local, set_as_default=False)), cores)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask, which logs tracebacks for events that are handled here, such as a lost worker."""
    loggers = [logging.getLogger(name) for name in ("distributed", "dask_jobqueue", "tornado", "asyncio")]
    loggers += [logging.getLogger(f"distributed.{name}") for name in ("client", "scheduler", "worker")]
    levels = [logger.level for logger in loggers]
    if not log.isEnabledFor(logging.DEBUG):
        for logger in loggers:
            logger.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """Unwind on Ctrl-C, SIGTERM or a hang-up, unless the caller handles or ignores that signal."""
    received: list[tuple[signal.Signals, float]] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        if received and time.monotonic() - received[-1][1] < 10:
            return  # an impatient second Ctrl-C would leave jobs in the queue
        received.append((signal.Signals(number), time.monotonic()))
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            usual = signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
            if number.name in ("SIGINT", "SIGTERM", "SIGHUP") and usual:
                previous[number] = signal.signal(number, unwind)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            log.warning(f"Stopped by {'Ctrl-C' if received[0][0] == signal.SIGINT else received[0][0].name}.")

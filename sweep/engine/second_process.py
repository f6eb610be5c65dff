"""A second process, for work that holds the GIL while this process has other such work to do.

It is never killed during a call. sncosmo would take a download that was cut short for the whole file ever
after, and this process would wait for ever for the rest of a result.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Literal, TypeVar

from sweep.errors import SweepError

Result = TypeVar("Result")

_process: ContextVar[Executor | None] = ContextVar("second_process", default=None)
#: Held in the second process during a call.
_calling = threading.Lock()


@contextmanager
def second_process(warm_up: Callable[[], object], start: Literal["spawn", "fork"]) -> Iterator[None]:
    """Within this block, `aside` uses a second process. Results must be collected before it ends.

    Parameters
    ----------
    warm_up
        Called there at once, to load what later calls will need.
    start
        "fork" is quicker, but is safe only on Linux, and before any thread has been started.
    """
    process = ProcessPoolExecutor(1, multiprocessing.get_context(start), _follow_parent)
    token = _process.set(process)
    try:
        aside(warm_up)
        yield
    except BrokenExecutor:
        raise SweepError("the command's second process was killed; is there enough memory?") from None
    finally:
        _process.reset(token)
        process.shutdown(cancel_futures=True)


def aside(function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
    """Start a call in the second process, and return a function that waits for its result.

    Without a second process the call is made here, when its result is first asked for.
    """
    if process := _process.get():
        return process.submit(_call, function, *arguments).result
    return cache(partial(function, *arguments))


def _call(function: Callable[..., Result], *arguments: Any) -> Result:
    with _calling:
        return function(*arguments)


def _follow_parent() -> None:
    """Let Ctrl-C interrupt a call and nothing else; and end with the parent, however that ends."""

    def interrupt(*_: object) -> None:
        if _calling.locked():
            raise KeyboardInterrupt

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            with _calling:
                os._exit(1)

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    threading.Thread(target=wait, daemon=True).start()
    gc.freeze()  # each collection would otherwise search all that the imports loaded
    gc.set_threshold(100_000)

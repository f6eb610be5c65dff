"""What every benchmark shares: one core, and a clock."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def pin_to_one_core() -> None:
    """Call before importing NumPy or JAX, so that their thread pools have one thread."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def cpu_time(function: Callable[[], object], *, seconds: float = 1.0, rounds: int = 5) -> float:
    """CPU seconds per call after a warm-up: the best of `rounds` means, in about `seconds` in all."""
    function()
    best = float("inf")
    for _ in range(rounds):
        calls, start = 0, time.process_time()
        while (spent := time.process_time() - start) < seconds / rounds:
            function()
            calls += 1
        best = min(best, spent / calls)
    return best


#: The heading of `scaling`'s row.
SCALING = "one core (s)  two (s)  gain  start-up on each (s)  gain past it  limit"


def scaling(run: Callable[[list[int], bool], float], rounds: int) -> str:
    """What a second core gains a command, as medians of the ratios within each round.

    `run(cores, tiny)` gives its seconds on those cores, for the whole job or for a tiny one, which is its
    start-up. The limit is what two cores gain when each runs the whole job by itself, at the same time.
    """
    first, second = both = sorted(os.sched_getaffinity(0))[:2]
    run(both, True)  # compiles the kernels
    found = []
    for _ in range(rounds):
        start_one, one, two, start_two = (
            run([first], True),
            run([first], False),
            run(both, False),
            run(both, True),
        )
        with ThreadPoolExecutor(2) as threads:
            alongside = statistics.mean(threads.map(run, ([first], [second]), (False, False)))
        past = (one - start_one) / (two - start_two)
        found.append((one, two, one / two, start_one, start_two, past, 2 * one / alongside))
    medians = map(statistics.median, zip(*found, strict=True))
    return "{:12.1f}{:9.1f}{:6.2f}{:17.1f}{:5.1f}{:14.2f}{:7.2f}".format(*medians)


def machine() -> str:
    """The processor and the Python that ran a benchmark."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    return f"{model or platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"

"""What every benchmark shares: one core, and a clock."""

import os
import platform
import time
from collections.abc import Callable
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


def machine() -> str:
    """The processor and the Python that ran a benchmark."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    return f"{model or platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"

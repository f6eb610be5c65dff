"""Compiler options and the on-disk cache of compiled kernels, in one place."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher, cpu_target
from numpy.typing import NDArray
from platformdirs import user_cache_path

from sweep.progress import log

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered, which SIMD needs. NaN and infinity keep their meaning, but test for
    # them with abs(x) < np.inf: reordering can reduce the x - x inside np.isfinite to zero.
    "fastmath": {"reassoc", "contract", "nsz"},
    # A call that is not inlined binds to whichever copy of the callee was loaded first. The copies
    # round differently, so a fresh compilation would not match a cached one in the last bits.
    "forceinline": True,
    "no_cfunc_wrapper": True,
}


class _Cache(FunctionCache):
    """Numba's cache, but a disk or quota that fills costs only a later compilation."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code between runs."""
    compiled = numba.njit(**OPTIONS)(function)
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path()) / "snia-sweep"
    previous = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(root / _fingerprint(function.__module__))  # type: ignore[attr-defined]
    with suppress(RuntimeError):  # nowhere is writable
        compiled._cache = _Cache(function)  # what enable_caching does, with our class
    numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]
    return cast(Function, compiled)


def load_compiler() -> None:
    """Have Numba load its own modules now, and not on a kernel's first call. That takes a quarter second."""
    cpu_target.target_context.refresh()


class _Helper(CPUDispatcher):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Numba would call an entry point that is not there, and crash."""
        raise TypeError(f"{self.py_func.__name__} can be called only from a kernel")


def helper(function: Function, **changes: Any) -> Function:
    """Compile a function that only other kernels call, and that allocates nothing.

    It is built without reference counting, whose atomic operations on every array argument would cost more
    than a small function's arithmetic, and without an entry point for Python, which would double the time
    that it takes to compile. `changes` replace some of `OPTIONS`.
    """
    options: dict[str, Any] = OPTIONS | {"_nrt": False, "no_cpython_wrapper": True} | changes
    compiled = numba.njit(**options)(function)
    if isinstance(compiled, CPUDispatcher):  # not under NUMBA_DISABLE_JIT
        compiled.__class__ = _Helper
    return cast(Function, compiled)


@cache
def _fingerprint(module: str) -> str:
    """Hash a kernel module with those it imports: Numba's own cache misses an edit to a callee."""
    source = Path(__file__).parents[2].joinpath(f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
    imported = re.findall(r"^from (sweep\.kernels\.[\w.]+) import", source, flags=re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_fingerprint, imported)]).encode()).hexdigest()[:16]


class _Announcer(event.Listener):
    """Explain the wait, once, when a kernel is not in the cache."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("sweep."):
            self.announced = True
            log.info("Compiling kernels for this machine. This happens once; the result is cached.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())

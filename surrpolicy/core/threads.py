"""Settings of the whole process, held for as long as any thread needs them."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cache, partial
from typing import Any

_Undo = Callable[[], object]

# glibc's names for mallopt, its default, and the most that it would choose when left alone.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_DEFAULT_MMAP, _LARGEST_MMAP = 2**17, 2**25


class _Setting(ContextDecorator):
    """A context or decorator. The first to enter applies the setting, and the last undoes it."""

    def __init__(self, apply: Callable[[], _Undo]) -> None:
        self._apply = apply
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo = self._apply()
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo()


@_Setting
def single_threaded_blas() -> _Undo:
    """The matrices here are thin, and BLAS's idle threads spin against those that run blocks."""
    return _blas().limit(limits=1).restore_original_limits


@_Setting
def reused_memory() -> _Undo:
    """Dask tells glibc to hand back freed memory at once, so each temporary faults in anew."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or platform.libc_ver()[0] != "glibc":
        return lambda: None
    _set_thresholds(2 * _LARGEST_MMAP, _LARGEST_MMAP)
    mmap = int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _DEFAULT_MMAP))
    return partial(_set_thresholds, int(trim), mmap)


@cache
def cores() -> int:
    """The cores that this process may use, which in a container is fewer than the machine's."""
    from joblib import cpu_count

    return cpu_count()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _set_thresholds(trim: int, mmap: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, trim)
    libc.mallopt(_M_MMAP_THRESHOLD, mmap)

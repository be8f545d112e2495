"""Settings of the whole process, held for as long as any thread needs them."""

import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cache
from typing import Any

_Undo = Callable[[], object]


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


@cache
def cores() -> int:
    """The cores that this process may use, which in a container is fewer than the machine's."""
    from joblib import cpu_count

    return cpu_count()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

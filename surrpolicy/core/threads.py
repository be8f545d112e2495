"""Keeping BLAS to one thread.

The matrices here are thin, so BLAS gains nothing from threads. Its idle ones spin, and fight both
the threads that run the blocks and any other process on the machine.
"""

import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any


class _SingleThreadedBlas(ContextDecorator):
    """A context or decorator. The limit is the whole process's, so the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._controller: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._controller is None:
                from threadpoolctl import ThreadpoolController

                self._controller = ThreadpoolController().select(user_api="blas")
            if not self._inside:
                self._limit = self._controller.limit(limits=1)
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


@cache
def cores() -> int:
    """The cores that this process may use, which in a container is fewer than the machine's."""
    from joblib import cpu_count

    return cpu_count()

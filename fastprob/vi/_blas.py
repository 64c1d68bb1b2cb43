"""Keeping BLAS to one thread. Its others spin after each product, on the cores that ours need."""

from __future__ import annotations

import sys
from functools import cache
from threading import Lock
from typing import Any


@cache
def _libraries(has_scipy: bool) -> Any:
    """The search is slow, so it is repeated only once SciPy has brought a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_inside = Lock(), 0

    def __enter__(self) -> None:
        libraries = _libraries("scipy.linalg" in sys.modules)
        with self._lock:
            if not self._n_inside:
                self._limit = libraries.limit(limits=1)
            self._n_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limit.restore_original_limits()


one_blas_thread = _SharedLimit()

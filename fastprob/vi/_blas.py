"""Keeping BLAS to one thread. Its others spin after each product, on the cores that ours need."""

from __future__ import annotations

from functools import cached_property
from importlib import import_module
from threading import Lock
from typing import Any


class _SharedLimit:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_inside = Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        import_module("scipy.linalg")  # It may bring a BLAS of its own.
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        libraries = self._libraries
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

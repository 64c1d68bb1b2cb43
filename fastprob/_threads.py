"""How many threads to use, and mapping `nogil` kernels over blocks of work on the pool.

Callers cut their work by its shape alone and merge the results in order, so no result depends
on the number of threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from . import _kernels

Block = TypeVar("Block")
Result = TypeVar("Result")

MAX_THREADS = 1024

_requested: ContextVar[int | None] = ContextVar("fastprob_threads", default=None)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Limit the threads used by calls made inside the block, from the current thread.

    Outside any such block the limit is ``FASTPROB_NUM_THREADS``, else ``OMP_NUM_THREADS``, else
    the number of cores open to the process. Results are bit-identical for every limit.

    Parameters
    ----------
    n : int
        The number of threads, the caller's included.

    Examples
    --------
    >>> import fastprob
    >>> with fastprob.threads(1):
    ...     print(fastprob.logsumexp([0.0, 0.0]))
    0.693147...
    """
    if not isinstance(n, Integral) or not 1 <= int(n) <= MAX_THREADS:
        raise ValueError(f"n must be a whole number from 1 to {MAX_THREADS}, not {n!r}")
    token = _requested.set(int(n))
    try:
        yield
    finally:
        _requested.reset(token)


def thread_count() -> int:
    """The number of threads that a call made now may use."""
    return _requested.get() or _default_count()


@cache
def _default_count() -> int:
    if ours := os.environ.get("FASTPROB_NUM_THREADS", "").strip():
        if not ours.isdecimal() or not 1 <= int(ours) <= MAX_THREADS:
            raise ValueError(
                f"FASTPROB_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {ours!r}"
            )
        return int(ours)
    # OpenMP's variable lists a count for each level of nesting. It is not ours to reject.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return min(int(outermost), MAX_THREADS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


if hasattr(os, "register_at_fork"):  # A child may have been given other cores.
    os.register_at_fork(after_in_child=_default_count.cache_clear)


def map_blocks(function: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """Return ``[function(block) for block in blocks]``, computed on the pool.

    The caller works too, so nested and concurrent calls cannot starve. Ctrl-C is seen between
    blocks: keep each well under a second. When this returns or raises, no block is running. Of
    several errors, the earliest block's is raised.
    """
    n_helpers = min(len(blocks), thread_count()) - 1 if len(blocks) > 1 else 0
    if n_helpers == 0:
        return [function(block) for block in blocks]

    results: list[Any] = [None] * len(blocks)
    errors: dict[int, Exception] = {}
    waiting = list(reversed(range(len(blocks))))

    def work() -> None:
        _requested.set(1)  # The cores are taken: nested calls run inline.
        try:
            while not errors:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                try:
                    results[index] = function(blocks[index])
                except Exception as error:
                    errors[index] = error
        finally:
            waiting.clear()

    _kernels.pool.share(lambda: copy_context().run(work), n_helpers)
    if errors:
        raise errors[min(errors)]
    return results


def split_range(n_items: int, n_blocks: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut ``range(n_items)`` into at most `n_blocks` even (start, stop) pairs.

    Every start is a multiple of `multiple`. An empty range gives no pairs.
    """
    size = max(1, -(-n_items // (max(1, n_blocks) * multiple))) * multiple
    return [(start, min(start + size, n_items)) for start in range(0, n_items, size)]

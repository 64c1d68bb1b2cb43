"""Refusing work that would not fit in memory, before allocating any of it."""

from numbers import Real

MEMORY_LIMIT = 2**31
MAX_AXES = 60  # NumPy allows 64.


class TooLargeError(MemoryError, ValueError):
    """A table or a query would need more memory than ``memory_limit`` allows.

    Examples
    --------
    >>> from fastprob.networks import BayesianNetwork
    >>> BayesianNetwork({"A": range(1000), "B": range(1000)}, {"B": "A"}, memory_limit=2**20)
    Traceback (most recent call last):
    fastprob.networks._limits.TooLargeError: holding the tables up to that of 'B' needs 15.3 MiB...
    """


def checked_limit(limit: float) -> float:
    if not isinstance(limit, Real) or not limit > 0:
        raise ValueError(f"memory_limit must be a positive number of bytes, not {limit!r}")
    return limit


def require_memory(n_bytes: float, limit: float, job: str, detail: str = "") -> None:
    if n_bytes > limit:
        raise TooLargeError(
            f"{job} needs {size_text(n_bytes)} of memory{detail}, and memory_limit is "
            f"{size_text(limit)}; raise it if the machine has that much"
        )


def size_text(n_bytes: float) -> str:
    if n_bytes >= 2**60:
        return f"about 2**{int(n_bytes).bit_length() - 1} bytes"
    for power, unit in (4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB"):
        if n_bytes >= 1024**power:
            return f"{n_bytes / 1024**power:,.1f} {unit}"
    return f"{n_bytes:.0f} bytes"

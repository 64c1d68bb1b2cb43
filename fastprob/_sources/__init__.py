"""Data that is not one table in memory: memory maps, chunks and Dask collections.

>>> import numpy as np
>>> source = open_source([np.ones((2, 1)), np.ones((3, 1))], y=[1, 2, 3, 4, 5])
>>> source.n_rows, source.reduce(lambda chunk: sum(chunk.vectors["y"]))
(5, 15)
>>> open_source([[1.0], [2.0]]) is None
True
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .chunks import Chunk, Source, is_dask, is_on_disk, is_source, of_table
from .stream import Stream

__all__ = ["Chunk", "Source", "of_table", "open_source", "require_table"]


def open_source(X: Any, paired: tuple[str, ...] = (), **vectors: Any) -> Source | None:
    """X as a source of chunks, or None if it is a table in memory.

    `vectors` have a value for each row, and are cut to match. A chunk may also be a tuple of a
    table and then the vectors that `paired` names.
    """
    if type(X) is np.ndarray or not is_source(X):
        return None
    vectors = {name: values for name, values in vectors.items() if values is not None}
    if is_dask(X):
        from .cluster import Collection

        return Collection(X, vectors)
    return Stream(X, paired, vectors)


def require_table(X: Any, method: str) -> None:
    """Refuse chunks, for a method whose result or other arguments are as large as the data."""
    if is_source(X) and not is_on_disk(X):
        raise TypeError(
            f"{method} takes one table, not a source of chunks: call it on each chunk, which Dask "
            "does by map_partitions or map_blocks"
        )

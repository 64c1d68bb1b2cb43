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

from .chunks import Chunk, Source, is_dask, is_source
from .stream import Stream

__all__ = ["Chunk", "Source", "open_source"]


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

"""What a source of chunks is, and how to tell one from a table."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from .._checks import readable_csr
from .._frames import is_frame
from .readers import is_reader

Result = TypeVar("Result")

NO_ROWS = "X has 0 sample(s) while a minimum of 1 is required: no chunk holds a row"
# A row's number in a message. Quoted text is the user's own, and is matched only to be passed over.
ROW_NUMBER = re.compile(r"""(?<!\w)(['"]).*?(?<!\\)\1|(\brow |^(?:sample_weight|labels)\[)(\d+)""")


@dataclass(frozen=True, eq=False)
class Chunk:
    """One or more consecutive rows of a source, with their part of each vector."""

    first_row: int
    X: Any
    vectors: dict[str, Any]

    def apply(self, function: Callable[..., Result]) -> Result:
        """``function(X, **vectors)``, whose errors count rows from the start of the source."""
        try:
            return function(self.X, **self.vectors)
        except (ValueError, TypeError) as error:
            if self.first_row:
                message = ROW_NUMBER.sub(self._renumber, str(error))
                if len(error.args) == 1 and message != str(error):
                    error.args = (message,)
                else:
                    error.add_note(f"This is in the chunk that starts at row {self.first_row}.")
            raise

    def _renumber(self, match: re.Match[str]) -> str:
        return match[0] if match[1] else f"{match[2]}{self.first_row + int(match[3])}"


class Source(ABC):
    """Parts in order, none of them empty. They are `Chunk`s until `map` makes something else.

    Functions must be pure and picklable, and may keep no view of a part.
    """

    inputs: dict[str, Any]  # X and the vectors, as they were given

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    def dtype(self) -> np.dtype:
        """The type of the cells, where it must be known before any is read."""
        return np.dtype(np.float64)

    def may_have(self, vector: str) -> bool:
        """False if it is known, without reading, that no chunk comes with this vector."""
        return True

    @abstractmethod
    def repeated(self) -> Self:
        """This source, ready for many passes. One that allows only one is refused."""

    @abstractmethod
    def head(self) -> Any:
        """A table that has the first row."""

    @abstractmethod
    def batches(self) -> Iterator[Chunk]:
        """The chunks as the caller cut them, one at a time, in this process."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], is_view: bool = False) -> Self:
        """With `is_view`, the function only wraps a numeric array, so nothing is worth keeping."""

    @abstractmethod
    def reduce(
        self, function: Callable[[Any], Result], until: Callable[[Result], bool] | None = None
    ) -> Result:
        """Add the parts' results in order. It may stop once `until` holds of the total."""

    @abstractmethod
    def lines(self, function: Callable[..., np.ndarray], like: np.ndarray) -> Any:
        """``function(X, **vectors)`` of every chunk, end to end. `like` is that of no rows."""


def of_table(function: Callable[[Any], Result], X: Any, **vectors: Any) -> Result:
    """For `lines`: a function of a chunk that has no use for its vectors."""
    return function(X)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


def is_on_disk(data: Any) -> bool:
    """Whether this is a memory map, or an HDF5 or Zarr array, of numbers or of records."""
    is_stored = isinstance(data, np.memmap) or hasattr(type(data), "chunks")
    dtype = getattr(data, "dtype", None) if is_stored else None
    if getattr(dtype, "names", None):
        return len(data.shape) == 1
    return getattr(dtype, "kind", "O") in "fiub" and len(data.shape) == 2


def is_table(data: Any) -> bool:
    """Whether this has rows and columns, so that it cannot be one row of a list of rows."""
    if getattr(getattr(data, "dtype", None), "names", None):
        return len(data.shape) == 1
    if is_frame(data) or len(getattr(data, "shape", ())) == 2:
        return True
    return isinstance(data, Mapping) and any(
        isinstance(cells, list) or getattr(cells, "shape", ()) for cells in data.values()
    )


def is_tuple_of_parts(chunk: Any) -> bool:
    return isinstance(chunk, tuple | list) and len(chunk) > 0 and is_table(chunk[0])


def is_source(X: Any) -> bool:
    if isinstance(X, Sequence) or is_indexed(X):
        first = next((X[i] for i in range(len(X)) if not _is_empty(X[i])), None)
        return is_table(first) or is_tuple_of_parts(first)
    if is_dask(X) or is_reader(X) or is_on_disk(X):
        return True
    if isinstance(X, Mapping) or hasattr(X, "__array__") or hasattr(X, "tocsr"):
        return False
    # A reader may well state its `columns` or its `shape`, but only a table can also be indexed.
    if hasattr(type(X), "__getitem__") and (is_frame(X) or hasattr(X, "shape")):
        return False
    return callable(X) or isinstance(X, Iterable)


def is_indexed(X: Any) -> bool:
    """Whether this has only a length and numbered items, as the data sets of Keras and PyTorch."""
    has = partial(hasattr, type(X))
    is_more = has("__iter__") or has("__array__") or has("columns") or hasattr(X, "shape")
    return not is_more and has("__len__") and has("__getitem__")


def _is_empty(item: Any) -> bool:
    """Whether this is a chunk made from no rows, which then has no columns either."""
    return getattr(item, "shape", None) == (0,) or (type(item) is list and not item)


def has_length(values: Any) -> bool:
    return bool(values.shape) if hasattr(values, "shape") else hasattr(values, "__len__")


def count_rows(values: Any) -> int:
    if hasattr(values, "shape"):
        return values.shape[0]
    return len(next(iter(values.values()), ()) if isinstance(values, Mapping) else values)


def cut(values: Any, rows: slice) -> Any:
    """Some rows of a table or a vector, by position."""
    if isinstance(values, Mapping):
        return {name: cut(cells, rows) for name, cells in values.items()}
    return getattr(values, "iloc", values)[rows]


def as_chunk_table(table: Any) -> Any:
    """A table in a form that can be cut, and that the estimators read in place."""
    if type(table) in (np.ndarray, np.memmap):
        return np.require(np.asarray(table), requirements="A")
    if hasattr(table, "tocsr"):
        return readable_csr(table, summed=False)
    if type(table).__name__ == "RecordBatch":
        import pyarrow

        return pyarrow.Table.from_batches([table])
    return table

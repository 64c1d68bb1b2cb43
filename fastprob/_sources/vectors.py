"""Cutting y, weights and labels to match the chunks of X, however they were cut themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._frames import cell_array
from .chunks import count_rows, cut, has_length, is_dask


def is_scalar(values: Any) -> bool:
    return np.isscalar(values) or getattr(values, "shape", None) == ()


def is_whole(values: Any) -> bool:
    """Whether these are one vector, and not chunks of one."""
    if isinstance(values, Sequence):
        return not len(values) or is_scalar(values[0]) or not hasattr(values[0], "__len__")
    return hasattr(values, "__array__") and not is_dask(values)


def copy_cells(piece: Any) -> np.ndarray:
    return np.array(cell_array(piece))


def join_cells(pieces: Sequence[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    arrays = [cell_array(piece) for piece in pieces]
    kinds = {array.dtype.kind for array in arrays}
    # NumPy would make text of numbers that meet text.
    return np.concatenate(arrays, dtype=object if len(kinds) > 1 and kinds - {*"fiub"} else None)


def mismatch(name: str, n_values: int | str, n_rows: int | str) -> ValueError:
    return ValueError(
        f"X and {name} have inconsistent numbers of samples: X has {n_rows} rows, and {name} "
        f"has {n_values} values"
    )


class Cursor:
    """Hands out a vector's values in order, any number at a time."""

    def __init__(self, name: str, values: Any) -> None:
        self.name, self.values = name, values
        self._pieces = self._read()
        self._piece: Any = ()
        self._start = self._n_taken = 0

    def _read(self) -> Iterator[Any]:
        values = self.values
        if is_whole(values):
            values = [values]
        elif is_dask(values):
            values = (block.compute() for block in np.ravel(values.to_delayed()))
        elif callable(values) and not isinstance(values, Iterable):
            values = values()
        for piece in values:
            if is_scalar(piece) or not has_length(piece):
                raise ValueError(f"a chunk of {self.name} must be a vector, not {piece!r}")
            if count_rows(piece):
                yield piece

    def take(self, size: int) -> Any:
        if is_scalar(self.values):
            return self.values
        taken: list[Any] = []
        wanted = self._n_taken + size
        while self._n_taken < wanted:
            if self._start == count_rows(self._piece):
                taken[-1:] = map(copy_cells, taken[-1:])  # The next piece may reuse its memory.
                self._piece, self._start = next(self._pieces, None), 0
                if self._piece is None:
                    raise mismatch(self.name, self._n_taken, f"at least {wanted}")
            stop = min(self._start + wanted - self._n_taken, count_rows(self._piece))
            taken.append(cut(self._piece, slice(self._start, stop)))
            self._n_taken, self._start = self._n_taken + stop - self._start, stop
        return join_cells(taken)

    def finish(self) -> None:
        if is_scalar(self.values):
            return
        if self._start < count_rows(self._piece) or next(self._pieces, None) is not None:
            raise mismatch(self.name, "more", self._n_taken)

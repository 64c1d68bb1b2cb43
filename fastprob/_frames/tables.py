"""A table, from any library, as named columns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _kernels
from .._checks import is_readable
from .cells import cell_array, is_frame, listing, object_array
from .columns import Column, is_plain_number, read_column

GLANCED_ROWS = 32
# A visit to a frame's column costs as much as copying this many cells, so a shorter frame is
# converted whole, unless the copy would be large.
LONG_FRAME, MOST_COPIED_CELLS = 16_384, 1 << 23


class Table:
    """Columns of one length, each read when first asked for. ``table[j]`` is column j.

    `names` are as given, of any type and perhaps repeated. Where the input has none, they are
    0, 1, ... and `named` is false. `matrix` is told whether it may copy the cells.
    """

    def __init__(
        self,
        names: list[Any],
        n_rows: int,
        cells_at: Callable[[int], Any],
        *,
        named: bool = True,
        matrix: Callable[[bool], Any] = lambda may_copy: None,
        objects: Callable[[], NDArray[Any]] | None = None,
    ) -> None:
        self.names = names
        self.n_rows = n_rows
        self.named = named
        self._cells_at = cells_at
        self._matrix = matrix
        self._objects = objects
        self._columns: dict[int, Column] = {}

    def __getitem__(self, position: int) -> Column:
        if position not in self._columns:
            name = self.names[position]
            self._columns[position] = read_column(self._cells_at(position), name)
        return self._columns[position]

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self.names)))

    @cached_property
    def matrix(self) -> Any:
        """All cells as one matrix that kernels read, or None if columns are the better way.

        The columns are then all numbers, or all booleans. Integers may have become floats.
        """
        is_small = self.n_rows < LONG_FRAME and self.n_rows * len(self.names) < MOST_COPIED_CELLS
        cells = self._matrix(is_small)
        if isinstance(cells, np.ndarray) and not is_readable(cells):
            return cells.astype(np.float64)
        return cells

    def glance(self) -> list[list[Any]] | None:
        """Each column's cells, if they are few and cost less than fetching the columns would."""
        if self._objects is None or self.n_rows > GLANCED_ROWS:
            return None
        return self._objects().T.tolist()

    def position(self, name: Hashable) -> int:
        """The position of the one column of that name."""
        if (count := self.names.count(name)) == 0:
            raise ValueError(f"there is no column {name!r}; the columns are {listing(self.names)}")
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}; give each its own name")
        return self.names.index(name)

    def column(self, name: Hashable) -> Column:
        """The one column of that name."""
        return self[self.position(name)]

    def numbers(
        self, positions: Iterable[int] | None = None, dtype: DTypeLike = np.float64
    ) -> NDArray[Any]:
        """The given columns, or all, as a matrix in either order, which may be the input itself."""
        everything = list(range(len(self.names)))
        chosen = everything if positions is None else list(positions)
        if chosen == everything and (matrix := self._matrix(True)) is not None:
            return matrix.astype(dtype, copy=False)
        result = np.empty((self.n_rows, len(chosen)), dtype, order="F")
        for j, position in enumerate(chosen):
            result[:, j] = self[position].numbers(dtype)
        return result


def read_table(data: Any, argument: str = "X") -> Table:
    """Read a frame, a dict of columns, a 2-D or structured array, or a list of rows or of dicts.

    `argument` is the caller's name for `data`, for use in errors.
    """
    if is_frame(data):
        return _read_frame(data, argument)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif isinstance(data, list | tuple) and data and all(isinstance(r, Mapping) for r in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return Table(names, len(data), lambda j: [row.get(names[j]) for row in data])
    if isinstance(data, Mapping):
        columns = [read_column(cells, name) for name, cells in data.items()]
        for column in columns:
            if len(column) != len(columns[0]):
                raise ValueError(
                    f"the columns of {argument} differ in length: {columns[0].name!r} has "
                    f"{len(columns[0])} rows, and {column.name!r} has {len(column)}"
                )
        return Table(list(data), len(columns[0]) if columns else 0, columns.__getitem__)
    if hasattr(data, "tocsr"):
        raise TypeError(f"{argument} is sparse, but dense data is required: use .toarray()")
    numbers = _kernels.labels.read_numbers(data, True)
    if numbers is not None and numbers.ndim == 2:
        # A column of whole numbers keeps its type, whatever stands beside it.
        typed = cache(lambda: cell_array(data) if numbers.dtype.kind == "f" else numbers)
        names = list(range(numbers.shape[1]))
        return Table(
            names, len(data), lambda j: typed()[:, j], named=False, matrix=lambda _: numbers
        )
    cells = cell_array(data)
    if cells.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {cells.ndim}D array instead: {argument} must be a frame, a "
            f"dict of columns, or rows of one length, not a {type(data).__name__} of shape "
            f"{cells.shape}. Reshape your data with reshape(-1, 1) if it is one column, or "
            "reshape(1, -1) if it is one row"
        )
    return Table(
        list(range(cells.shape[1])),
        len(cells),
        lambda j: cells[:, j],
        named=False,
        matrix=lambda _: cells if cells.dtype.kind in "fiub" else None,
    )


def _read_frame(data: Any, argument: str) -> Table:
    if _is_frame_of("pandas", data):
        # By position, since narwhals refuses repeated names.
        names = data.columns.tolist()
        unique = data.columns.is_unique
        return Table(
            names,
            len(data),
            lambda j: data[names[j]] if unique else data.iloc[:, j],
            matrix=partial(_pandas_matrix, data),
            objects=lambda: _pandas_objects(data),
        )
    if _is_frame_of("polars", data):
        # Directly, since narwhals' wrappers cost more than a short column's arithmetic.
        return Table(data.columns, len(data), data.to_series, matrix=partial(_polars_matrix, data))
    import narwhals as nw

    try:
        frame = nw.from_native(data, eager_only=True)
    except TypeError:
        raise TypeError(
            f"{argument} must be a pandas, Polars or Arrow table in memory, not a "
            f"{type(data).__name__}; collect a lazy frame first"
        ) from None
    names = frame.columns
    return Table(names, len(frame), lambda j: frame.get_column(names[j]))


def _is_frame_of(library: str, data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def _polars_matrix(data: Any, may_copy: bool) -> NDArray[Any] | None:
    if may_copy and all(data.shape) and all(map(is_plain_number, data.dtypes)):
        return data.to_numpy()
    return None


def _pandas_objects(data: Any) -> NDArray[Any]:
    # One row comes three times faster as a series, but a series of floats may have rounded.
    if len(data) == 1 and (row := data.iloc[0]).dtype.kind != "f":
        return object_array(row.tolist())[None]
    return data.to_numpy(object)


def _pandas_matrix(data: Any, may_copy: bool) -> NDArray[Any] | None:
    types = set(data.dtypes.tolist())
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in types}
    if not kinds or not (kinds <= set("fiu") or kinds == {"b"}):
        return None
    # A frame that was made from one array still holds it.
    if may_copy or np.may_share_memory(data.iloc[:1].to_numpy(), data.iloc[:, 0].to_numpy()):
        return data.to_numpy()
    return None

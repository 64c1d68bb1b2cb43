"""The one place that reads tables: frames, dicts of columns, 2-D arrays and lists of rows.

>>> table = read_table({"colour": ["red", None, "blue"], "size": [1, 2.5, None]})
>>> table.names, [column.kind for column in table]
(['colour', 'size'], ['label', 'float'])
>>> table.column("size").numbers()
array([1. , 2.5, nan])
>>> table[0].labels()
array(['blue', 'red'], dtype=object)
>>> codes = table[0].encode(["red", "green"])
>>> codes.tolist(), table[0].first_unseen(codes)
([0, -1, -2], (2, 'blue'))

NaN, NaT, None, pd.NA, null and masked cells are missing. Labels are compared as a dict compares
its keys, so 1, 1.0 and True are one label, and "1" is another.
"""

from __future__ import annotations

import datetime
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _kernels

Kind = Literal["float", "integer", "boolean", "label", "datetime"]
Factors = tuple[NDArray[np.int32], NDArray[Any]]

MISSING = -1
UNSEEN = -2

_FEW_ROWS = 32  # Up to here, Python objects cost less than a frame library's calls.
_ARRAY_KINDS: dict[str, Kind] = {
    "f": "float",
    "i": "integer",
    "u": "integer",
    "b": "boolean",
    "M": "datetime",
    "m": "datetime",
}
_TYPE_KINDS: list[tuple[Any, Kind]] = [
    (bool | np.bool_, "boolean"),
    (datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64, "datetime"),
    (Integral, "integer"),
    (Real | Decimal, "float"),
]


class Column:
    """A named column, held as a 1-D array."""

    def __init__(self, name: Hashable, cells: Any) -> None:
        self.name = name
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    @cached_property
    def kind(self) -> Kind:
        """What the column holds. Durations are "datetime"; categoricals are "label"."""
        if self._cells.dtype != object:
            return _ARRAY_KINDS.get(self._cells.dtype.kind, "label")
        return _kind_of(value for value in self.factors[1] if not is_missing(value))

    @property
    def array(self) -> NDArray[Any] | None:
        """The cells where they lie, if that is in a NumPy array. It must not be modified."""
        return self._cells if isinstance(self._cells, np.ndarray) else None

    @property
    def categories(self) -> list[Any]:
        """The categories of a pandas categorical, used or not; for other columns, none."""
        return self._cells.categories.tolist() if hasattr(self._cells, "categories") else []

    @cached_property
    def factors(self) -> Factors:
        """``(codes, values)``, where row i holds ``values[codes[i]]``.

        Every value occurs in the column. Some may be missing, and some equal, as 0.0 and -0.0.
        """
        try:
            codes, first_rows = _kernels.labels.factorize(self._cells)
        except TypeError as error:
            raise TypeError(
                f"column {self.name!r}: each cell of the argument must be a string or a number "
                f"({error})"
            ) from None
        return codes, self._cells[first_rows]

    def numbers(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """The column as floats, with NaN for missing. It may be a strided view of the input."""
        if self._cells.dtype.kind in "fiub":
            return self._cells.astype(dtype, copy=False)
        if self._cells.dtype == object and set(map(type, self._cells)) <= {float, int, type(None)}:
            return self._cells.astype(dtype)
        return self._numbers_by_value(dtype)

    def _numbers_by_value(self, dtype: DTypeLike) -> NDArray[Any]:
        codes, values = self.factors
        numbers = np.full(len(values), np.nan, dtype)
        for code, value in enumerate(plain_values(values)):
            if is_missing(value) or (isinstance(value, str) and not value.strip()):
                continue
            try:
                if _kind_of([value]) == "datetime":
                    raise TypeError
                numbers[code] = float(value)
            except (TypeError, ValueError):
                raise ValueError(
                    f"column {self.name!r} must hold numbers: could not convert {value!r}, in row "
                    f"{np.argmax(codes == code)}, to float"
                ) from None
        return numbers.take(codes)

    def labels(self) -> NDArray[Any]:
        """The sorted distinct values that occur, without the missing ones.

        Strings from a frame come as objects. In a mixed column, numbers sort before the rest.
        """
        values = self.factors[1]
        if values.dtype != object:
            return np.unique(values[values == values])
        present = list(dict.fromkeys(v for v in plain_values(values) if not is_missing(v)))
        try:
            present.sort()
        except TypeError:
            present.sort(key=lambda v: (0, v) if isinstance(v, Real) else (1, str(v), repr(v)))
        if _kind_of(present) in ("boolean", "integer", "float"):
            typed = np.array(present)
            if typed.tolist() == present:
                return typed
        return _objects(present)

    def encode(
        self, labels: Iterable[Any] | Mapping[Any, int], dtype: DTypeLike = np.int32
    ) -> NDArray[Any]:
        """Each row's position in `labels`; `MISSING` for a gap, and `UNSEEN` for another value.

        To save the set-up on repeated small calls, pass the dict from `label_codes`. A `dtype`
        must be signed, and wide enough for the labels.
        """
        known = labels if isinstance(labels, Mapping) else label_codes(labels)
        codes, values = self.factors
        recoded = [
            known.get(value, MISSING if is_missing(value) else UNSEEN)
            for value in plain_values(values)
        ]
        return np.array(recoded, dtype)[codes]

    def first_unseen(self, codes: NDArray[Any]) -> tuple[int, Any] | None:
        """The row and value of the first `UNSEEN` in the result of `encode`, if there is one."""
        if not len(codes) or codes[row := int(codes.argmin())] != UNSEEN:
            return None
        own_codes, values = self.factors
        return row, plain_values(values[own_codes[row : row + 1]])[0]


class _PandasColumn(Column):
    """A column held as a pandas extension array. One cell through narwhals costs ten times more."""

    @cached_property
    def factors(self) -> Factors:
        if len(self) <= _FEW_ROWS:
            return Column(self.name, np.asarray(self._cells.astype(object))).factors
        if categories := self.categories:
            codes, positions = Column(self.name, self._cells.codes).factors
            return codes, _objects([*categories, np.nan])[positions]
        codes, values = self._cells.factorize(use_na_sentinel=False)
        return codes.astype(np.int32), _objects(values.tolist())

    def numbers(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        if self._cells.dtype.kind in "fiub":
            return self._cells.to_numpy(dtype, na_value=np.nan)
        return self._numbers_by_value(dtype)


class _SeriesColumn(Column):
    """A Polars or Arrow column, held as a narwhals series."""

    @cached_property
    def kind(self) -> Kind:
        import narwhals as nw

        dtype = self._cells.dtype
        if dtype.is_numeric():
            return "integer" if dtype.is_integer() else "float"
        if isinstance(dtype, nw.Datetime | nw.Date | nw.Duration):
            return "datetime"
        return "boolean" if dtype.is_boolean() else "label"

    @cached_property
    def factors(self) -> Factors:
        series = self._cells
        if self.kind == "datetime":
            return Column(self.name, _cell_array(series.to_numpy())).factors
        if len(series) <= _FEW_ROWS:
            return Column(self.name, _objects(series.to_list())).factors
        if not series.null_count():
            return self._factors_without_nulls(series)
        present, values = self._factors_without_nulls(series.drop_nulls())
        codes = np.full(len(series), len(values), np.int32)
        codes[~series.is_null().to_numpy()] = present
        return codes, _objects([*plain_values(values), None])

    def _factors_without_nulls(self, series: Any) -> Factors:
        import narwhals as nw

        native = series.to_native()
        if series.dtype not in (nw.String, nw.Categorical, nw.Enum) or not len(series):
            return Column(self.name, series.to_numpy()).factors
        # narwhals has no call for a dictionary's codes.
        if series.implementation.is_pyarrow():
            keys = native.dictionary_encode().combine_chunks().indices
        elif series.dtype == nw.String:
            keys = native.cast(nw.get_native_namespace(series).Enum(native.unique())).to_physical()
        else:
            keys = native.to_physical()
        codes, first_rows = _kernels.labels.factorize(keys.to_numpy())
        return codes, _objects(series[first_rows].to_list())

    def numbers(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        if self.kind not in ("float", "integer"):
            return self._numbers_by_value(dtype)
        return Column(self.name, self._cells.to_numpy()).numbers(dtype)


class Table:
    """Columns of one length, each read when first asked for. ``table[j]`` is column j.

    `names` are as given, of any type and perhaps repeated. Where the input has none, they are
    0, 1, ... and `named` is false.
    """

    def __init__(
        self,
        names: list[Any],
        n_rows: int,
        cells_at: Callable[[int], Any],
        *,
        named: bool = True,
        matrix: Callable[[], NDArray[Any] | None] = lambda: None,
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

    def glance(self) -> list[list[Any]] | None:
        """Each column's cells, if they are few and cost less than fetching the columns would."""
        if self._objects is None or self.n_rows > _FEW_ROWS:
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
        if chosen == everything and (matrix := self._matrix()) is not None:
            return matrix.astype(dtype, copy=False)
        result = np.empty((self.n_rows, len(chosen)), dtype, order="F")
        for j, position in enumerate(chosen):
            result[:, j] = self[position].numbers(dtype)
        return result


def is_frame(data: Any) -> bool:
    """Whether `data` is a pandas, Polars or Arrow table. Imports nothing."""
    return hasattr(type(data), "columns")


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
    cells = _cell_array(data)
    if cells.ndim != 2:
        raise ValueError(
            f"{argument} must be a frame, a dict of columns or a 2D array with rows of one length, "
            f"not a {type(data).__name__} of shape {cells.shape}. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row"
        )
    return Table(
        list(range(cells.shape[1])),
        len(cells),
        lambda j: cells[:, j],
        named=False,
        matrix=lambda: cells if cells.dtype.kind in "fiub" else None,
    )


def _read_frame(data: Any, argument: str) -> Table:
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(data):
        # By position, since narwhals refuses repeated names.
        names = data.columns.tolist()
        unique = data.columns.is_unique
        return Table(
            names,
            len(data),
            lambda j: data[names[j]] if unique else data.iloc[:, j],
            matrix=lambda: data.to_numpy() if _all_numpy_numbers(data.dtypes.tolist()) else None,
            objects=lambda: _pandas_objects(data),
        )
    try:
        frame = nw.from_native(data, eager_only=True)
    except TypeError:
        raise TypeError(
            f"{argument} must be a pandas, Polars or Arrow table in memory, not a "
            f"{type(data).__name__}; collect a lazy frame first"
        ) from None
    names = frame.columns
    return Table(names, len(frame), lambda j: frame.get_column(names[j]))


def _pandas_objects(data: Any) -> NDArray[Any]:
    # One row comes three times faster as a series, but a series of floats may have rounded.
    if len(data) == 1 and (row := data.iloc[0]).dtype.kind != "f":
        return _objects(row.tolist())[None]
    return data.to_numpy(object)


def _all_numpy_numbers(dtypes: list[Any]) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(dtypes))


def read_column(cells: Any, name: Hashable = "y") -> Column:
    """Read a series, a 1-D array or a list."""
    if isinstance(cells, Column):
        return cells
    library = type(cells).__module__.partition(".")[0]
    if library == "pandas" and not is_frame(cells):
        cells = getattr(cells, "values", cells)  # Zoned times become UTC.
        if not isinstance(cells, np.ndarray):
            return _PandasColumn(name, cells)
    elif library in ("polars", "pyarrow", "narwhals") and not is_frame(cells):
        import narwhals as nw

        if library == "pyarrow" and not hasattr(cells, "chunks"):
            cells = sys.modules[library].chunked_array([cells])
        return _SeriesColumn(name, nw.from_native(cells, series_only=True))
    cells = _cell_array(cells)
    if cells.ndim != 1:
        raise ValueError(f"column {name!r} must be one-dimensional, not of shape {cells.shape}")
    return Column(name, cells)


def _cell_array(data: Any) -> NDArray[Any]:
    if isinstance(data, list | tuple):
        return np.array(data, dtype=object)  # NumPy's own choice would turn [1, "a"] into text.
    cells = np.asarray(data)
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if hasattr(data, "filled") and np.ma.is_masked(data):
        return np.where(data.mask, np.array(np.nan if cells.dtype.kind == "f" else None), cells)
    return cells.astype(object) if cells.dtype.kind == "T" else cells


def label_codes(labels: Iterable[Any]) -> dict[Any, int]:
    """Map each label to its position."""
    values = plain_values(labels) if isinstance(labels, np.ndarray) else labels
    return {label: code for code, label in enumerate(values)}


def plain_values(values: NDArray[Any]) -> list[Any]:
    """The cells as Python scalars, but for dates, which `tolist` might turn into integers."""
    return list(values) if values.dtype.kind in "Mm" else values.tolist()


def is_missing(value: Any) -> bool:
    """Whether one cell is None, NaN, NaT or pd.NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True  # pd.NA != pd.NA is pd.NA again, which has no truth value.


def listing(values: Iterable[Any], limit: int = 40) -> str:
    """The values as an error message lists them."""
    shown = list(values)
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(map(repr, shown[:limit])) + rest


def _objects(values: list[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _kind_of(values: Iterable[Any]) -> Kind:
    kinds: set[Kind] = {
        next((kind for types, kind in _TYPE_KINDS if issubclass(cls, types)), "label")
        for cls in set(map(type, values))
    }
    if len(kinds) == 1:
        return kinds.pop()
    if kinds <= {"boolean", "integer", "float"}:
        return "integer" if kinds == {"boolean", "integer"} else "float"
    return "label"

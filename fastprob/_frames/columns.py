"""One column, from any library, as numbers or as codes of its labels."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _kernels
from .._checks import is_readable
from .cells import (
    ARRAY_KINDS,
    Kind,
    cell_array,
    is_frame,
    is_missing,
    kind_of,
    label_codes,
    object_array,
    plain_values,
)

Factors = tuple[NDArray[np.int32], NDArray[Any]]

MISSING = -1
UNSEEN = -2

_FEW_ROWS = 500  # Up to here, Python objects cost less than a frame library's calls.
_PLAIN_NUMBERS = {f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)}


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
            return ARRAY_KINDS.get(self._cells.dtype.kind, "label")
        return kind_of(value for value in self.factors[1] if not is_missing(value))

    @property
    def in_place(self) -> NDArray[Any] | None:
        """The cells where they lie, if kernels can read them there. They must not be modified."""
        cells = self._cells
        return cells if isinstance(cells, np.ndarray) and is_readable(cells) else None

    def readable(self) -> NDArray[Any]:
        """The column as numbers of any type that kernels read, with NaN for missing."""
        cells = self.in_place
        return np.require(self.numbers(), requirements="A") if cells is None else cells

    @property
    def categories(self) -> list[Any]:
        """The categories of a pandas categorical, used or not; for other columns, none."""
        return self._cells.categories.tolist() if hasattr(self._cells, "categories") else []

    @property
    def order(self) -> list[Any]:
        """The categories of an ordered categorical or an enum; for other columns, none."""
        return self.categories if getattr(self._cells, "ordered", False) else []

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
        if self._cells.dtype == object:
            numbers = _kernels.labels.read_numbers(self._cells.tolist(), True)
            if numbers is not None and numbers.ndim == 1:
                return numbers.astype(dtype, copy=False)
        return self._numbers_by_value(dtype)

    def _numbers_by_value(self, dtype: DTypeLike) -> NDArray[Any]:
        codes, values = self.factors
        numbers = np.full(len(values), np.nan, dtype)
        for code, value in enumerate(plain_values(values)):
            if is_missing(value) or (isinstance(value, str) and not value.strip()):
                continue
            try:
                if kind_of([value]) == "datetime":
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
        if kind_of(present) in ("boolean", "integer", "float"):
            typed = np.array(present)
            if typed.tolist() == present:
                return typed
        return object_array(present)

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
            return codes, object_array([*categories, np.nan])[positions]
        codes, values = self._cells.factorize(use_na_sentinel=False)
        return codes.astype(np.int32), object_array(values.tolist())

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
        return "boolean" if isinstance(dtype, nw.Boolean) else "label"

    @property
    def order(self) -> list[Any]:
        native = self._cells.to_native()
        if getattr(getattr(native, "type", None), "ordered", False):
            return native.combine_chunks().dictionary.to_pylist()
        return list(getattr(self._cells.dtype, "categories", ()))

    @cached_property
    def factors(self) -> Factors:
        series = self._cells
        if self.kind == "datetime":
            return Column(self.name, cell_array(series.to_numpy())).factors
        if len(series) <= _FEW_ROWS:
            return Column(self.name, object_array(series.to_list())).factors
        if not series.null_count():
            return self._factors_without_nulls(series)
        present, values = self._factors_without_nulls(series.drop_nulls())
        codes = np.full(len(series), len(values), np.int32)
        codes[~series.is_null().to_numpy()] = present
        return codes, object_array([*plain_values(values), None])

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
        return codes, object_array(series[first_rows].to_list())

    def numbers(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        if self.kind not in ("float", "integer"):
            return self._numbers_by_value(dtype)
        return Column(self.name, self._cells.to_numpy()).numbers(dtype)


def is_plain_number(polars_type: Any) -> bool:
    """Whether NumPy has this Polars type of number."""
    return type(polars_type).__name__ in _PLAIN_NUMBERS


def read_column(cells: Any, name: Hashable = "y") -> Column:
    """Read a series, a 1-D array or a list."""
    if isinstance(cells, Column):
        return cells
    library = type(cells).__module__.partition(".")[0]
    if library == "pandas" and not is_frame(cells):
        if getattr(cells.dtype, "tz", None):
            cells = cells.to_numpy(cells.dtype.base)  # in UTC
        elif hasattr(cells, "array"):
            cells = cells.values if isinstance(cells.dtype, np.dtype) else cells.array
        if not isinstance(cells, np.ndarray):
            return _PandasColumn(name, cells)
    elif (
        library == "polars"
        and is_plain_number(getattr(cells, "dtype", None))
        and (cells.dtype.is_float() or not cells.null_count())
    ):
        cells = cells.to_numpy()
    elif library in ("polars", "pyarrow", "narwhals") and not is_frame(cells):
        import narwhals as nw

        if library == "pyarrow" and not hasattr(cells, "chunks"):
            cells = sys.modules[library].chunked_array([cells])
        return _SeriesColumn(name, nw.from_native(cells, series_only=True))
    numbers = _kernels.labels.read_numbers(cells)
    # Beside a NaN, integers would lose their type, and large ones their last digits.
    if numbers is None or (numbers.dtype.kind == "f" and int in set(map(type, cells))):
        cells = cell_array(cells)
    else:
        cells = numbers
    if cells.ndim != 1:
        advice = "" if cells.ndim else ". For one row, pass a list of one dict"
        raise ValueError(
            f"column {name!r} must be one-dimensional, not of shape {cells.shape}{advice}"
        )
    return Column(name, cells)

"""A regression's arguments as arrays. Their values are checked later, a block at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import readable_csr
from .._frames import MISSING, Column, plain_values, read_column, read_table
from ._checks import Floats, as_floats
from ._rows import Block


def read_block(
    X: Any,
    y: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    labels: list[Any] | None = None,
    **vectors: Any,
) -> tuple[Block, list[Any] | None, list[Any] | None]:
    """The rows as one block, the columns' names, and the groups' labels, found unless given."""
    response = read_numbers(y, "y")
    n_rows = len(response)
    if not n_rows:
        raise ValueError("y is empty: a model needs at least one row")
    matrix, columns = (np.empty((n_rows, 0)), None) if X is None else read_matrix(X)
    if matrix.shape[0] != n_rows:
        raise ValueError(f"X has {matrix.shape[0]} rows, but y has {n_rows}")
    given: dict[str, Any] = {
        name: read_numbers(values, name, n_rows)
        for name, values in vectors.items()
        if values is not None
    }
    if sample_weight is not None:
        given["weight"] = read_numbers(sample_weight, "sample_weight", n_rows)
    if groups is not None:
        given["group"], labels = read_groups(groups, n_rows, labels)
    return Block(0, matrix, response, **given), columns, labels


def read_matrix(X: Any, order: list[Any] | None = None) -> tuple[Any, list[Any] | None]:
    """The matrix, and its columns' names if it has any. Named columns are picked in `order`.

    C-ordered float64 and float32 arrays are used where they lie, and sparse ones stay sparse.
    """
    if hasattr(X, "tocsr"):
        return readable_csr(X).copy(), None
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype in (np.float64, np.float32):
        return np.require(np.asarray(X), requirements=["C", "A"]), None
    if _is_one_column(X):
        name = getattr(X, "name", None) or None
        names = None if name is None else [name]
        return read_matrix({name or "X": X})[0], names
    table = read_table(X)
    picks = [table.position(name) for name in order] if order and table.named else None
    names = (order if picks else table.names) if table.named else None
    _refuse_factors(X, names or [])
    return np.require(table.numbers(picks), requirements=["C", "A"]), names


def _refuse_factors(X: Any, names: list[Any]) -> None:
    """A pandas categorical's levels may be numbers, which would pass for a quantity."""
    dtypes = X.dtypes.items() if hasattr(getattr(X, "dtypes", None), "items") else ()
    if isinstance(X, dict):
        dtypes = [(name, getattr(cells, "dtype", None)) for name, cells in X.items()]
    for name, dtype in dtypes:
        if hasattr(dtype, "categories") and name in names:
            raise ValueError(
                f"column {name!r} is categorical. Make indicator columns of it, as with "
                "pandas.get_dummies, or pass it as groups"
            )


def _is_one_column(X: Any) -> bool:
    if isinstance(X, list | tuple | range):
        return len(X) > 0 and (X[0] is None or np.isscalar(X[0]))
    structured = getattr(getattr(X, "dtype", None), "names", None)
    return len(getattr(X, "shape", ())) == 1 and not structured


def read_numbers(values: Any, name: str, n_rows: int | None = None) -> Floats:
    """A new vector with one number a row. Given `n_rows`, one number stands for every row."""
    if n_rows is not None and not isinstance(values, str) and _is_scalar(values):
        return np.full(n_rows, as_floats(values, name))
    return np.array(_read_vector(values, name, n_rows).numbers(), np.float64)


def find_groups(groups: Any) -> NDArray[Any]:
    return _read_vector(groups, "groups", None).labels()


def read_groups(
    groups: Any, n_rows: int | None, labels: list[Any] | None = None
) -> tuple[NDArray[np.intp], list[Any]]:
    """Each row's position among the labels, which unless given are those that occur, sorted."""
    column = _read_vector(groups, "groups", n_rows)
    labels = plain_values(column.labels()) if labels is None else labels
    codes = column.encode(labels, np.intp)
    if (missing := codes == MISSING).any():
        raise ValueError(f"groups must have no missing values, but row {missing.argmax()} is one")
    return codes, labels


def _is_scalar(values: Any) -> bool:
    return np.isscalar(values) or getattr(values, "shape", None) == ()


def _read_vector(values: Any, name: str, n_rows: int | None) -> Column:
    if values is None or _is_scalar(values):
        raise ValueError(f"{name} must hold one value for each row, not {values!r}")
    is_table = getattr(values, "shape", ())[1:] == (1,)
    column = read_column(np.asanyarray(values).reshape(-1) if is_table else values, name)
    if n_rows is not None and len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} values, but there are {n_rows} rows")
    return column

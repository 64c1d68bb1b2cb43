"""Reading X for the classifiers whose columns are all numbers of one kind."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from .._checks import is_readable, readable_csr
from .._engine.rows import Block, Rows
from .._frames import is_frame, listing
from .._schema import MatrixTable, Schema, as_table

# A shorter frame is converted whole, which costs less than a visit to each column.
LONG_FRAME = 4096


def read_rows(estimator: Any, X: Any, reset: bool, sparse: str | None) -> Rows:
    """X as one block, with NaN for gaps. With `reset` its columns are recorded, else checked.

    `sparse` is None to refuse sparse matrices, "summed" if each cell must be stored once, and
    "any" if it need not.
    """
    names = frame = None
    if type(X) is np.ndarray and X.ndim == 2 and X.size and is_readable(X):
        block, width = X, X.shape[1]
    elif issparse(X):
        block, width = _read_sparse(X, sparse), X.shape[1]
    else:
        table = as_table(_as_numbers_if_cheap(X))
        if is_frame(X):
            names, frame = _frame_names(X), X
        elif table.named:
            names = table.names
        width = len(table.names)
        if isinstance(table, MatrixTable):
            block = table.matrix
        else:
            for column in table:
                if column.kind in ("label", "datetime"):
                    column.numbers()  # Its error does not speak of families, as the schema's does.
            block = Schema(table.names, table.named, ["gaussian"] * width, []).rows(table).blocks[0]
    _match_columns(estimator, frame, names, width, reset)
    return Rows((block,)) if names is None else Rows((block,), column_names=(names,))


def is_single_precision(block: Block) -> bool:
    return (np.result_type(*block) if isinstance(block, list) else block.dtype) == np.float32


def _frame_names(frame: Any) -> list[Any]:
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return names.tolist() if hasattr(names, "tolist") else list(names)


def _as_numbers_if_cheap(X: Any) -> Any:
    if not (isinstance(X, list) or (is_frame(X) and hasattr(X, "shape") and len(X) < LONG_FRAME)):
        return X
    if hasattr(type(X), "get_columns") and any(dtype.is_temporal() for dtype in X.dtypes):
        return X  # Polars would turn dates into numbers, in whatever unit they have.
    try:
        cells = X.to_numpy() if hasattr(X, "to_numpy") else np.asarray(X)
    except ValueError:
        return X  # Ragged rows, of which the table's reader has more to say.
    return cells if cells.dtype.kind in "fiub" else X


def _read_sparse(X: Any, sparse: str | None) -> Any:
    if sparse is None:
        raise TypeError("Sparse data was passed for X, but dense data is required: use .toarray()")
    if X.ndim == 2 and all(X.shape):
        return readable_csr(X, summed=sparse == "summed")
    return as_table(X)  # It refuses X, and says why.


def _match_columns(
    estimator: Any, frame: Any, names: list[Any] | None, width: int, reset: bool
) -> None:
    """scikit-learn's rules, and one more: names that are not text may not change places either."""
    state = vars(estimator)
    if reset:
        state.pop("feature_names_in_", None)
        estimator.n_features_in_, estimator._column_names = width, names
        if names is not None and all(isinstance(name, str) for name in names):
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return
    fitted = state.get("_column_names")
    if names == fitted and width == state.get("n_features_in_", width):
        return
    if frame is None and names is not None and fitted is not None:
        raise ValueError(f"X has columns {listing(names)}, but those in fit were {listing(fitted)}")
    header = np.empty((1, width)) if frame is None else frame
    validate_data(estimator, header, reset=False, skip_check_array=True)
    if names and fitted and set(names) == set(fitted):
        raise ValueError(
            "Feature names must be in the same order as they were in fit: X has columns "
            f"{listing(names)}, not {listing(fitted)}"
        )

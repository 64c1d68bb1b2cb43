"""Reading X for the estimators whose columns are all numbers of one kind."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from . import _kernels
from ._checks import is_readable, readable_csr
from ._engine.rows import Block, Rows
from ._frames import is_frame, listing
from ._schema import as_table, record_columns


def read_rows(estimator: Any, X: Any, reset: bool, sparse: str | None, whole: bool = False) -> Rows:
    """X as one block, with NaN for gaps. With `reset` its columns are recorded, else checked.

    `sparse` is None to refuse sparse matrices, "summed" if each cell must be stored once, and
    "any" if it need not. A long frame is left in its columns, unless it is wanted `whole`.
    Values are not looked at: kernels notice bad ones in passing.
    """
    block: Block
    names = None
    cells = _kernels.labels.read_numbers(X, True) if type(X) is list else X
    if type(cells) is np.ndarray and cells.ndim == 2 and cells.size and is_readable(cells):
        block, width = cells, cells.shape[1]
    elif issparse(X):
        block, width = _read_sparse(X, sparse), X.shape[1]
    else:
        table = as_table(X)
        block, width, names = table.matrix, len(table.names), table.names if table.named else None
        if block is None:
            block = [column.readable() for column in table]
            if whole:
                block = table.numbers(dtype=np.float32 if is_single_precision(block) else float)
    if reset:
        record_columns(estimator, names, width)
        estimator._column_names = names
    else:
        _match_columns(estimator, X, names, width)
    return Rows((block,)) if names is None else Rows((block,), column_names=(names,))


def is_single_precision(block: Block) -> bool:
    return (np.result_type(*block) if isinstance(block, list) else block.dtype) == np.float32


def _read_sparse(X: Any, sparse: str | None) -> Any:
    if sparse is None:
        raise TypeError("Sparse data was passed for X, but dense data is required: use .toarray()")
    if X.ndim == 2 and all(X.shape):
        return readable_csr(X, summed=sparse == "summed")
    return as_table(X)  # It refuses X, and says why.


def _match_columns(estimator: Any, X: Any, names: list[Any] | None, width: int) -> None:
    """scikit-learn's rules, and one more: names that are not text may not change places either."""
    state = vars(estimator)
    fitted = state.get("_column_names")
    if names == fitted and width == state.get("n_features_in_", width):
        return
    if not is_frame(X) and names is not None and fitted is not None:
        raise ValueError(f"X has columns {listing(names)}, but those in fit were {listing(fitted)}")
    header = X if is_frame(X) else np.empty((1, width))
    validate_data(estimator, header, reset=False, skip_check_array=True)
    if names and fitted and set(names) == set(fitted):
        raise ValueError(
            "Feature names must be in the same order as they were in fit: X has columns "
            f"{listing(names)}, not {listing(fitted)}"
        )

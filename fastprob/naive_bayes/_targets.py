"""From y to the classes, and to each row's place among them."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from .._frames import MISSING, Column, is_frame, listing, read_column

SAMPLE_SIZE = 1024


def read_targets(
    y: Any, classes: np.ndarray | None, n_rows: int, owner: str
) -> tuple[np.ndarray, np.ndarray]:
    """The classes, found in y unless they are given, and each row's place among them."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    y = _as_vector(y)
    targets = read_column(y)
    if len(targets) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(targets)}"
        )
    if n_rows > SAMPLE_SIZE and isinstance(y.dtype, np.dtype) and y.dtype.kind in "iu":
        # The usual labels, 0 up to some number, are their own places.
        cells = np.asarray(y)
        likely = classes
        if likely is None:
            likely = np.union1d(cells[:SAMPLE_SIZE], cells[:: n_rows // SAMPLE_SIZE])
        is_range = likely.tolist() == list(range(len(likely)))
        if is_range and cells.min() >= 0 and cells.max() < len(likely) and not np.ma.is_masked(y):
            return likely, np.require(cells, np.intp, ["C", "A"])
    classes = find_classes(targets) if classes is None else classes
    return classes, _encode(targets, classes)


def _as_vector(y: Any) -> Any:
    if issparse(y):
        raise TypeError("Sparse data was passed for y, but dense data is required")
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)
    elif is_frame(y) or isinstance(y, np.matrix) or not hasattr(y, "dtype"):
        y = np.asarray(y)
    if getattr(y, "ndim", 1) == 1:
        return y
    if y.shape[1:] != (1,):
        raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead")
    warnings.warn(
        "A column-vector y was passed when a 1d array was expected; use y.ravel()",
        DataConversionWarning,
        stacklevel=7,
    )
    return y[:, 0]


def find_classes(targets: Column) -> np.ndarray:
    """The sorted distinct labels, in an array of their own type."""
    classes = targets.labels()
    if classes.dtype.kind == "f":
        for value in classes[np.isinf(classes) | (classes != np.floor(classes))][:1]:
            cause = "Input y contains infinity" if np.isinf(value) else "Unknown label type"
            raise ValueError(
                f"{cause}: y looks continuous, with a value of {value}, but a classifier needs "
                "discrete classes"
            )
    if classes.dtype == object:
        is_text = [isinstance(label, str) for label in classes]
        if any(is_text) and not all(is_text):
            raise ValueError(f"Unknown label type: y mixes text and numbers: {listing(classes)}")
        if all(is_text) and (text := classes.astype(str)).tolist() == classes.tolist():
            return text
    return classes


def _encode(targets: Column, classes: np.ndarray) -> np.ndarray:
    codes, values = targets.factors
    places = Column("y", values).encode(classes, np.intp)
    labels = places[codes]
    if places.min() >= 0:
        return labels
    if unseen := targets.first_unseen(labels):
        raise ValueError(
            f"The target label {unseen[1]!r} in row {unseen[0]} of y does not exist in the initial "
            f"classes {listing(classes.tolist())}"
        )
    raise ValueError(f"Input y contains NaN: row {np.argmax(labels == MISSING)} has no class")

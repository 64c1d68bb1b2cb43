"""From y to the classes, and to each row's place among them."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._frames import MISSING, Column, is_frame, listing, read_column


def read_targets(y: Any, n_rows: int, owner: str) -> Column:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    if is_frame(y) or not hasattr(y, "dtype"):
        y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if getattr(y, "ndim", 1) != 1:
        if y.shape[1:] != (1,):
            raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead")
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected; use y.ravel()",
            DataConversionWarning,
            stacklevel=5,
        )
        y = np.asanyarray(y).reshape(-1).view(np.ndarray) if type(y) is np.matrix else y[:, 0]
    column = read_column(y)
    if len(column) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(column)}"
        )
    return column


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


def encode_targets(targets: Column, classes: np.ndarray) -> np.ndarray:
    labels = targets.encode(classes, np.intp)
    if labels.min() >= 0:
        return labels
    if unseen := targets.first_unseen(labels):
        raise ValueError(
            f"The target label {unseen[1]!r} in row {unseen[0]} of y does not exist in the initial "
            f"classes {listing(classes.tolist())}"
        )
    raise ValueError(f"Input y contains NaN: row {np.argmax(labels == MISSING)} has no class")

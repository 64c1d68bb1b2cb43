"""From the arguments of a mixture's methods to `Data`, wherever the rows are."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import as_labels, as_sample_weight
from .._engine.rows import NO_WEIGHT, Data, Rows
from .._engine.spread import Spread
from .._sources import Chunk, open_source

if TYPE_CHECKING:
    from ._base import BaseMixture

PAIRED = ("y", "sample_weight", "labels")  # what may follow X in a chunk that is a tuple


def read_data(
    mixture: BaseMixture, X: Any, sample_weight: Any, labels: Any, reset: bool, once: bool
) -> Data:
    """With `reset` the columns are recorded. `once` is for a score: one pass, and no labels."""
    source = open_source(X, PAIRED, sample_weight=sample_weight, labels=labels)
    if source is None:
        rows = read_rows(mixture, X, sample_weight, labels, reset)
        if rows.weights is not None and not rows.weights.any():
            raise ValueError(NO_WEIGHT)
        return rows
    source = source if once else source.repeated()
    if reset:
        mixture._learn_columns(source)
    is_view = not mixture._schema().categories
    data = Spread(source.map(partial(_read_chunk, copy(mixture), not once), is_view))
    if not once:
        data.require_weight()
    return data


def read_rows(
    mixture: BaseMixture, X: Any, sample_weight: Any = None, labels: Any = None, reset: bool = False
) -> Rows:
    rows = mixture._read(X, reset)
    if sample_weight is None and labels is None:
        return rows
    weights = as_sample_weight(sample_weight, rows.n_rows)
    return rows.annotated(weights, as_labels(labels, rows.n_rows, mixture.n_components))


def _read_chunk(mixture: BaseMixture, keeps_labels: bool, chunk: Chunk) -> Rows:
    refuse_y(chunk)
    rows = chunk.apply(partial(read_rows, mixture))
    return replace(rows, places=chunk.first_row, labels=rows.labels if keeps_labels else None)


def refuse_y(chunk: Chunk) -> None:
    """`fit` ignores y, as scikit-learn requires. In a chunk it is more likely meant as weights."""
    if "y" in chunk.vectors:
        raise ValueError(
            "a mixture takes no y, so its chunks must be tables, or tuples (X, None, "
            "sample_weight) or (X, None, sample_weight, labels)"
        )


def best_or_known(mixture: BaseMixture, X: Any, labels: Any = None, **others: Any) -> np.ndarray:
    """Each row's most probable component, or its label if it has one."""
    best = mixture.predict(X)
    known = as_labels(labels, len(best), mixture.n_components)
    return best if known is None else np.where(known >= 0, known, best)

"""Naive Bayes on a source of chunks, in one pass: each is counted alone, and the counts merge."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._categories import unite
from .._checks import as_sample_weight
from .._frames import Column
from .._sources import Chunk
from ._targets import find_classes, read_targets

if TYPE_CHECKING:
    from ._base import BaseNB

PAIRED = ("y", "sample_weight")  # what may follow X in a chunk that is a tuple


@dataclass(frozen=True, eq=False)
class Tally:
    """A classifier that has counted some rows, but estimated nothing."""

    model: BaseNB

    @classmethod
    def of(cls, settings: BaseNB, classes: np.ndarray | None, chunk: Chunk) -> Tally:
        model = copy(settings)

        def count(X: Any, y: Any = None, sample_weight: Any = None) -> None:
            model._count_rows(model._read(X, reset=True), y, classes, sample_weight)

        chunk.apply(count)
        return cls(model)

    def __add__(self, other: Tally) -> Tally:
        classes = self.model.classes_
        if classes.dtype != other.model.classes_.dtype or (
            classes.tolist() != other.model.classes_.tolist()
        ):
            classes = find_classes(Column("y", unite(classes, other.model.classes_)))
        total, later = _with_classes(self.model, classes), _with_classes(other.model, classes)
        total._merge(later)
        return Tally(total)


def _with_classes(model: BaseNB, classes: np.ndarray) -> BaseNB:
    """A copy whose statistics have zeros for the classes that it never met."""
    wider = copy(model)
    wider._set_classes(classes)
    if len(classes) > len(model.classes_):
        places = Column("y", model.classes_).encode(classes, np.intp)
        for name in model._by_class:
            setattr(wider, name, _spread(getattr(model, name), places, len(classes)))
    return wider


def _spread(totals: Any, places: np.ndarray, n_classes: int) -> Any:
    """Classes lie along a vector, or along the last axis but one."""
    if isinstance(totals, dict):
        return {name: _spread(item, places, n_classes) for name, item in totals.items()}
    if isinstance(totals, list):
        return [_spread(item, places, n_classes) for item in totals]
    if totals.ndim == 1:
        return np.bincount(places, totals, n_classes)
    result = np.zeros((*totals.shape[:-2], n_classes, totals.shape[-1]))
    result[..., places, :] = totals
    return result


def count_hits(model: BaseNB, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
    """The weight of the rows that are classified rightly, and of them all."""
    predicted = model.predict(X)
    classes, labels = read_targets(y, None, len(predicted), type(model).__name__)
    if isinstance(classes[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"Mix of label input types (string and number): y holds {classes[0]!r}, but the "
            f"classes are like {predicted[0]!r}"
        )
    hits = Column("y", predicted).encode(classes, np.intp) == labels
    weights = as_sample_weight(sample_weight, len(hits))
    if weights is None:
        return np.array([hits.sum(), len(hits)], np.float64)
    return np.array([weights[hits].sum(), weights.sum()])


def count_chunk_hits(model: BaseNB, chunk: Chunk) -> np.ndarray:
    return chunk.apply(partial(count_hits, model))

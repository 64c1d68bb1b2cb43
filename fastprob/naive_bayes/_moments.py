"""The statistics of Gaussian columns, and their estimates.

Moments are an array of shape (3, classes, columns): the weight of the observed cells, their mean,
and their weighted sum of squared deviations from it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _kernels
from .._engine.rows import Rows, dense_cells, take_rows
from ._scorers import GAUSSIAN_RULES
from ._statistics import gather, ratio

CENTRE_CANDIDATES = 1024
MOST_PASSES = 4


def gather_moments(n_classes: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The classes' weights and moments.

    It takes one pass about a row of each class, and more only if that row was far from its mean.
    """
    centres = _typical_rows(n_classes, rows)
    for _ in range(MOST_PASSES):
        statistics = gather(_kernels.diagonal.DiagonalTerm(centres), GAUSSIAN_RULES, rows)
        moments, is_precise = _kernels.moments.from_sums(statistics.sums[0], centres)
        if is_precise:
            break
    return statistics.counts.copy(), moments


def _typical_rows(n_classes: int, rows: Rows) -> np.ndarray:
    assert rows.labels is not None
    candidates = np.arange(0, rows.n_rows, 1 + rows.n_rows // CENTRE_CANDIDATES)
    if rows.weights is not None:
        candidates = candidates[rows.weights[candidates] > 0]
    picks = np.zeros(n_classes, np.intp)
    picks[rows.labels[candidates]] = candidates
    cells = dense_cells(take_rows(rows.blocks[0], picks))
    return np.ascontiguousarray(np.where(np.isfinite(cells), cells, 0))


def pool(moments: np.ndarray) -> np.ndarray:
    """The moments of all classes together, as one class."""
    return _kernels.moments.pool(np.ascontiguousarray(moments))


def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The moments of two sets of rows together."""
    return pool(np.stack([first, second], axis=1).reshape(3, 2, -1)).reshape(first.shape)


def variances_of(moments: np.ndarray) -> np.ndarray:
    return ratio(moments[2], moments[0])


def estimate(moments: np.ndarray, class_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances. A class whose cells in a column were all gaps takes the pooled."""
    if moments[0].all():
        return moments[1].copy(), moments[2] / moments[0]
    borrows = (moments[0] == 0) & (class_counts > 0)[:, None]
    moments = np.where(borrows, pool(moments), moments)
    return moments[1], variances_of(moments)


def check_variances(means: np.ndarray, variances: np.ndarray, names: Sequence[Any] | None) -> None:
    """Refuse a column whose squares leave the range of float64."""
    largest = variances.max(axis=0)
    if 1e-300 < largest.min() <= largest.max() < np.inf:
        return
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.ptp(means, axis=0)
    for is_broken, cause in [
        (~np.isfinite(largest), "large: its variance overflows"),
        ((largest < 1e-300) & (spread > 0) & (spread < 1e-140), "small: its variance underflows"),
    ]:
        for column in np.flatnonzero(is_broken)[:1]:
            name = int(column) if names is None else names[column]
            raise ValueError(f"column {name!r} of X is too {cause}. Rescale it")

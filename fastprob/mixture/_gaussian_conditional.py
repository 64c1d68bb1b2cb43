"""The mixture of some Gaussian columns, given the values of others."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import compress
from numbers import Integral

import numpy as np

from .. import _kernels
from .._checks import as_floats
from .._engine.rows import Rows
from .._families.gaussian import FACTORS
from .._families.gaussian_forms import Full, stacked
from ._gaussian import GaussianMixture
from ._gaussian_base import BaseGaussianMixture


def condition(mixture: BaseGaussianMixture, given: Mapping[Hashable, float]) -> GaussianMixture:
    model, point = mixture._fitted()
    form, means, factors = mixture._form(), point[1]["means"], point[1][FACTORS]
    names = vars(mixture).get("_column_names")
    row, is_kept = read_given(given, names or [], means.shape[1])
    rows = Rows((row[None],), name="given", column_names=None if names is None else (names,))
    weights = model.make_pass(_kernels.sweep.RESPONSIBILITIES, point, rows).lines()[0]

    if isinstance(form, Full):
        # In the order summed out, kept, seen, the precision's upper root R has the conditional's
        # in its middle block, with no loss of digits to forming a precision.
        seen = ~np.isnan(row)
        order = np.concatenate([np.flatnonzero(part) for part in (~seen & ~is_kept, is_kept, seen)])
        roots = upper_roots(stacked(factors)[:, order].swapaxes(1, 2))
        last = len(row) - np.count_nonzero(seen)
        kept = slice(last - np.count_nonzero(is_kept), last)
        root, deviations = roots[:, kept, kept], (row - means)[:, seen, None]
        means = (
            means[:, is_kept] - np.linalg.solve(root, roots[:, kept, last:] @ deviations)[..., 0]
        )
        # The factor is the upper root on the other side: reversing the columns swaps the sides.
        factors = upper_roots(root[..., ::-1]).swapaxes(1, 2)[:, ::-1, ::-1]
        factors = factors * np.sign(factors.diagonal(axis1=1, axis2=2))[:, None]
        factors = np.ascontiguousarray(factors).reshape(form.shape(*means.shape))
    else:
        means, factors = means[:, is_kept], factors[:, is_kept] if factors.ndim == 2 else factors

    result = GaussianMixture(
        len(weights), covariance_type=mixture.covariance_type, random_state=mixture.random_state
    )
    result.n_features_in_ = means.shape[1]
    if names is not None:
        result._column_names = list(compress(names, is_kept))
    if hasattr(mixture, "feature_names_in_"):
        result.feature_names_in_ = mixture.feature_names_in_[is_kept]
    result._store_gaussians(weights, {"means": means, FACTORS: factors})
    return result


def upper_roots(matrices: np.ndarray) -> np.ndarray:
    """For each A, an upper-triangular R with R'R = A'A."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def read_given(
    given: Mapping[Hashable, float], names: list[Hashable], n_columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """A row with NaN wherever no value is given, and which columns `given` does not name."""
    if not hasattr(given, "items"):
        raise TypeError(f"given must map columns to values, not be a {type(given).__name__}")
    row, is_kept = np.full(n_columns, np.nan), np.ones(n_columns, bool)
    for column, value in given.items():
        if column in names:
            place = names.index(column)
        elif isinstance(column, Integral) and -n_columns <= int(column) < n_columns:
            place = int(column)
        else:
            raise ValueError(
                f"given names {column!r}, but the columns are {names or range(n_columns)}"
            )
        if not is_kept[place]:
            raise ValueError(f"given names column {column!r} twice")
        row[place], is_kept[place] = as_floats(f"given[{column!r}]", value, ()), False
    if not is_kept.any():
        raise ValueError("given names every column, which leaves no distribution")
    return row, is_kept

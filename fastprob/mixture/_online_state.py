"""Carrying an online fit's state across a pickle, a new category, or a change from `fit`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._categories import decode
from .._engine.model import Model, Point
from .._engine.rows import Rows, is_sparse
from .._families.categorical import Categorical, Levels
from .._families.gaussian import FACTORS, Gaussian
from .._families.gaussian_forms import Full
from .._families.multinomial import Multinomial
from .._frames import Table, label_codes, plain_values
from .._schema import Schema
from ._report.design import Design


def pack_rows(rows: Rows) -> dict[str, Any]:
    """A copy of the rows, in arrays and tuples."""
    rows = rows.take(np.arange(rows.n_rows))
    blocks = [((b.data, b.indices, b.indptr), b.shape) if is_sparse(b) else b for b in rows.blocks]
    return {"blocks": blocks, "weights": rows.weights, "labels": rows.labels}


def unpack_rows(state: dict[str, Any]) -> Rows:
    blocks = tuple(csr_array(*b) if isinstance(b, tuple) else b for b in state["blocks"])
    return Rows(blocks, state["weights"], state["labels"])


def regroup(rows: Rows, old: Schema, new: Schema) -> Rows:
    """Dense rows that `old` read, as `new` would have read them."""
    columns = {}
    for (family, positions), block in zip(old.groups, rows.blocks, strict=True):
        for index, position in enumerate(positions):
            cells, is_coded = block[:, index], family == "categorical"
            columns[position] = decode(cells, old.categories[index]) if is_coded else cells
    table = Table(old.names, rows.n_rows, columns.__getitem__, named=old.named)
    return new.rows(table).annotated(rows.weights, rows.labels)


def widen(table: np.ndarray, old: Schema, new: Schema, is_distribution: bool = False) -> np.ndarray:
    """A (components, levels) table, with zeros for the categories that only `new` has."""
    result = np.zeros((len(table), new.n_levels.sum()))
    befores, afters = Levels(old.n_levels).split(table), Levels(new.n_levels).split(result)
    for before, after, ours, theirs in zip(
        befores, afters, old.categories, new.categories, strict=True
    ):
        codes = label_codes(theirs)
        after[:, [codes[label] for label in plain_values(ours)]] = before
        if is_distribution and len(theirs) and not len(ours):
            after[:] = 1 / len(theirs)
    return result


def expected_statistics(
    model: Model, point: Point, design: Design
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The counts and sums of one complete row, on average, under a model of point estimates."""
    weights, totals = point[0]["weights"], iter(design["totals"])
    shares, sums = weights[:, None], []
    for family, parameters in zip(model.families, point[1:], strict=True):
        if isinstance(family, Gaussian):
            sums.append(_normal_sums(family, parameters["means"], parameters[FACTORS], weights))
        elif isinstance(family, Multinomial):
            sums.append(shares * parameters["probs"] * (next(totals) @ design["shares"]))
        elif isinstance(family, Categorical):
            sums.append(shares * parameters["probs"])
        else:
            (means,) = parameters.values()
            sums.append(np.stack([shares * np.ones_like(means), shares * means], axis=1))
    return weights.copy(), sums


def _normal_sums(
    family: Gaussian, means: np.ndarray, factors: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    spreads, zeros = family.form.covariances(factors) - family.ridge, np.zeros(means.shape)
    if isinstance(family.form, Full):
        scatters = spreads * weights[:, None, None] if spreads.ndim == 3 else spreads
        return np.concatenate([zeros, scatters.reshape(-1, means.shape[1])])
    observed = zeros + weights[:, None]
    variances = np.maximum(spreads, 0).reshape(len(weights), -1)
    return np.stack([observed, zeros, observed * variances], axis=1)

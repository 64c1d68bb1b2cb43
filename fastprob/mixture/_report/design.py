"""What a fit remembers of its data for later reports, and new data drawn to look like it.

It keeps no cell's value: only how many rows there were, where they had gaps, their multinomials'
totals and whether they were labelled. That is all that the expected information depends on.
"""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ... import _kernels
from ..._engine.model import Family, Model, Point
from ..._engine.rows import Block, Data, Rows, block_columns, is_sparse, take_rows
from ..._families.bernoulli import Bernoulli
from ..._families.categorical import Categorical
from ..._families.multinomial import Multinomial

# "n_rows", the total weight; then for each kind of row its "shares" of that, its "gaps" (packed
# bits for the blocks' columns end to end, or no bits if there are none), its "totals" of each
# multinomial, and whether it is "labelled". "unobserved" lists the (block, column) of each
# numeric column that has nothing but gaps.
Design: TypeAlias = dict[str, Any]

SAMPLE_ROWS, SAMPLE_CELLS = 1000, 200_000


def some_rows(data: Data, size: int) -> Rows:
    """A sample that depends on no seed of the user's."""
    if isinstance(data, Rows) and data.n_rows <= size:
        return data
    return data.sample(size, np.random.default_rng(0))


def describe(model: Model, data: Data, n_columns: int) -> Design:
    """The kinds of row in a sample of the data."""
    rows = some_rows(data, min(SAMPLE_ROWS, max(100, SAMPLE_CELLS // n_columns)))
    pairs = list(zip(model.families, rows.blocks, strict=True))
    masks = [find_gaps(family, block) for family, block in pairs]
    gaps, unobserved = np.empty((rows.n_rows, 0), np.uint8), []
    if any(mask.any() for mask in masks):
        gaps = np.packbits(np.hstack(masks), axis=1)
        unobserved = [
            (index, column)
            for index, (family, block) in enumerate(pairs)
            if not isinstance(family, Categorical) and not is_sparse(block)
            for column in np.flatnonzero(masks[index].all(axis=0)).tolist()
        ]
    if unobserved:
        counts = data.reduce(partial(_count_observed, unobserved))
        unobserved = list(itertools.compress(unobserved, counts == 0))
    totals = [_row_totals(block) for family, block in pairs if isinstance(family, Multinomial)]
    labelled = np.zeros(len(gaps), bool) if rows.labels is None else rows.labels >= 0
    firsts, shares = np.zeros(1, np.intp), np.ones(1)
    if totals or gaps.size or rows.labels is not None:
        firsts, shares = distinct_rows(np.column_stack([gaps, *totals, labelled]), rows.weights)
        shares = shares / shares.sum()
    return {
        "n_rows": float(data.n_rows if rows.weights is None else rows.weights.sum()),
        "shares": shares,
        "gaps": gaps[firsts],
        "totals": [column[firsts] for column in totals],
        "labelled": labelled[firsts],
        "unobserved": unobserved,
    }


def _count_observed(places: list[tuple[int, int]], rows: Rows) -> np.ndarray:
    columns = {block: block_columns(rows.blocks[block]) for block, _ in places}
    return np.array([np.count_nonzero(~np.isnan(columns[b][j])) for b, j in places])


def find_gaps(family: Family, block: Block) -> np.ndarray:
    """Which of a block's cells are missing."""
    if not is_sparse(block):
        cells = take_rows(block, slice(None))
        return cells < 0 if isinstance(family, Categorical) else cells != cells
    gaps = np.zeros(block.shape, bool)
    entries = np.flatnonzero(block.data != block.data)
    gaps[block.indptr.searchsorted(entries, "right") - 1, block.indices[entries]] = True
    return gaps


def _row_totals(block: Block) -> np.ndarray:
    return np.ravel(take_rows(block, slice(None)).sum(axis=1, dtype=np.float64))


def distinct_rows(cells: Block, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The first place and total weight of each distinct row; none, if hardly any row repeats."""
    source = _kernels.sweep.Dense(cells)
    distinct = _kernels.sweep.DistinctRows(source, weights, source.n_rows)
    count = distinct.count if distinct.add(0, source.n_rows) else 0
    occurs = distinct.totals[:count] > 0
    return distinct.first_rows[:count][occurs], distinct.totals[:count][occurs]


def simulate(
    model: Model, point: Point, design: Design, components: np.ndarray, rng: np.random.Generator
) -> Rows:
    """A row from each of `components`, of a kind drawn from the design."""
    kinds = rng.choice(len(design["shares"]), len(components), p=design["shares"])
    totals, blocks = iter(design["totals"]), []
    for family, parameters in zip(model.families, point[1:], strict=True):
        if isinstance(family, Multinomial):
            family = Multinomial(n_trials=np.ceil(next(totals)[kinds]).astype(np.int64))
        blocks.append(family.draw(parameters, components, rng))
    return _as_observed(model, blocks, design, kinds, components)


def enumerate_rows(model: Model, point: Point, design: Design, most: int) -> Rows | None:
    """Every possible row of every kind, weighted by its probability, if there are few enough."""
    sizes = answer_sizes(model, point)
    if sizes is None or design["labelled"].any():
        return None
    every_size = [size for block in sizes for size in block]
    n_patterns = math.prod([size for size in every_size if size > 1][:64])  # 2^64 are too many.
    n_kinds = len(design["shares"])
    if n_patterns * n_kinds > most:
        return None
    patterns = np.array(list(itertools.product(*(range(size) or [-1] for size in every_size))))
    ends = np.cumsum([len(block) for block in sizes])[:-1]
    complete = Rows(tuple(np.split(patterns, ends, axis=1)))
    chances = np.exp(model.make_pass(_kernels.sweep.LOG_NORMALISER, point, complete).lines())
    kinds = np.arange(n_kinds).repeat(n_patterns)
    blocks = [np.tile(block, (n_kinds, 1)) for block in complete.blocks]
    rows = _as_observed(model, blocks, design, kinds, kinds)
    return rows.annotated(np.outer(design["shares"], chances).ravel(), None)


def answer_sizes(model: Model, point: Point) -> list[list[int]] | None:
    """How many answers each block's columns allow, if every column is categorical or Bernoulli."""
    if not all(isinstance(family, Categorical | Bernoulli) for family in model.families):
        return None
    return [
        family.levels.sizes.tolist()
        if isinstance(family, Categorical)
        else [2] * parameters["probs"].shape[1]
        for family, parameters in zip(model.families, point[1:], strict=True)
    ]


def _as_observed(
    model: Model, blocks: list[np.ndarray], design: Design, kinds: np.ndarray, truth: np.ndarray
) -> Rows:
    """Complete rows, with the gaps and labels of their kinds."""
    gaps, start = np.unpackbits(design["gaps"], axis=1).view(bool), 0
    for index, (family, block) in enumerate(zip(model.families, blocks, strict=True)):
        hidden = gaps[:, start : start + block.shape[1]]
        start += block.shape[1]
        if hidden.any():
            mark = -1 if isinstance(family, Categorical) else np.nan
            blocks[index] = np.where(hidden[kinds], mark, block)
    labelled = design["labelled"]
    return Rows(
        tuple(blocks), None, np.where(labelled[kinds], truth, -1) if labelled.any() else None
    )


def table_fit(
    model: Model, point: Point, rows: Rows, unobserved: list[tuple[int, int]]
) -> dict[str, float] | None:
    """G-squared and Pearson's statistic of the complete rows, against the saturated table.

    None if a column is not categorical or Bernoulli, or hardly any row repeats.
    """
    sizes = answer_sizes(model, point)
    if sizes is None or any(map(is_sparse, rows.blocks)):
        return None
    for block, column in unobserved:
        sizes[block][column] = 0
    counted = rows.row_weights().copy()
    for family, block, levels in zip(model.families, rows.blocks, sizes, strict=True):
        if (gaps := find_gaps(family, block)).any():
            counted[gaps[:, np.array(levels) > 0].any(axis=1)] = 0
    firsts, observed = distinct_rows([c for b in rows.blocks for c in block_columns(b)], counted)
    if not len(firsts):
        return None
    patterns, total = rows.take(firsts).annotated(None, None), float(observed.sum())
    log_chances = model.make_pass(_kernels.sweep.LOG_NORMALISER, point, patterns).lines()
    log_ratios = np.log(observed / total) - log_chances
    with np.errstate(over="ignore"):
        # sum((o - e)^2 / e) over all cells, met or not, is sum(o^2 / e) - n.
        pearson = float(observed @ np.exp(log_ratios)) - total
        n_cells = float(np.prod(np.maximum(np.concatenate(sizes), 1), dtype=np.float64))
    return {
        "g_squared": max(2 * float(observed @ log_ratios), 0.0),
        "pearson": max(pearson, 0.0),
        "n_complete": total,
        "n_cells": n_cells,
    }

"""Compiled sums, over the last axis, of a term in each cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _kernels
from .._threads import map_blocks, split_range
from ._checks import Floats

# The terms, and their operands. A value outside its range gives NaN.
NONNEGATIVE = 0  # x
LOG = 1  # x
STANDARD_SQUARE = 2  # x, mean, sd
LOGIT_BERNOULLI = 3  # x, logit
BERNOULLI = 4  # x, probability
RELATIVE_ENTROPY = 5  # q, p
NORMAL_DIVERGENCE = 6  # q's mean and sd, and p's
PRIOR_RATIO = 7  # mean, sd, noise: log Normal(z | 0, 1) - log q(z), at z = mean + sd * noise

BLOCK_CELLS = 1 << 16


def row_sums(term: int, *operands: Any) -> Floats:
    """The operands are real arrays. They are broadcast, and converted a block at a time."""
    whole = np.broadcast(*operands)
    if whole.size < 2 * BLOCK_CELLS or whole.ndim < 2:
        return _kernels.elbo.row_sums(term, operands)
    n_rows = whole.shape[-2]

    def block_sums(bounds: tuple[int, int]) -> Floats:
        rows = ..., slice(*bounds), slice(None)
        parts = [x[rows] if np.shape(x)[-2:-1] == (n_rows,) else x for x in operands]
        return _kernels.elbo.row_sums(term, tuple(parts))

    blocks = split_range(n_rows, whole.size // (2 * BLOCK_CELLS) * 2)
    return np.concatenate(map_blocks(block_sums, blocks), axis=-1)

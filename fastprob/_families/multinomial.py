"""Counts of outcomes in a known number of trials: p(x) = n! prod(probs^x / x!)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._engine.faults import COUNT_RULES
from .._engine.model import Family, Parameters
from .._engine.rows import Block, block_shape, dense_cells
from . import simplex

if TYPE_CHECKING:
    from .._kernels.sweep import Term


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """`concentration` is a Dirichlet prior's, for all columns or each. `n_trials` serves `draw`."""

    concentration: np.ndarray | float | None = None
    n_trials: np.ndarray | int = 1

    rules = COUNT_RULES

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        linear = _kernels.linear
        constant = linear.MULTINOMIAL_CONSTANT if constants else linear.NO_CONSTANT
        return linear.LinearTerm(parameters["probs"], True, check, constant)

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        if self.concentration is not None:
            sums = sums + (self.concentration - 1)
        return {"probs": simplex.normalise(sums, current["probs"])}

    def penalty(self, parameters: Parameters) -> float:
        if self.concentration is None:
            return 0.0
        return simplex.weighted_log_sum(self.concentration - 1, parameters["probs"])

    def pack(self, parameters: Parameters) -> np.ndarray:
        return simplex.pack_roots(parameters["probs"])

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        return {"probs": simplex.unpack_probabilities(vector, like["probs"])}

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return {"probs": parameters["probs"].size - len(parameters["probs"])}

    def blank(self, n_components: int, block: Block) -> Parameters:
        n_columns = block_shape(block)[1]
        return {"probs": np.full((n_components, n_columns), 1 / n_columns)}

    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        # A row says little about outcomes that outnumber its trials, so the pooled fit fills in.
        counts = dense_cells(block)
        totals = counts.sum(axis=1, keepdims=True)
        borrowed = np.where(totals > 0, np.minimum(totals, counts.shape[1]), 1)
        return {"probs": (counts + borrowed * _never_zero(pooled["probs"])) / (totals + borrowed)}

    def scatter(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        probs = parameters["probs"]
        return {"probs": simplex.normalise(simplex.scatter(probs, rng), probs)}

    def soften(self, parameters: Parameters, pooled: Parameters) -> Parameters:
        return {"probs": 0.999 * parameters["probs"] + 0.001 * _never_zero(pooled["probs"])}

    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.multinomial(self.n_trials, parameters["probs"][components])


def _never_zero(probs: np.ndarray) -> np.ndarray:
    return 0.999 * probs + 0.001 / probs.shape[1]

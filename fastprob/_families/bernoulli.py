"""Independent answers of 0 or 1: p(x) = prod(probs^x (1 - probs)^(1 - x)). NaN is a gap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._engine.faults import NO_INFINITY, CellRule, Infeasible
from .._engine.model import Family, Parameters
from .._engine.rows import Block, block_shape, dense_cells
from . import simplex

if TYPE_CHECKING:
    from .._kernels.sweep import Term

NOT_BINARY = "A Bernoulli column takes 0 and 1; for other codes use CategoricalMixture, or the "
NOT_BINARY += "family 'categorical'"
# The weight of the zeros is a difference, so it cannot be told from nothing once it is this small.
ALMOST_ONE = 1 - 2.0**-53


@dataclass(frozen=True, eq=False)
class Bernoulli(Family):
    """`prior` is a and b of a Beta prior on every probability."""

    prior: np.ndarray | None = None

    rules = (
        NO_INFINITY,
        CellRule(lambda cells: cells < 0, f"Negative values in data. {NOT_BINARY}"),
        CellRule(lambda cells: (cells > 0) & (cells != 1), NOT_BINARY),
    )

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        probs = parameters["probs"]
        with np.errstate(divide="ignore"):
            return _kernels.linear.bernoulli_term(np.log(probs), np.log1p(-probs))

    def ones_and_zeros(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return sums[:, 1], np.maximum(sums[:, 0] - sums[:, 1], 0)

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        ones, zeros = self.ones_and_zeros(sums)
        if self.prior is not None:
            ones, zeros = ones + (self.prior[0] - 1), zeros + (self.prior[1] - 1)
        probs = simplex.divide_or_keep(ones, ones + zeros, current["probs"])
        return {"probs": np.minimum(probs, ALMOST_ONE)}

    def penalty(self, parameters: Parameters) -> float:
        if self.prior is None:
            return 0.0
        return simplex.weighted_log_sum(self.prior - 1, _both(parameters["probs"]))

    def pack(self, parameters: Parameters) -> np.ndarray:
        # The angle whose sine and cosine are the two square roots.
        return np.arcsin(simplex.pack_roots(parameters["probs"]))

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        if not np.isfinite(vector).all():
            raise Infeasible("the parameters are not finite")
        return {
            "probs": np.minimum(simplex.unpack_roots(np.sin(vector), like["probs"]), ALMOST_ONE)
        }

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return {"probs": parameters["probs"].size}

    def blank(self, n_components: int, block: Block) -> Parameters:
        return {"probs": np.full((n_components, block_shape(block)[1]), 0.5)}

    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        cells, usual = dense_cells(block), _never_certain(pooled["probs"])
        # Clipped, since a bad cell is for the first pass to report.
        return {"probs": (np.where(np.isnan(cells), usual, cells.clip(0, 1)) + usual) / 2}

    def scatter(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        both = simplex.scatter(_both(parameters["probs"]), rng)
        return {"probs": both[..., 0] / both.sum(axis=-1)}

    def soften(self, parameters: Parameters, pooled: Parameters) -> Parameters:
        return {"probs": 0.999 * parameters["probs"] + 0.001 * _never_certain(pooled["probs"])}

    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        probs = parameters["probs"].take(components, axis=0)
        return (rng.random(probs.shape) < probs).astype(np.int64)

    def fill(
        self, parameters: Parameters, block: Block, responsibilities: np.ndarray
    ) -> np.ndarray:
        cells = dense_cells(block)
        return np.where(np.isnan(cells), responsibilities @ parameters["probs"] > 0.5, cells)


def _both(probs: np.ndarray) -> np.ndarray:
    return np.stack([probs, 1 - probs], axis=-1)


def _never_certain(probs: np.ndarray) -> np.ndarray:
    margin = 0.001 / probs.shape[1]
    return probs.clip(margin, 1 - margin)

"""Independent counts: p(x) = prod(rates^x exp(-rates) / x!). NaN is a gap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._engine.faults import COUNT_RULES, NO_NAN
from .._engine.model import Family, Parameters
from .._engine.rows import Block, block_shape, dense_cells
from . import simplex

if TYPE_CHECKING:
    from .._kernels.sweep import Term

LEAST_STARTING_RATE = 1e-9


@dataclass(frozen=True, eq=False)
class Poisson(Family):
    """`prior` is the shape and rate of a Gamma prior on every rate.

    The statistics are each column's observed weight and its sum. Data that is known to be
    `complete` needs the sums alone, which is faster.
    """

    prior: tuple[float, float] | None = None
    complete: bool = False

    rules = tuple(rule for rule in COUNT_RULES if rule is not NO_NAN)

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        linear = _kernels.linear
        if not self.complete:
            return linear.poisson_term(None, parameters["rates"], constants)
        constant = linear.POISSON_CONSTANT if constants else linear.NO_CONSTANT
        return linear.LinearTerm(parameters["rates"], True, check, constant)

    def offsets(self, parameters: Parameters) -> np.ndarray | float:
        return -np.add.reduce(parameters["rates"], 1) if self.complete else 0.0

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        exposure, sums = (counts[:, None], sums) if self.complete else (sums[:, 0], sums[:, 1])
        if self.prior is not None:
            sums, exposure = sums + (self.prior[0] - 1), exposure + self.prior[1]
        return {"rates": simplex.divide_or_keep(sums, exposure, current["rates"])}

    def penalty(self, parameters: Parameters) -> float:
        if self.prior is None:
            return 0.0
        (shape, rate), rates = self.prior, parameters["rates"]
        return simplex.weighted_log_sum(shape - 1, rates) - float(rate * rates.sum())

    def pack(self, parameters: Parameters) -> np.ndarray:
        return simplex.pack_roots(parameters["rates"])

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        return {"rates": simplex.unpack_roots(vector, like["rates"])}

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return {"rates": parameters["rates"].size}

    def blank(self, n_components: int, block: Block) -> Parameters:
        return {"rates": np.ones((n_components, block_shape(block)[1]))}

    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        # One count says little about a rate below 1, so the pooled rate weighs more there.
        rates = pooled["rates"] + LEAST_STARTING_RATE
        borrowed = 1 / (1 + rates)
        cells = dense_cells(block)
        return {
            "rates": (np.where(np.isnan(cells), rates, cells) + borrowed * rates) / (1 + borrowed)
        }

    def scatter(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        # By about a count's own standard deviation, which is 1/2 in square roots.
        rates = parameters["rates"]
        return {"rates": rates * np.exp(rng.standard_normal(rates.shape) / np.sqrt(2 + rates))}

    def soften(self, parameters: Parameters, pooled: Parameters) -> Parameters:
        floor = 0.001 * np.minimum(pooled["rates"], 1) + LEAST_STARTING_RATE
        return {"rates": np.maximum(parameters["rates"], floor)}

    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.poisson(parameters["rates"][components])

    def fill(
        self, parameters: Parameters, block: Block, responsibilities: np.ndarray
    ) -> np.ndarray:
        cells = dense_cells(block)
        return np.where(np.isnan(cells), responsibilities @ parameters["rates"], cells)

"""Normal columns of which some hold whole numbers, such as ages, counts or scores.

A component can shrink onto one repeated value, where its density grows without bound and swamps
every other column. Rounding alone has variance 1/12, so no such column's variance goes below that.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._engine.rows import Block, dense_cells
from .gaussian import Gaussian
from .gaussian_variational import VariationalGaussian


def rounding_variances(block: Block) -> np.ndarray:
    """1/12 for each column whose cells, in this sample, are all whole; otherwise 0."""
    cells = dense_cells(block)
    return (~(np.floor(cells) < cells).any(axis=0)) / 12


@dataclass(frozen=True, eq=False)
class RoundedGaussian(Gaussian):
    """Diagonal only. The M-step is the constrained maximum, so EM still ascends."""

    least: np.ndarray = field(kw_only=True)

    def factorise(self, covariances: np.ndarray) -> np.ndarray:
        return super().factorise(np.maximum(covariances, self.least))

    @property
    def _least_variances(self) -> np.ndarray:
        return np.maximum(super()._least_variances, self.least)


@dataclass(frozen=True, eq=False)
class RoundedVariationalGaussian(RoundedGaussian, VariationalGaussian):
    """The bound applies to one over the expected precision."""

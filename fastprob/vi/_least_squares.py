"""Where a regression's fit begins: least squares on the link's scale, with the prior."""

from __future__ import annotations

import numpy as np

from .._frames import listing
from ._checks import Floats
from ._families import Family, working_response
from ._priors import Prior
from ._rows import Block, Rows, Triangle
from ._whitening import Whitening


class LeastSquares:
    """The working regression, reduced to a triangle. Its coefficients are the model's."""

    def __init__(
        self, rows: Rows, family: Family, rate: float, intercept: bool, prior: Prior
    ) -> None:
        triangle, self.weight = rows.sum_with_blas(_block_triangle, family, rate, intercept)
        self.R, self.prior = triangle.R, prior

    def check_identified(self, names: list[str]) -> None:
        """Under flat priors, columns that depend on one another leave no proper posterior."""
        flat = np.flatnonzero(self.prior.inverse_sds == 0)
        if not len(flat):
            return
        columns = self.R[:, flat]
        lengths = np.linalg.norm(columns, axis=0)
        _, singular_values, directions = np.linalg.svd(columns / np.where(lengths, lengths, 1.0))
        if len(singular_values) < len(flat) or singular_values[-1] < 1e-13:
            tied = [names[j] for j in flat[np.abs(directions[-1]) > 1e-6]]
            raise ValueError(
                f"the posterior is improper: the columns for {listing(tied)} are collinear, or "
                "zero, and their priors are flat. Drop a column, or give prior_sd a finite value"
            )

    def solve(self, noise_sd: float) -> Whitening:
        """The working regression's posterior, for a known noise."""
        from scipy.linalg import solve_triangular

        prior = np.column_stack(
            [self.prior.root_precision(), self.prior.means * self.prior.inverse_sds]
        )
        size = len(prior)
        stacked = np.vstack([self.R / noise_sd, prior])
        # Householder's method keeps the digits of light rows only if the heavy ones come first.
        weights = np.abs(stacked[:, :size] / np.abs(stacked[:, :size]).max(axis=0))
        R = Triangle.of(stacked[np.argsort(-weights.max(axis=1, initial=0))]).R[:size]
        R = R * np.sign(R.diagonal())[:, None]
        root = solve_triangular(R[:, :size], np.eye(size))
        mean = solve_triangular(R[:, :size], R[:, size])
        return Whitening(mean, root, -float(np.log(R.diagonal()).sum()))

    def residual_sd(self, coefficients: Floats) -> float:
        residuals = self.R @ np.r_[coefficients, -1.0]
        return float(np.linalg.norm(residuals) / np.sqrt(self.weight or 1.0))


def _block_triangle(
    block: Block, family: Family, rate: float, intercept: bool
) -> tuple[Triangle, float]:
    response, weights = working_response(block, family, rate)
    X = block.matrix()
    matrix = np.ones((len(X), intercept + X.shape[1] + 1), order="F")
    matrix[:, int(intercept) : -1] = X
    matrix[:, -1] = response
    matrix *= np.sqrt(weights)[:, None]
    return Triangle.of(matrix), float(weights.sum())

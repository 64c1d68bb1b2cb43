"""The four forms of covariance, and the algebra that differs between them.

Covariances and their *factors* have scikit-learn's shapes. A factor is its `precisions_cholesky_`:
the upper-triangular U with U U' = precision, or one over each standard deviation.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from .. import _kernels

if TYPE_CHECKING:
    from .._kernels.sweep import Term

HALF_LOG_2PI = 0.9189385332046727
# Moving a scatter to a distant mean cancels its digits. This share of the move stays in it.
GUARD = 1e-14
TINY = 1e-300
TOO_LARGE = "Values beyond 1e150 are too large to square"

# Turns standard normal rows, in place, into draws from the components listed beside them.
Colouring: TypeAlias = Callable[[np.ndarray, np.ndarray], None]


class Moments(NamedTuple):
    shifts: np.ndarray  # from the current means to the rows' own
    scatter: np.ndarray  # about the shifted means, shaped as the covariances
    counts: Any  # that divide the scatter


class Form(ABC):
    """`sums` are the statistics of this form's term, about the means that it was given."""

    @abstractmethod
    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]: ...

    @abstractmethod
    def n_free(self, factors: np.ndarray) -> int: ...

    @abstractmethod
    def term(self, means: np.ndarray, factors: np.ndarray) -> Term:
        """Scores rows by their normal log densities, with missing cells summed out."""

    @abstractmethod
    def nearest_terms(self, means: np.ndarray, factors: np.ndarray) -> list[Term]:
        """Terms that score by distance alone. The last gathers this form's sums."""

    @abstractmethod
    def moments(self, sums: np.ndarray, counts: np.ndarray, shifted: bool = True) -> Moments: ...

    @abstractmethod
    def scatter(self, sums: np.ndarray, n_components: int) -> np.ndarray:
        """About the means that the sums were gathered at."""

    def completed(self, sums: np.ndarray, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The sums with the expected part of every missing cell."""
        return sums

    @abstractmethod
    def recentre(self, sums: np.ndarray, counts: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The sums that would have been gathered about the means less `moves`."""

    @abstractmethod
    def diagonal(self, variances: np.ndarray) -> np.ndarray:
        """One covariance with these variances."""

    @abstractmethod
    def outer(self, vectors: np.ndarray) -> np.ndarray:
        """The outer product of each component's vector, pooled as a scatter is."""

    def n_pooled(self, n_components: int, n_columns: int) -> int:
        """How many components, or columns, each entry of a scatter sums."""
        return 1

    @abstractmethod
    def factorise(
        self, covariances: np.ndarray, units: np.ndarray | None = None
    ) -> np.ndarray | None:
        """The factors, or None unless every covariance is positive definite.

        Given the columns' `units`, collinear columns are set just far enough apart.
        """

    @abstractmethod
    def covariances(self, factors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def precisions(self, factors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def pivots(self, factors: np.ndarray, n_columns: int) -> np.ndarray:
        """The factors' diagonals, a line for each component or one for all."""

    @abstractmethod
    def pack(self, factors: np.ndarray, units: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def unpack(self, vector: np.ndarray, units: np.ndarray, floors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def colouring(self, means: np.ndarray, factors: np.ndarray) -> Colouring: ...

    @abstractmethod
    def fill(
        self, cells: np.ndarray, means: np.ndarray, factors: np.ndarray, shares: np.ndarray
    ) -> None:
        """Replace each NaN by its expectation, given each row's responsibilities."""


def stacked(matrices: np.ndarray) -> np.ndarray:
    return matrices if matrices.ndim == 3 else matrices[None]


class Full(Form):
    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return n_components, n_columns, n_columns

    def _unstacked(self, stack: np.ndarray) -> np.ndarray:
        return stack

    def n_free(self, factors: np.ndarray) -> int:
        return (factors.size + factors.size // factors.shape[-1]) // 2

    def term(self, means: np.ndarray, factors: np.ndarray) -> Term:
        return _kernels.quadratic.QuadraticTerm(means, stacked(factors))

    def nearest_terms(self, means: np.ndarray, factors: np.ndarray) -> list[Term]:
        distances = _kernels.diagonal.DiagonalTerm(means, second_moments=False)
        return [distances, _kernels.quadratic.QuadraticTerm(means, stacked(factors), silent=True)]

    def moments(self, sums: np.ndarray, counts: np.ndarray, shifted: bool = True) -> Moments:
        movers = counts if shifted else np.zeros_like(counts)
        shifts, scatters = _kernels.quadratic.centre_scatters(sums, movers, GUARD)
        return Moments(shifts, self._unstacked(scatters), self._divisors(counts))

    def _divisors(self, counts: np.ndarray) -> Any:
        return counts[:, None, None]

    def scatter(self, sums: np.ndarray, n_components: int) -> np.ndarray:
        return self._unstacked(sums[n_components:].reshape(-1, sums.shape[1], sums.shape[1]))

    def recentre(self, sums: np.ndarray, counts: np.ndarray, moves: np.ndarray) -> np.ndarray:
        firsts, scatters = np.split(sums, [len(counts)])
        steps = counts[:, None] * moves
        half = self._products(firsts + steps / 2, moves)
        gained = (half + half.swapaxes(-1, -2)).reshape(scatters.shape)
        return np.concatenate([firsts + steps, scatters + gained])

    def _products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left[:, :, None] * right[:, None, :]

    def diagonal(self, variances: np.ndarray) -> np.ndarray:
        return np.diag(variances)

    def outer(self, vectors: np.ndarray) -> np.ndarray:
        return self._products(vectors, vectors)

    def factorise(
        self, covariances: np.ndarray, units: np.ndarray | None = None
    ) -> np.ndarray | None:
        factors = _kernels.quadratic.factorise(stacked(covariances), units)
        return None if factors is None else factors.reshape(covariances.shape)

    def covariances(self, factors: np.ndarray) -> np.ndarray:
        return _kernels.quadratic.multiply_out(stacked(factors), True).reshape(factors.shape)

    def precisions(self, factors: np.ndarray) -> np.ndarray:
        return _kernels.quadratic.multiply_out(stacked(factors), False).reshape(factors.shape)

    def pivots(self, factors: np.ndarray, n_columns: int) -> np.ndarray:
        return stacked(factors).diagonal(axis1=1, axis2=2)

    def pack(self, factors: np.ndarray, units: np.ndarray) -> np.ndarray:
        return _kernels.quadratic.pack_factors(stacked(factors), units)

    def unpack(self, vector: np.ndarray, units: np.ndarray, floors: np.ndarray) -> np.ndarray:
        return self._unstacked(_kernels.quadratic.unpack_factors(vector, units, floors))

    def colouring(self, means: np.ndarray, factors: np.ndarray) -> Colouring:
        roots = _kernels.quadratic.invert(stacked(factors))
        return _kernels.quadratic.QuadraticTerm(means, roots, silent=True).multiply

    def fill(
        self, cells: np.ndarray, means: np.ndarray, factors: np.ndarray, shares: np.ndarray
    ) -> None:
        _kernels.quadratic.QuadraticTerm(means, stacked(factors)).fill(cells, shares)


class Tied(Full):
    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return n_columns, n_columns

    def _unstacked(self, stack: np.ndarray) -> np.ndarray:
        return stack[0]

    def _divisors(self, counts: np.ndarray) -> Any:
        return counts.sum()

    def _products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        # Not a matrix product: BLAS's threads would go on spinning beside the next pass.
        return np.einsum("ki,kj->ij", left, right)

    def n_pooled(self, n_components: int, n_columns: int) -> int:
        return n_components


class Diagonal(Form):
    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return n_components, n_columns

    def _pooled(self, values: np.ndarray) -> np.ndarray:
        return values

    def n_free(self, factors: np.ndarray) -> int:
        return factors.size

    def term(self, means: np.ndarray, factors: np.ndarray) -> Term:
        return _kernels.diagonal.DiagonalTerm(means, factors, np.log(factors) - HALF_LOG_2PI)

    def nearest_terms(self, means: np.ndarray, factors: np.ndarray) -> list[Term]:
        return [_kernels.diagonal.DiagonalTerm(means)]

    def moments(self, sums: np.ndarray, counts: np.ndarray, shifted: bool = True) -> Moments:
        observed, firsts, seconds = sums[:, 0], sums[:, 1], sums[:, 2]
        if not _kernels.quadratic.are_above(np.ascontiguousarray(sums), -np.inf):
            raise ValueError(TOO_LARGE)
        shifts = firsts / np.maximum(observed, TINY) if shifted else np.zeros_like(firsts)
        scatter = seconds - (1 - GUARD) * firsts * shifts
        return Moments(shifts, self._pooled(scatter), self._pooled(observed))

    def scatter(self, sums: np.ndarray, n_components: int) -> np.ndarray:
        return self._pooled(sums[:, 2])

    def completed(self, sums: np.ndarray, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
        observed, whole = sums[:, 0], counts[:, None]
        has_gaps = observed < (1 - 1e-11) * whole  # The two totals differ by rounding too.
        if not np.count_nonzero(has_gaps):
            return sums
        result = sums.copy()
        result[:, 0] = whole
        result[:, 2] += has_gaps * (whole - observed) / factors.reshape(len(counts), -1) ** 2
        return result

    def recentre(self, sums: np.ndarray, counts: np.ndarray, moves: np.ndarray) -> np.ndarray:
        observed, firsts, seconds = sums[:, 0], sums[:, 1], sums[:, 2]
        moved = firsts + observed * moves
        return np.stack([observed, moved, seconds + (firsts + moved) * moves], axis=1)

    def diagonal(self, variances: np.ndarray) -> np.ndarray:
        return variances

    def outer(self, vectors: np.ndarray) -> np.ndarray:
        return self._pooled(vectors * vectors)

    def factorise(
        self, covariances: np.ndarray, units: np.ndarray | None = None
    ) -> np.ndarray | None:
        if _kernels.quadratic.are_above(np.ascontiguousarray(covariances), 0):
            return 1 / np.sqrt(covariances)
        return None

    def covariances(self, factors: np.ndarray) -> np.ndarray:
        return 1 / (factors * factors)

    def precisions(self, factors: np.ndarray) -> np.ndarray:
        return factors * factors

    def pivots(self, factors: np.ndarray, n_columns: int) -> np.ndarray:
        return factors

    def pack(self, factors: np.ndarray, units: np.ndarray) -> np.ndarray:
        return np.log(factors).ravel()

    def unpack(self, vector: np.ndarray, units: np.ndarray, floors: np.ndarray) -> np.ndarray:
        least = self.diagonal(floors)
        logs = np.maximum(vector.reshape(-1, *least.shape), -300)
        return np.exp(np.minimum(logs, -0.5 * np.log(least + TINY)))

    def colouring(self, means: np.ndarray, factors: np.ndarray) -> Colouring:
        deviations = 1 / self.pivots(factors, means.shape[1])

        def colour(noise: np.ndarray, components: np.ndarray) -> None:
            noise *= deviations.take(components, axis=0)
            noise += means.take(components, axis=0)

        return colour

    def fill(
        self, cells: np.ndarray, means: np.ndarray, factors: np.ndarray, shares: np.ndarray
    ) -> None:
        np.copyto(cells, shares @ means, where=np.isnan(cells))


class Spherical(Diagonal):
    def shape(self, n_components: int, n_columns: int) -> tuple[int, ...]:
        return (n_components,)

    def _pooled(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=-1)

    def diagonal(self, variances: np.ndarray) -> np.ndarray:
        return variances.sum() / len(variances)

    def n_pooled(self, n_components: int, n_columns: int) -> int:
        return n_columns

    def pivots(self, factors: np.ndarray, n_columns: int) -> np.ndarray:
        return factors[:, None].repeat(n_columns, axis=1)


FORMS: dict[str, Form] = {
    "full": Full(),
    "tied": Tied(),
    "diag": Diagonal(),
    "spherical": Spherical(),
}

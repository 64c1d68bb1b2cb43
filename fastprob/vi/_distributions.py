"""Normal guides, and the Kullback-Leibler divergence in closed form."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._checks import SUM_TOLERANCE, as_probabilities
from .._pickling import Versioned
from .._threads import map_blocks, split_range
from . import _cells as cells
from ._cells import row_sums
from ._checks import Floats, Seed, finite, positive, real_array, require, whole_number

LOG_2PI = math.log(2 * math.pi)
BLOCK_WORK = 1 << 21  # Multiplications.


class Guide(Versioned):
    """A normal, as ``mean + scale @ noise``. `scale` is sds, or a lower Cholesky factor."""

    mean: Floats
    scale: Floats

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.mean.shape[-1]

    @property
    def sd(self) -> Floats:
        """Each coordinate's standard deviation."""
        return np.linalg.norm(self.scale, axis=1) if self._dense else self.scale

    @property
    def cov(self) -> Floats:
        """The covariance matrix."""
        if self._dense:
            return self.scale @ self.scale.T
        return self.scale[..., None] ** 2 * np.eye(self.dim)

    def entropy(self) -> Any:
        """-E[log q], in nats."""
        return self._log_determinant() + 0.5 * self.dim * (1 + LOG_2PI)

    def log_prob(self, z: ArrayLike) -> Floats:
        """The log-density at points whose coordinates lie on the last axis."""
        points = np.atleast_1d(real_array(z, "z"))
        if points.shape[-1] != self.dim:
            raise ValueError(f"z must have {self.dim} on its last axis, not shape {points.shape}")
        log_densities = self._squared_distances(points)
        if not math.isfinite(log_densities.sum()):
            finite(points, "z")
        log_densities *= -0.5
        log_densities -= 0.5 * self.dim * LOG_2PI + self._log_determinant()
        return log_densities[()]

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Return `n` independent draws, one a row."""
        shape = (whole_number(n, "n", 0), *self.mean.shape)
        noise = np.random.default_rng(seed).standard_normal(shape)
        draws = noise @ self.scale.T if self._dense else np.multiply(noise, self.scale, out=noise)
        draws += self.mean
        return draws

    @property
    def _dense(self) -> bool:
        return self.scale.ndim > self.mean.ndim

    def _log_determinant(self) -> Any:
        return row_sums(cells.LOG, self._diagonal())[()]

    def _diagonal(self) -> Floats:
        return self.scale.diagonal() if self._dense else self.scale

    def _squared_distances(self, points: Any) -> Floats:
        if not self._dense:
            return row_sums(cells.STANDARD_SQUARE, points, self.mean, self.scale)
        rows = points.reshape(-1, self.dim)
        distances = partial(_kernels.elbo.squared_distances, means=self.mean, scales=self.scale)
        n_blocks = rows.size * (self.dim + 16) // BLOCK_WORK
        if n_blocks < 2:
            return distances(rows).reshape(points.shape[:-1])
        blocks = [rows[start:stop] for start, stop in split_range(len(rows), n_blocks, 32)]
        return np.concatenate(map_blocks(distances, blocks)).reshape(points.shape[:-1])

    def _factor(self) -> Floats:
        return self.scale if self._dense else np.diag(self.scale)

    def _standardise(self, deviations: Floats) -> Floats:
        if not self._dense:
            return deviations / self.scale
        from scipy.linalg import solve_triangular

        rows = deviations.reshape(-1, self.dim)
        solved = solve_triangular(self.scale, rows.T, lower=True, check_finite=False)
        return solved.T.reshape(deviations.shape)


class Normal(Guide):
    """Independent normals: the mean-field guide.

    Parameters
    ----------
    mean, sd : array_like
        Broadcast together. Coordinates lie on the last axis. Leading axes are a batch, which
        `kl_divergence` takes.

    Examples
    --------
    >>> from fastprob import vi
    >>> vi.Normal([0, 1], 2).sd
    array([2., 2.])
    """

    def __init__(self, mean: ArrayLike, sd: ArrayLike) -> None:
        means, sds = np.atleast_1d(finite(mean, "mean")), positive(sd, "sd")
        try:
            self.mean, self.scale = (array.copy() for array in np.broadcast_arrays(means, sds))
        except ValueError:
            raise ValueError(
                f"mean and sd must have one shape, not {means.shape} and {sds.shape}"
            ) from None

    def __repr__(self) -> str:
        return f"Normal(mean={self.mean!r}, sd={self.sd!r})"


class MultivariateNormal(Guide):
    """A normal with a full covariance: the full-rank guide.

    Parameters
    ----------
    mean : array_like of shape (dim,)
    cov : array_like of shape (dim, dim)
        Symmetric and positive definite. Its lower Cholesky factor is kept, as `scale`.

    Examples
    --------
    >>> from fastprob import vi
    >>> vi.MultivariateNormal([0, 0], [[4, 2], [2, 2]]).scale
    array([[2., 0.],
           [1., 1.]])
    """

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        self.mean, matrix = _vector_and_matrix(mean, cov, "cov")
        sds = np.sqrt(np.abs(matrix.diagonal()))
        require(np.abs(matrix - matrix.T) <= 1e-6 * np.outer(sds, sds), matrix, "cov", "symmetric")
        try:
            self.scale = np.ascontiguousarray(np.linalg.cholesky(0.5 * (matrix + matrix.T)))
        except np.linalg.LinAlgError:
            raise ValueError("cov must be positive definite") from None

    @classmethod
    def from_cholesky(cls, mean: ArrayLike, scale: ArrayLike) -> MultivariateNormal:
        """The normal with covariance ``scale @ scale.T``, for a lower triangular `scale`."""
        q = cls.__new__(cls)
        q.mean, q.scale = _vector_and_matrix(mean, scale, "scale")
        require(np.triu(q.scale, 1) == 0, q.scale, "scale", "lower triangular")
        positive(q.scale.diagonal(), "scale.diagonal()")
        return q

    def __repr__(self) -> str:
        return f"MultivariateNormal(mean={self.mean!r}, cov={self.cov!r})"


def _vector_and_matrix(mean: ArrayLike, square: ArrayLike, name: str) -> tuple[Floats, Floats]:
    vector, matrix = np.atleast_1d(finite(mean, "mean")), np.atleast_2d(finite(square, name))
    if vector.ndim != 1 or matrix.shape != 2 * vector.shape:
        raise ValueError(
            f"mean and {name} must have shapes (dim,) and (dim, dim), not {vector.shape} and "
            f"{matrix.shape}"
        )
    return vector.copy(), matrix.copy()


def kl_divergence(q: Guide | ArrayLike, p: Guide | ArrayLike) -> Any:
    """KL(q, p) = E_q[log q - log p], in nats and in closed form.

    Parameters
    ----------
    q, p : Normal, MultivariateNormal or array_like
        Two normals, or two discrete distributions with their outcomes on the last axis. Leading
        axes are a batch. A `Normal` of one coordinate, as `p`, stands for each of `q`'s.

    Returns
    -------
    float or ndarray
        It is infinite where `q` allows an outcome that `p` does not.

    Examples
    --------
    >>> from fastprob import vi
    >>> print(vi.kl_divergence(vi.Normal([1, 1], 1), vi.Normal(0, 1)))
    1.0
    >>> print(vi.kl_divergence([1, 0], [0.5, 0.5]))
    0.693147...
    """
    if isinstance(q, Guide) and isinstance(p, Guide):
        return _normal_divergence(q, p)
    if isinstance(q, Guide) or isinstance(p, Guide):
        raise TypeError("q and p must both be normals, or both be arrays of probabilities")
    (q, q_totals), (p, p_totals) = _probabilities(q, "q"), _probabilities(p, "p")
    if q.shape[-1] != p.shape[-1]:
        raise ValueError(f"q has {q.shape[-1]} outcomes, but p has {p.shape[-1]}")
    sums = row_sums(cells.RELATIVE_ENTROPY, q, p)
    return np.maximum(sums / q_totals + np.log(p_totals / q_totals), 0.0)


def _normal_divergence(q: Guide, p: Guide) -> Any:
    if q.dim != p.dim and (p.mean.shape != (1,) or p._dense):
        raise ValueError(f"q has {q.dim} coordinates, but p has {p.dim}")
    if not (q._dense or p._dense):
        return row_sums(cells.NORMAL_DIVERGENCE, q.mean, q.scale, p.mean, p.scale)[()]
    if q.mean.ndim > 1 or p.mean.ndim > 1:
        raise ValueError("a batch of Normals can be compared with Normals only")
    # Where p is standard, q's factor is still triangular, and its diagonal acts as sds.
    shift, factor = p._standardise(q.mean - p.mean), p._standardise(q._factor().T)
    along = row_sums(cells.NORMAL_DIVERGENCE, shift, factor.diagonal(), 0.0, 1.0)
    return along + 0.5 * np.sum(np.triu(factor, 1) ** 2)


def _probabilities(values: ArrayLike, name: str) -> tuple[Any, Floats]:
    """The array, and the totals that are left to divide it by."""
    array = np.atleast_1d(real_array(values, name))
    totals = row_sums(cells.NONNEGATIVE, array)
    if not np.abs(totals - 1).max(initial=0) <= SUM_TOLERANCE:
        as_probabilities(name, array, array.shape)  # It names the fault.
    return array, totals


@cache
def normal_quadrature(n_nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes and weights for an expectation under the standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return nodes, weights / weights.sum()

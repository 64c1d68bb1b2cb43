"""Normal guides, and the Kullback-Leibler divergence in closed form."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_probabilities
from .._pickling import Versioned
from ._checks import Floats, Seed, as_floats, finite, positive, require, whole_number

LOG_2PI = math.log(2 * math.pi)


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
        points = np.atleast_1d(finite(z, "z"))
        if points.shape[-1] != self.dim:
            raise ValueError(f"z must have {self.dim} on its last axis, not shape {points.shape}")
        squares = np.sum(self._standardise(points - self.mean) ** 2, axis=-1)
        return -0.5 * (squares + self.dim * LOG_2PI) - self._log_determinant()

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Return `n` independent draws, one a row."""
        shape = (whole_number(n, "n", 0), *self.mean.shape)
        noise = np.random.default_rng(seed).standard_normal(shape)
        return self.mean + (noise @ self.scale.T if self._dense else noise * self.scale)

    @property
    def _dense(self) -> bool:
        return self.scale.ndim > self.mean.ndim

    def _log_determinant(self) -> Any:
        return np.log(self.scale.diagonal() if self._dense else self.scale).sum(axis=-1)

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
    from scipy.special import rel_entr

    first, second = _probabilities(q, "q"), _probabilities(p, "p")
    if first.shape[-1] != second.shape[-1]:
        raise ValueError(f"q has {first.shape[-1]} outcomes, but p has {second.shape[-1]}")
    return np.maximum(rel_entr(first, second).sum(axis=-1), 0.0)


def _normal_divergence(q: Guide, p: Guide) -> Any:
    if p.mean.shape == (1,) and not p._dense:
        p = Normal(np.full(q.dim, p.mean[0]), p.scale)
    if q.dim != p.dim:
        raise ValueError(f"q has {q.dim} coordinates, but p has {p.dim}")
    squares = np.sum(p._standardise(q.mean - p.mean) ** 2, axis=-1)
    if q._dense or p._dense:
        if q.mean.ndim > 1 or p.mean.ndim > 1:
            raise ValueError("a batch of Normals can be compared with Normals only")
        relative = p._standardise(q._factor().T)
        squares = squares + np.sum(np.triu(relative, 1) ** 2)
        ratios = relative.diagonal()
    else:
        ratios = q.scale / p.scale
    # r^2 - 1 - log r^2, without cancelling where the two are close.
    log_ratios = 2 * np.log(ratios)
    return 0.5 * (squares + np.sum(np.expm1(log_ratios) - log_ratios, axis=-1))


def _probabilities(values: ArrayLike, name: str) -> Floats:
    array = np.atleast_1d(as_floats(values, name))
    return as_probabilities(name, array, array.shape)


@cache
def normal_quadrature(n_nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes and weights for an expectation under the standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return nodes, weights / weights.sum()

"""The conjugate model of a normal distribution's mean and covariance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import _kernels
from .._checks import as_floats, check_number, refuse_where
from .._conjugate import normal_wishart
from .._conjugate.normal_wishart import NormalWishart
from .._pickling import Versioned
from . import _arguments as checks
from ._counts import Seed

# A column with less of its variance unexplained by the others is mostly rounding error.
LEAST_UNEXPLAINED = 1e-13
SINGULAR = (
    "the posterior's scale is singular to rounding error: in units of the prior's scale, X is "
    "collinear or too far from the prior's mean"
)


class NormalInverseWishart(Versioned):
    """A belief about the mean and covariance of normal rows.

    The covariance is inverse-Wishart(`degrees_of_freedom`, `scale`). Given it, the mean is normal
    about `mean`, with the covariance divided by `mean_precision`.

    Parameters
    ----------
    mean : float or array_like of shape (d,)
    mean_precision : float
        The number of rows that the belief about the mean is worth.
    degrees_of_freedom : float
        More than ``d - 1``.
    scale : float or array_like of shape (d, d)
        A positive definite scatter matrix. A number stands for that multiple of the identity.

    Attributes
    ----------
    mean, mode : ndarray of shape (d,)
        The centre of the belief about the mean. `expected_covariance` and `covariance_mode`
        describe the covariance.

    Examples
    --------
    >>> from fastprob.bayes import NormalInverseWishart
    >>> prior = NormalInverseWishart(0, mean_precision=1, degrees_of_freedom=2, scale=1)
    >>> prior.update([-1, 0, 1, 4]).mean
    array([0.8])
    >>> print(prior.log_evidence([-1, 0, 1, 4]))
    -10.681061...
    """

    def __init__(
        self, mean: ArrayLike, mean_precision: float, degrees_of_freedom: float, scale: ArrayLike
    ) -> None:
        self.mean = checks.frozen(np.atleast_1d(checks.finite(mean, "mean")))
        if self.mean.ndim != 1 or self.mean.size == 0:
            raise ValueError(f"mean must be a number or a vector, but has shape {self.mean.shape}")
        n_features = len(self.mean)
        self.mean_precision = _number_above(0, mean_precision, "mean_precision")
        self.degrees_of_freedom = _number_above(
            n_features - 1, degrees_of_freedom, "degrees_of_freedom"
        )
        self.scale = checks.frozen(_scale_matrix(scale, n_features))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"NormalInverseWishart({listed})"

    def update(self, X: ArrayLike) -> NormalInverseWishart:
        """The posterior after rows of shape (n, d), as a new model.

        A vector is one row or, if d is 1, one column.
        """
        n_rows, mean, scale, _ = self._observe(X, False)
        _root(scale, SINGULAR)
        model = object.__new__(NormalInverseWishart)
        model.mean, model.mean_precision = mean, self.mean_precision + n_rows
        model.degrees_of_freedom, model.scale = self.degrees_of_freedom + n_rows, scale
        return model

    def log_evidence(self, X: ArrayLike) -> float:
        """The log of the joint density of the rows."""
        n, _, scale, disagreement = self._observe(X, True)
        d, degrees = len(scale), self.degrees_of_freedom
        log_determinant = _kernels.conjugate.log_determinant
        before = degrees * log_determinant(_root(self.scale), np.zeros(d))
        after = (degrees + n) * log_determinant(_root(scale, SINGULAR), disagreement)
        shrinkage = math.log(self.mean_precision) - math.log(self.mean_precision + n)
        halves = [(degrees - j) / 2 for j in range(d)]
        log_gammas = sum([math.lgamma(half + n / 2) - math.lgamma(half) for half in halves])
        return log_gammas + (before - after + d * (shrinkage - n * math.log(math.pi))) / 2

    def predictive(self) -> Any:
        """One more row, as a frozen `scipy.stats.multivariate_t`.

        SciPy refuses columns whose spreads differ by about 1e5 or more. `log_evidence` of one
        row is the same log density, at any scale.
        """
        from scipy import stats

        return stats.multivariate_t(*normal_wishart.predictive(self._belief))

    @property
    def mode(self) -> np.ndarray:
        """The most probable mean."""
        return self.mean

    @property
    def expected_covariance(self) -> np.ndarray:
        """A `ValueError` unless there are more than d + 1 degrees of freedom."""
        least = len(self.mean) + 1
        degrees = _number_above(least, self.degrees_of_freedom, "degrees_of_freedom")
        return self.scale / (degrees - least)

    @property
    def covariance_mode(self) -> np.ndarray:
        """The covariance at the joint mode of mean and covariance."""
        return self.scale / (self.degrees_of_freedom + len(self.mean) + 2)

    def interval(self, mass: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the central credible interval for each column's mean."""
        centre, scale, degrees = normal_wishart.marginal_of_mean(self._belief)
        radius = np.abs(special.stdtrit(degrees, checks.tail_mass(mass))) * scale.diagonal() ** 0.5
        return centre - radius, centre + radius

    def sample(self, n: int = 1, seed: Seed = None) -> tuple[np.ndarray, np.ndarray]:
        """Draw `n` means, of shape (n, d), and their covariances, of shape (n, d, d)."""
        check_number("n", n, 0, whole=True)
        rng, d = np.random.default_rng(seed), len(self.mean)
        # Bartlett: U'U is a standard Wishart draw, for an upper triangle U of normals and chis.
        squares = rng.chisquare(self.degrees_of_freedom - np.arange(d), (n, d))
        normals = rng.standard_normal((n, d * (d - 1) // 2))
        triangles = _kernels.conjugate.fill_triangles(squares, normals)
        roots = _root(self.scale) @ _kernels.quadratic.invert(triangles)
        noise = (roots @ rng.standard_normal((n, d, 1)))[..., 0]
        return self.mean + noise / np.sqrt(self.mean_precision), roots @ roots.mT

    @property
    def _belief(self) -> NormalWishart:
        precision, degrees = np.asarray(self.mean_precision), np.asarray(self.degrees_of_freedom)
        return NormalWishart(self.mean, precision, degrees, self.scale)

    def _observe(self, X: ArrayLike, apart: bool) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """The number of rows, and the kernel's mean, scale and disagreement."""
        rows, n_features = checks.real_array(X, "X"), len(self.mean)
        if rows.ndim < 2 and (n_features == 1 or rows.size in (0, n_features)):
            rows = rows.reshape(-1, n_features)
        if rows.ndim != 2 or rows.shape[1] != n_features:
            raise ValueError(f"X must have shape (rows, {n_features}), but has shape {rows.shape}")
        old_scale = _packed(as_floats("scale", self.scale, (n_features, n_features)))
        mean, scale, disagreement, bound = _kernels.conjugate.normal_update(
            _packed(self.mean), self.mean_precision, old_scale, rows, apart
        )
        if not bound < checks.LARGEST**2:
            checks.finite(X, "X")
        return len(rows), mean, scale, disagreement


def _packed(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float64)


def _number_above(least: int, value: float, name: str) -> float:
    number = checks.finite(value, name)
    if number.ndim or number <= least:
        raise ValueError(f"{name} must be a number above {least}, not {value!r}")
    return float(number)


def _scale_matrix(scale: ArrayLike, n_features: int) -> np.ndarray:
    matrix = checks.finite(scale, "scale")
    if matrix.size == 1:
        matrix = matrix.item() * np.eye(n_features)
    if matrix.shape != (n_features, n_features):
        raise ValueError(
            f"scale must be a number or {n_features} x {n_features}, but has shape {matrix.shape}"
        )
    spreads = np.sqrt(np.abs(matrix.diagonal()))
    symmetric = np.abs(matrix - matrix.T) <= 1e-6 * np.outer(spreads, spreads)
    refuse_where("scale", matrix, ~symmetric, "scale must be symmetric")
    matrix = (matrix + matrix.T) / 2
    _root(matrix)
    return matrix


def _root(matrix: np.ndarray, fault: str = "scale must be positive definite") -> np.ndarray:
    """The lower Cholesky root."""
    matrix = _packed(matrix)
    roots = _kernels.quadratic.cholesky(matrix[None])
    is_clear = _kernels.conjugate.is_clear_of_rounding
    if roots is None or not is_clear(roots, matrix, LEAST_UNEXPLAINED):
        raise ValueError(fault)
    return roots[0]

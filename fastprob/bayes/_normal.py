"""The conjugate model of a normal distribution's mean and covariance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import _kernels
from .._checks import check_number, refuse_where
from .._conjugate import normal_wishart
from .._conjugate.normal_wishart import NormalWishart
from .._pickling import Versioned
from . import _arguments as checks
from ._counts import Seed

# A column with less of its variance unexplained by the others is mostly rounding error.
LEAST_UNEXPLAINED = 1e-13
ROUGH_ROWS, BLOCK_CELLS = 1024, 1 << 15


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
        after: Any = normal_wishart.update(self._belief, *self._statistics(X))
        if not _is_positive_definite(after.inverse_scale):
            raise ValueError(
                "the posterior's scale is singular to rounding error: in units of the prior's "
                "scale, X is collinear or too far from the prior's mean"
            )
        model = object.__new__(NormalInverseWishart)
        model.mean, model.mean_precision, model.degrees_of_freedom, model.scale = map(
            checks.frozen, after
        )
        return model

    def log_evidence(self, X: ArrayLike) -> float:
        """The log of the joint density of the rows."""
        prior, (count, mean, scatter) = self._belief, self._statistics(X)
        # The data's distance from the prior's mean enters by the determinant lemma, so that it
        # cannot swamp the scatter.
        agreeing = normal_wishart.update(prior, count, self.mean, scatter)
        disagreement = normal_wishart.update_mean(prior, count, mean)[2]
        distance = normal_wishart.whitened_square(agreeing.inverse_scale, disagreement[:, None])
        return float(
            normal_wishart.log_normaliser(agreeing)
            - normal_wishart.log_normaliser(prior)
            - 0.5 * agreeing.degrees_of_freedom * np.log1p(distance)
            - 0.5 * count * len(mean) * np.log(2 * np.pi)
        )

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
        # Bartlett: T T' is a standard Wishart draw, for a triangle T of normals and chis.
        triangles = np.tril(rng.standard_normal((n, d, d)), -1)
        squares = rng.chisquare(self.degrees_of_freedom - np.arange(d), (n, d))
        triangles[:, range(d), range(d)] = np.sqrt(np.maximum(squares, np.finfo(float).tiny))
        roots = np.linalg.solve(triangles.mT, np.eye(d)[None])
        roots = np.linalg.cholesky(self.scale) @ roots
        noise = (roots @ rng.standard_normal((n, d, 1)))[..., 0]
        return self.mean + noise / np.sqrt(self.mean_precision), roots @ roots.mT

    @property
    def _belief(self) -> NormalWishart:
        precision, degrees = np.asarray(self.mean_precision), np.asarray(self.degrees_of_freedom)
        return NormalWishart(self.mean, precision, degrees, self.scale)

    def _statistics(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The count, mean and centred scatter."""
        rows, n_features = checks.real_array(X, "X"), len(self.mean)
        if rows.ndim < 2 and (n_features == 1 or rows.size in (0, n_features)):
            rows = rows.reshape(-1, n_features)
        if rows.ndim != 2 or rows.shape[1] != n_features:
            raise ValueError(f"X must have shape (rows, {n_features}), but has shape {rows.shape}")
        # Moments about a rough mean, of a few rows, keep their digits far from the origin.
        n_rows, few = len(rows), rows[:: 1 + len(rows) // ROUGH_ROWS]
        ones = np.ones(max(len(few), min(n_rows, BLOCK_CELLS // n_features + 1)))
        sums, scatter = np.zeros(n_features), np.zeros((n_features, n_features))
        with np.errstate(all="ignore"):  # A bad cell shows in the scatter.
            rough_mean = ones[: len(few)] @ few / max(len(few), 1)
            for start in range(0, n_rows, len(ones) or 1):
                centred = rows[start : start + len(ones)] - rough_mean
                sums += ones[: len(centred)] @ centred
                scatter += centred.T @ centred
            if not scatter.trace() + rough_mean @ rough_mean < checks.LARGEST**2:
                checks.finite(X, "X")
        error = sums / max(n_rows, 1)
        return np.asarray(n_rows), rough_mean + error, scatter - n_rows * (error[:, None] * error)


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
    if not _is_positive_definite(matrix):
        raise ValueError("scale must be positive definite")
    return matrix


def _is_positive_definite(matrix: np.ndarray) -> bool:
    roots = _kernels.quadratic.cholesky(np.ascontiguousarray(matrix)[None])
    if roots is None:
        return False
    return bool((roots[0].diagonal() ** 2 > LEAST_UNEXPLAINED * matrix.diagonal()).all())

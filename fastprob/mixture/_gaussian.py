"""The Gaussian mixture, by maximum likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_probabilities
from .._engine.em import Auto
from .._engine.model import Model, Point
from .._engine.rows import Data
from .._families.gaussian import Gaussian
from .._families.weights import Weights
from ._gaussian_base import BaseGaussianMixture
from ._gaussian_docs import with_gaussian_docs


@with_gaussian_docs
class GaussianMixture(BaseGaussianMixture):
    """A mixture of multivariate normals, fitted by EM. It stands in for scikit-learn's.

    NaN cells are missing, and are summed out exactly. With float32 X, the parameters and
    predictions are float32, though every sum is taken in float64.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood after each pass.
    lower_bound_, lower_bounds_ : float, list of float
        As in scikit-learn: the log-likelihood per row before the last step, and before each.

    Examples
    --------
    >>> X = [[0.0, 1.0], [1.0, 0.0], [0.5, 1.1], [9.0, 9.0], [10.0, 11.0], [11.0, 10.0]]
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> sorted(model.means_.round(2).tolist())
    [[0.5, 0.7], [10.0, 10.0]]
    >>> model.impute([[12.0, float("nan")]]).round(2)
    array([[12., 11.]])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | Auto = "auto",
        reg_covar: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        n_init: int | Auto = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        fixed: tuple[str, ...] = (),
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.fixed = fixed
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _make_model(self) -> Model:
        family = Gaussian(self._form(), self._surveyed(), self.reg_covar)
        return Model(Weights(), (family,), self._fixed_in_model())

    def _given_weights(self, weights: np.ndarray, data: Data) -> Point:
        return [{"weights": weights}, {}]

    def _load(self) -> Point:
        weights = as_probabilities("weights_", self.weights_, (None,))
        return [{"weights": weights}, self._load_gaussians(len(weights))]

    def _store(self, point: Point) -> None:
        self._store_gaussians(point[0]["weights"], point[1])

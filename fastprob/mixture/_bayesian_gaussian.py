"""The Gaussian mixture, by variational Bayes."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._checks import as_floats, as_probabilities, check_choice, check_number, refuse_where
from .._engine.em import Auto, Climb
from .._engine.model import Mixing, Model, Point
from .._engine.rows import Data, Rows
from .._engine.search import Search
from .._families.gaussian import SURVEY_ROWS
from .._families.gaussian_forms import Tied
from .._families.gaussian_variational import GaussianPrior, VariationalGaussian, default_prior
from .._families.variational_weights import (
    DirichletWeights,
    StickBreakingWeights,
    VariationalWeights,
)
from .._families.weights import Weights
from .._sources import open_source
from ._bayesian_gaussian_bound import BoundProblem
from ._bayesian_gaussian_predictive import log_predictive
from ._gaussian_base import BaseGaussianMixture, as_definite, as_finite, as_positive
from ._gaussian_docs import with_gaussian_docs

WEIGHT_PRIORS: dict[str, type[VariationalWeights]] = {
    "dirichlet_process": StickBreakingWeights,
    "dirichlet_distribution": DirichletWeights,
}


@with_gaussian_docs
class BayesianGaussianMixture(BaseGaussianMixture):
    """A mixture of multivariate normals, by variational Bayes. It stands in for scikit-learn's.

    Components that the data does not need are emptied, so `n_components` is an upper limit. NaN
    cells are missing, and are summed out.

    Parameters
    ----------
    {parameters}
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        By default the first.
    weight_concentration_prior : float, optional
        By default 1 / n_components. Smaller values favour fewer components.
    mean_precision_prior : float, optional
        How many rows the prior on a mean is worth, by default 1.
    mean_prior : array_like of shape (n_features,), optional
        By default the mean of X.
    degrees_of_freedom_prior : float, optional
        Above n_features - 1. By default n_features.
    covariance_prior : float or array_like, optional
        The Wishart's inverse scale, shaped as one component's covariance. By default X's own.

    Attributes
    ----------
    {attributes}
    elbo_ : float
        The lower bound on the log evidence, with every constant, by which to compare models.
    lower_bound_, lower_bounds_ : float, list of float
        scikit-learn's bound, which lacks constants, at the last step and at each.
    history_ : ndarray of shape (n_iter_,)
        `lower_bounds_`, plus the constant that makes the last one `elbo_`.
    weight_concentration_, mean_precision_, degrees_of_freedom_
        The rest of the posterior, as in scikit-learn. With fixed weights, the first is None.
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, \
degrees_of_freedom_prior_, covariance_prior_
        The prior that was used.

    Examples
    --------
    With one component the bound is the exact evidence:

    >>> model = BayesianGaussianMixture(
    ...     weight_concentration_prior_type="dirichlet_distribution",
    ...     mean_prior=[0], degrees_of_freedom_prior=2, covariance_prior=[[1]], reg_covar=0,
    ... )
    >>> round(model.fit([[-1], [0], [1], [4]]).elbo_, 9)
    -10.681061367
    """

    weight_concentration_: Any
    mean_precision_: np.ndarray
    degrees_of_freedom_: Any

    _keeps_float32 = False  # Nor does scikit-learn's.
    _is_variational = True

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
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.fixed = fixed
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _choose_prior(self, data: Data, sample: Rows) -> None:
        form, n_columns = self._form(), self.n_features_in_
        for name, least in [
            ("weight_concentration_prior", 0),
            ("mean_precision_prior", 0),
            ("degrees_of_freedom_prior", n_columns - 1),
        ]:
            check_number(name, getattr(self, name), least, exclusive=True, others=(None,))
        self.weight_concentration_prior_ = self.weight_concentration_prior or 1 / self.n_components
        self.mean_precision_prior_ = self.mean_precision_prior or 1.0
        self.degrees_of_freedom_prior_ = self.degrees_of_freedom_prior or n_columns
        mean, covariance = self.mean_prior, self.covariance_prior
        if mean is None or covariance is None:
            default = default_prior(form, self._surveyed(), data, sample, 0)
            self.mean_prior_, self.covariance_prior_ = default.mean, default.covariance
        if mean is not None:
            self.mean_prior_ = as_finite("mean_prior", mean, (n_columns,)).copy()
        if covariance is not None:
            shape = form.diagonal(np.ones(n_columns)).shape
            self.covariance_prior_ = as_definite(
                "covariance_prior", covariance, form, shape
            ).copy()[()]

    def _mixing(self) -> Mixing:
        kind = self.weight_concentration_prior_type
        check_choice("weight_concentration_prior_type", kind, WEIGHT_PRIORS)
        if "weights" in self._fixed():
            return Weights()
        return WEIGHT_PRIORS[kind](float(self.weight_concentration_prior_))

    def _family(self) -> VariationalGaussian:
        prior = GaussianPrior(
            as_floats("mean_prior_", self.mean_prior_, (self.n_features_in_,)),
            self.mean_precision_prior_,
            self.degrees_of_freedom_prior_,
            np.asarray(self.covariance_prior_, np.float64, order="C"),
        )
        return VariationalGaussian(
            self._form(), self._surveyed(), self.reg_covar, prior=prior, as_wishart=True
        )

    def _make_model(self) -> Model:
        return Model(self._mixing(), (self._family(),), self._fixed_in_model())

    def _given_weights(self, weights: np.ndarray, data: Data) -> Point:
        counts = weights * data.reduce(total_weight)
        return [self._mixing().maximise(counts), self._family().with_counts({}, counts)]

    def _search(self, search: Search, rng: np.random.Generator) -> Climb[Point]:
        search.problem = BoundProblem(search.model, search.data)
        return super()._search(search, rng)

    def _continue(self, search: Search) -> Climb[Point]:
        # As in scikit-learn, the default prior is that of the data in hand.
        self._choose_prior(search.data, search.data.sample(SURVEY_ROWS, np.random.default_rng(0)))
        search.model = self._make_model()
        search.problem = BoundProblem(search.model, search.data)
        return super()._continue(search)

    def _record(self, search: Search, climb: Climb[Point], continues: bool) -> None:
        problem = search.problem
        assert isinstance(problem, BoundProblem)
        super()._record(search, climb, continues)
        self.elbo_, self.log_likelihood_ = problem.elbo, problem.log_likelihood
        self.history_ = np.array(self.lower_bounds_) - self.lower_bound_ + self.elbo_

    def _load(self) -> Point:
        weights = as_probabilities("weights_", self.weights_, (None,))
        shape, mixing = weights.shape, self._mixing()
        parameters = self._load_gaussians(len(weights))
        parameters["mean_precision"] = as_positive("mean_precision_", self.mean_precision_, shape)
        name = "degrees_of_freedom_"
        degrees = as_finite(
            name, self.degrees_of_freedom_, () if isinstance(self._form(), Tied) else shape
        )
        if not _kernels.quadratic.are_above(degrees, least := self.n_features_in_ - 1):
            refuse_where(name, degrees, degrees <= least, "it must exceed n_features - 1")
        parameters["degrees_of_freedom"] = degrees
        if isinstance(mixing, Weights):
            return [{"weights": weights}, parameters]
        shape = (2, *shape) if isinstance(mixing, StickBreakingWeights) else shape
        concentration = as_positive("weight_concentration_", self.weight_concentration_, shape)
        return [{"concentration": concentration.T}, parameters]

    def _store(self, point: Point) -> None:
        mixing = self._mixing()
        if isinstance(mixing, VariationalWeights):
            weights, concentration = mixing.mean(point[0]), point[0]["concentration"].T.copy()
            self.weight_concentration_ = (
                tuple(concentration) if concentration.ndim == 2 else concentration
            )
        else:
            weights, self.weight_concentration_ = point[0]["weights"], None
        self._store_gaussians(weights, point[1])
        self.mean_precision_ = point[1]["mean_precision"]
        self.degrees_of_freedom_ = point[1]["degrees_of_freedom"][()]

    def predictive_log_density(self, X: ArrayLike) -> np.ndarray:
        """The log of the posterior predictive density at each row, of shape (n_samples,).

        It is a mixture of Student's t, and integrates to 1. `score_samples`, as in scikit-learn,
        exponentiates expected logs, and integrates to less.
        """
        if (source := open_source(X)) is not None:
            goal = _kernels.sweep.LOG_NORMALISER
            return self._by_chunk(source, copy(self).predictive_log_density, goal)
        parameters = self._fitted()[1][1]
        rows, family = self._read(X, False), replace(self._family(), as_wishart=False)
        weights = as_probabilities("weights_", self.weights_, (None,))
        return log_predictive(family, parameters, weights, rows)


def total_weight(rows: Rows) -> float:
    return rows.n_rows if rows.weights is None else float(rows.weights.sum())

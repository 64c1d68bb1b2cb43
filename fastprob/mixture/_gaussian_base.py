"""What the two Gaussian mixtures share: reading X, starts, covariance attributes, conditioning."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .. import _kernels
from .._checks import as_floats, as_probabilities, check_choice, check_number, refuse_where
from .._engine.em import Auto, Climb
from .._engine.model import Model, Parameters, Point
from .._engine.rows import Data, Rows
from .._engine.search import Search
from .._families.gaussian import FACTORS, SURVEY_ROWS, Scales
from .._families.gaussian_forms import FORMS, Form, Full, stacked
from .._matrix import read_rows
from ._base import BaseMixture
from ._gaussian_starts import METHODS, GaussianStarts

if TYPE_CHECKING:
    from ._gaussian import GaussianMixture

MOST_MATRIX_CELLS = 1 << 30  # in all the covariance matrices together


def as_finite(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    array = np.asarray(as_floats(name, values, shape), order="C")
    if not _kernels.quadratic.are_above(array, -np.inf):
        refuse_where(name, array, ~np.isfinite(array), "it must be finite")
    return array


def as_positive(name: str, values: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    array = np.asarray(as_floats(name, values, shape), order="C")
    if not _kernels.quadratic.are_above(array, 0):
        refuse_where(
            name, array, ~((array > 0) & (array < np.inf)), "it must be finite and positive"
        )
    return array


def as_definite(name: str, values: Any, form: Form, shape: tuple[int, ...]) -> np.ndarray:
    """Positive variances or precisions, or symmetric positive-definite matrices of them."""
    if not isinstance(form, Full):
        return as_positive(name, values, shape)
    matrices = as_finite(name, values, shape)
    for index, matrix in enumerate(stacked(matrices)):
        roots = np.sqrt(abs(matrix.diagonal()))
        is_symmetric = (abs(matrix - matrix.T) <= 1e-5 * roots * roots[:, None]).all()
        if not is_symmetric or _kernels.quadratic.cholesky(matrix[None]) is None:
            place = f"[{index}]" if matrices.ndim == 3 else ""
            raise ValueError(f"{name}{place} must be symmetric and positive definite")
    return matrices


def factors_of_precisions(name: str, precisions: np.ndarray, form: Form) -> np.ndarray:
    if not isinstance(form, Full):
        return np.sqrt(precisions)
    # In reversed columns, the upper factor is the usual lower one.
    roots = _kernels.quadratic.cholesky(stacked(precisions)[:, ::-1, ::-1].copy())
    if roots is None:
        raise ValueError(f"{name} must not be singular")
    return roots[:, ::-1, ::-1].copy().reshape(precisions.shape)


class BaseGaussianMixture(BaseMixture):
    covariance_type: str
    reg_covar: float | Auto
    init_params: str
    weights_init: ArrayLike | None
    means_init: ArrayLike | None
    precisions_init: ArrayLike | None
    verbose_interval: int
    n_features_in_: int
    _column_names: list[Any] | None
    means_: np.ndarray
    covariances_: np.ndarray
    precisions_cholesky_: np.ndarray

    _parameter_names = ("weights", "means", "precisions")
    # Attributes that were set by hand, with no fit, come with no survey.
    _scales: np.ndarray | None = None
    _dtype = "float64"
    _keeps_float32: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("init_params", self.init_params, METHODS)
        check_number("reg_covar", self.reg_covar, 0, others=("auto",))
        check_number("verbose_interval", self.verbose_interval, 1, whole=True)

    def _fixed(self) -> frozenset[str]:
        names = super()._fixed()
        return names - {"covariances"} | {"precisions"} if "covariances" in names else names

    def _fixed_in_model(self) -> frozenset[str]:
        names = self._fixed()
        return names | {FACTORS} if "precisions" in names else names

    def _form(self) -> Form:
        check_choice("covariance_type", self.covariance_type, FORMS)
        return FORMS[self.covariance_type]

    def _surveyed(self) -> Scales:
        if self._scales is None:
            return Scales.survey(np.zeros((1, self.n_features_in_)))
        return Scales(*self._scales)

    def _fitted(self) -> tuple[Model, Point]:
        if "n_features_in_" not in vars(self) and "means_" in vars(self):
            self.n_features_in_ = as_floats("means_", self.means_, (None, None)).shape[1]
        return super()._fitted()

    def _read(self, X: Any, reset: bool) -> Rows:
        return read_rows(self, X, reset, None, whole=True)

    def _climb(
        self, data: Data, rng: np.random.Generator, continues: bool
    ) -> tuple[Search, Climb[Point]]:
        if data.n_rows < max(2, self.n_components):
            raise ValueError(
                "Expected n_samples >= n_components, and at least 2, but got "
                f"n_components = {self.n_components}, n_samples = {data.n_rows}"
            )
        return super()._climb(data, rng, continues)

    def _survey(self, data: Data, rng: np.random.Generator) -> None:
        shape = self._form().shape(self.n_components, self.n_features_in_)
        if math.prod(shape) > MOST_MATRIX_CELLS:
            raise ValueError(
                f"covariances of shape {shape} are too large: they may hold 2^30 numbers. "
                "Use covariance_type='diag', or fewer columns"
            )
        sample = data.sample(SURVEY_ROWS, rng)
        self._scales = np.array(Scales.survey(sample.blocks[0], sample.weights))
        is_narrow = self._keeps_float32 and is_single(sample.blocks[0])
        self._dtype = "float32" if is_narrow else "float64"
        self._choose_prior(data, sample)

    def _choose_prior(self, data: Data, sample: Rows) -> None:
        """Record the prior, if there is one."""

    @abstractmethod
    def _given_weights(self, weights: np.ndarray, data: Data) -> Point:
        """The parameters that initial weights stand for."""

    def _given_start(self) -> Point:
        form, shape = self._form(), (self.n_components, self.n_features_in_)
        given: Point = [{}, {}]
        if self.weights_init is not None:
            given[0]["weights"] = as_probabilities("weights_init", self.weights_init, shape[:1])
        if self.means_init is not None:
            given[1]["means"] = as_finite("means_init", self.means_init, shape)
        if self.precisions_init is not None:
            name = "precisions_init"
            precisions = as_definite(name, self.precisions_init, form, form.shape(*shape))
            given[1][FACTORS] = factors_of_precisions(name, precisions, form)
        return given

    def _search(self, search: Search, rng: np.random.Generator) -> Climb[Point]:
        given, n_components = self._given_start(), self.n_components
        is_whole = self.means_init is not None and self.precisions_init is not None
        if is_whole or given[0]:
            weights = given[0].get("weights", np.full(n_components, 1 / n_components))
            of_weights = self._given_weights(weights, search.data)
            given = [of_weights[0], of_weights[1] | given[1]]
        if is_whole:
            return search.climb_all([given])
        starts = GaussianStarts(
            search.model,
            search.data,
            n_components,
            given,
            rng,
            self.init_params,
            self.tol == "auto",
        )
        if self.n_init == "auto" and n_components > 1:
            return search.climb_the_promising(starts)
        return search.climb_all(
            map(starts.draw, range(1 if self.n_init == "auto" else self.n_init))
        )

    def _record(self, search: Search, climb: Climb[Point], continues: bool) -> None:
        # The final scoring is at the means as stored, and far from 0 float32 rounds them coarsely.
        mixing, gaussians = climb.point
        means = gaussians["means"].astype(self._dtype).astype(np.float64)
        climb.point = [mixing, {**gaussians, "means": means}]
        super()._record(search, climb, continues)
        if len(self._design["unobserved"]) == self.n_features_in_:
            raise ValueError("every cell of X is missing, so there is nothing to fit")

    def _load_gaussians(self, n_components: int) -> Parameters:
        form, shape = self._form(), (n_components, self.n_features_in_)
        means, name = as_finite("means_", self.means_, shape), "precisions_cholesky_"
        if not isinstance(form, Full):
            factors = as_positive(name, self.precisions_cholesky_, form.shape(*shape))
            return {"means": means, FACTORS: factors}
        factors = as_floats(name, self.precisions_cholesky_, form.shape(*shape))
        factors = np.ascontiguousarray(factors)
        if not _kernels.quadratic.are_factors(stacked(factors)):
            # Any root of the precision works in scikit-learn, and users often set the lower one.
            roots = as_finite(name, factors, factors.shape)
            factors = factors_of_precisions(name, roots @ roots.swapaxes(-1, -2), form)
        return {"means": means, FACTORS: factors}

    def _store_gaussians(self, weights: np.ndarray, parameters: Parameters) -> None:
        form, factors = self._form(), parameters[FACTORS]
        self.weights_ = weights.astype(self._dtype)
        self.means_ = parameters["means"].astype(self._dtype)
        covariances, precisions = form.covariances(factors), form.precisions(factors)
        # Squares of float32 numbers need not be float32 numbers. One too small has a huge inverse.
        narrows = self._dtype == "float32" and max(covariances.max(), precisions.max()) < 1e37
        dtype = np.float32 if narrows else np.float64
        self.precisions_cholesky_ = factors.astype(dtype)
        self.covariances_ = covariances.astype(dtype, copy=False)
        self.precisions_ = precisions.astype(dtype, copy=False)
        if narrows and isinstance(form, Full):
            keep_definite(self.covariances_)
            keep_definite(self.precisions_)

    def _lines(self, goal: int, X: Any, constants: bool = False) -> np.ndarray:
        model, point = self._fitted()
        rows = self._read(X, False)
        dtype = np.float64 if goal == _kernels.sweep.LOG_JOINT else self._result_type(rows)
        return model.make_pass(goal, point, rows).lines(dtype)

    def _result_type(self, rows: Rows) -> type:
        return np.float32 if is_single(rows.blocks[0]) and is_single(self.means_) else np.float64

    def _sample(self, model: Model, point: Point, n_samples: int) -> tuple[Any, np.ndarray]:
        if "covariances_" in vars(self):
            # scikit-learn draws by these, so users who set attributes expect it.
            form, parameters = self._form(), point[1]
            covariances = as_finite("covariances_", self.covariances_, parameters[FACTORS].shape)
            factors = form.factorise(covariances, self._surveyed().units)
            if factors is None:
                raise ValueError("covariances_ must be positive definite")
            point = [point[0], {**parameters, FACTORS: factors}]
        return super()._sample(model, point, n_samples)

    def conditional(self, given: Mapping[Hashable, float]) -> GaussianMixture:
        """The mixture of the other columns, in their order, given the values of some.

        Parameters
        ----------
        given : mapping
            From a column's name or position to its value. NaN sums that column out.

        Returns
        -------
        GaussianMixture
            Ready to score and sample. Its weights are ``predict_proba`` of the given values.

        Examples
        --------
        >>> from fastprob import GaussianMixture
        >>> model = GaussianMixture(reg_covar=0).fit([[0, 0], [0, 2], [2, 2], [2, 4]])
        >>> second = model.conditional({0: 3.0})
        >>> second.means_.round(6), second.covariances_.round(6)
        (array([[4.]]), array([[[1.]]]))
        """
        from ._gaussian_conditional import condition

        return condition(self, given)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def keep_definite(matrices: np.ndarray) -> None:
    """Raise the diagonals of float32 matrices by as much as rounding took from nearly flat ones."""
    stack = stacked(matrices)
    if _kernels.quadratic.cholesky(stack.astype(np.float64)) is None:
        np.einsum("kii->ki", stack)[...] *= 1 + (stack.shape[1] + 1) * 2.0**-23


def is_single(values: Any) -> bool:
    return getattr(values, "dtype", None) == np.float32

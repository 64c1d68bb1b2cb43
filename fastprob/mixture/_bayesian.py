"""A mixture with a family for each column, by variational Bayes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .. import _kernels
from .._checks import as_floats, check_choice, check_number, refuse_where
from .._conjugate.gamma import Gamma
from .._engine.em import Auto, Climb
from .._engine.model import Family, Mixing, Model, Point
from .._engine.rows import Data, Rows
from .._engine.search import Search
from .._engine.sweep import Statistics
from .._families import variational_counts
from .._families.gaussian import FACTORS
from .._families.gaussian_variational import GaussianPrior
from .._families.normal_columns import NormalColumns, VariationalNormalColumns
from .._families.poisson import Poisson
from .._families.variational_weights import DirichletWeights, StickBreakingWeights
from ._docs import with_shared_docs
from ._mixed import MixedColumns
from ._report.design import some_rows
from ._report.fitted import point_estimates

WEIGHTS = {"dirichlet_distribution": DirichletWeights, "dirichlet_process": StickBreakingWeights}
DIRICHLET_FAMILIES = {
    "multinomial": variational_counts.VariationalMultinomial,
    "bernoulli": variational_counts.VariationalBernoulli,
    "categorical": variational_counts.VariationalCategorical,
}


@with_shared_docs
class BayesianMixture(MixedColumns):
    """`Mixture` by variational Bayes, which empties the components that the data do not need.

    The fitted parameters are posterior means (for variances, one over the mean precision), and
    predictions are the mixture's at those values. A parameter in `fixed` is taken as known.

    Parameters
    ----------
    {search parameters}
    {mixed parameters}
    weight_concentration_prior_type : {"dirichlet_distribution", "dirichlet_process"}
        The prior on the weights, by default a symmetric Dirichlet.
    weight_concentration_prior : float, optional
        Its concentration, by default 1 / n_components. Lower values empty more components.
    probs_prior : float, default=1.0
        The concentration of a symmetric Dirichlet prior on all probabilities.
    rates_prior : (shape, rate), optional
        Of a Gamma prior on the rates; each is a number, or one for each Poisson column. By default
        it is exponential, with the column's mean.
    mean_prior, covariance_prior : float or array_like of shape (n_gaussian_columns,), optional
    mean_precision_prior, degrees_of_freedom_prior : float, default=1.0
        A Gaussian column's precision is Gamma(degrees_of_freedom_prior / 2, covariance_prior / 2),
        and its mean is normal about `mean_prior`, with `mean_precision_prior` times that
        precision. By default the column's own mean and variance serve.
    {unknown}

    Attributes
    ----------
    elbo_ : float
        The evidence lower bound with every constant, comparable between models. `history_` has
        its value after each pass.
    weight_concentration_ : ndarray
        The posterior of the weights, unless they are fixed.
    rates_prior_, mean_prior_, covariance_prior_ : tuple of ndarray, ndarray, ndarray
        The priors in use, where there are such columns.
    {mixed attributes}
    {attributes}

    Examples
    --------
    >>> answers = [["a", "x", "p"]] * 60 + [["b", "y", "q"]] * 40
    >>> model = BayesianMixture(6, random_state=0).fit(answers)
    >>> sorted(model.weights_.round(1).tolist())
    [0.0, 0.0, 0.0, 0.0, 0.4, 0.6]
    """

    _is_variational = True

    def __init__(
        self,
        n_components: int = 1,
        families: Any = None,
        *,
        tol: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        n_init: int | Auto = "auto",
        reg_covar: float | Auto = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        variances_init: ArrayLike | None = None,
        rates_init: ArrayLike | None = None,
        probs_init: Mapping[Any, ArrayLike] | None = None,
        weight_concentration_prior_type: str = "dirichlet_distribution",
        weight_concentration_prior: float | None = None,
        probs_prior: float = 1.0,
        rates_prior: tuple[ArrayLike, ArrayLike] | None = None,
        mean_prior: ArrayLike | None = None,
        mean_precision_prior: float = 1.0,
        degrees_of_freedom_prior: float = 1.0,
        covariance_prior: ArrayLike | None = None,
        unknown: str = "error",
        fixed: tuple[str, ...] = (),
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_components, self.families, self.unknown = n_components, families, unknown
        self.tol, self.max_iter, self.n_init, self.reg_covar = tol, max_iter, n_init, reg_covar
        self.weights_init, self.rates_init, self.probs_init = weights_init, rates_init, probs_init
        self.means_init, self.variances_init, self.fixed = means_init, variances_init, fixed
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.probs_prior, self.rates_prior = probs_prior, rates_prior
        self.mean_prior, self.mean_precision_prior = mean_prior, mean_precision_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state, self.warm_start, self.verbose = random_state, warm_start, verbose

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice(
            "weight_concentration_prior_type", self.weight_concentration_prior_type, WEIGHTS
        )
        for name in ("probs_prior", "mean_precision_prior", "degrees_of_freedom_prior"):
            check_number(name, getattr(self, name), 0, exclusive=True)
        concentration = self.weight_concentration_prior
        check_number("weight_concentration_prior", concentration, 0, exclusive=True, others=(None,))

    def _survey(self, data: Data, rng: np.random.Generator) -> None:
        super()._survey(data, rng)
        plain = self._plain_model()
        # A constant column still needs a prior, whatever reg_covar is.
        families = [
            replace(family, reg_covar="auto") if isinstance(family, NormalColumns) else family
            for family in plain.families
        ]
        model, blocks = Model(plain.mixing, tuple(families)), some_rows(data, 1).blocks
        pairs = zip(families, blocks, strict=True)
        blank = [{"weights": np.ones(1)}, *(family.blank(1, block) for family, block in pairs)]
        totals = data.reduce(partial(_pool, model, blank))
        self._n_rows = float(totals.counts[0])
        for family, pooled in zip(families, model.maximise(totals, blank)[1:], strict=True):
            if isinstance(family, Poisson):
                self._set_rates_prior(pooled["rates"][0])
            elif isinstance(family, NormalColumns):
                means, variances = pooled["means"][0], pooled[FACTORS][0] ** -2
                self.mean_prior_ = _per_column("mean_prior", self.mean_prior, means, -np.inf)
                self.covariance_prior_ = _per_column(
                    "covariance_prior", self.covariance_prior, variances, 0
                )

    def _set_rates_prior(self, means: np.ndarray) -> None:
        given = (None, None) if self.rates_prior is None else self.rates_prior
        if not hasattr(given, "__len__") or len(given) != 2:
            raise ValueError(f"rates_prior must be a shape and a rate, not {given!r}")
        usual = np.ones_like(means), 1 / np.where(means > 0, means, 1)
        self.rates_prior_ = tuple(
            _per_column(f"rates_prior[{part}]", given[part], usual[part], 0) for part in (0, 1)
        )

    def _make_model(self) -> Model:
        plain = self._plain_model()
        mixing: Mixing = plain.mixing
        if "weights" not in plain.fixed:
            prior = self.weight_concentration_prior or 1 / self.n_components
            mixing = WEIGHTS[self.weight_concentration_prior_type](prior)
        pairs = zip(self._schema().groups, plain.families, strict=True)
        families = tuple(self._variational(group.family, family) for group, family in pairs)
        return Model(mixing, families, plain.fixed)

    def _variational(self, name: str, plain: Family) -> Family:
        if isinstance(plain, NormalColumns):
            prior = GaussianPrior(
                self.mean_prior_,
                self.mean_precision_prior,
                self.degrees_of_freedom_prior,
                self.covariance_prior_,
            )
            return VariationalNormalColumns(
                plain.form,
                plain.scales,
                plain.reg_covar,
                least=plain.least,
                prior=prior,
                n_rows=self._n_rows,
            )
        if ("rates" if name == "poisson" else "probs") in self._fixed():
            return plain
        if name == "poisson":
            rates_prior = Gamma(*self.rates_prior_)
            return variational_counts.VariationalPoisson(plain, rates_prior, self._n_rows)
        return DIRICHLET_FAMILIES[name](plain, float(self.probs_prior), self._n_rows)

    def _given_start(self) -> Point:
        given, model = super()._given_start(), self._make_model()
        if given[0] and "weights" not in model.fixed:
            given[0] = model.mixing.maximise(given[0]["weights"] * self._n_rows)
        for index, family in enumerate(model.families, 1):
            if given[index] and isinstance(family, variational_counts.VariationalCounts):
                given[index] = family.about(given[index])
            elif "means" in given[index] and isinstance(family, NormalColumns):
                given[index]["counts"] = family.about(given[index]["means"])["counts"]
        return given

    def _search(self, search: Search, rng: np.random.Generator) -> Climb[Point]:
        climb = super()._search(search, rng)
        return search.prune(climb) if self.tol == "auto" and not self._fixed() else climb

    def _load(self) -> Point:
        return self._posterior

    def _fitted(self) -> tuple[Model, Point]:
        check_is_fitted(self, "weights_")
        return self._plain_model(), super()._load()

    def _store(self, point: Point) -> None:
        super()._store(point_estimates(self._make_model(), point)[1])
        self._posterior = point
        self.weight_concentration_ = point[0].get("concentration")

    def _record(self, search: Search, climb: Climb[Point], continues: bool) -> None:
        super()._record(search, climb, continues)
        self.elbo_ = self.log_likelihood_ + search.model.penalty(self._posterior)
        model, point = self._fitted()
        totals = search.data.reduce(partial(model.gather, _kernels.sweep.OBJECTIVE, point))
        self.log_likelihood_ = totals.log_likelihood

    def _warn_unless_identified(self) -> None:
        """Spare components are the point of this model, and its posterior is proper."""


def _pool(model: Model, point: Point, rows: Rows) -> Statistics:
    return model.gather(_kernels.sweep.EXPECTED, point, replace(rows, labels=None), constants=False)


def _per_column(name: str, given: Any, usual: np.ndarray, above: float) -> np.ndarray:
    if given is None:
        return usual
    values = as_floats(name, given, usual.shape if np.ndim(given) else ())
    wanted = "finite and positive" if above == 0 else "finite"
    refuse_where(name, values, ~((values > above) & (values < np.inf)), f"it must be {wanted}")
    return np.full(usual.shape, values)

"""A mixture with a family for each column."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._checks import as_floats, as_nonnegative, as_probabilities, check_number, refuse_where
from .._engine.em import Auto
from .._engine.model import Family, Model, Parameters, Point
from .._engine.rows import Data
from .._families.bernoulli import Bernoulli
from .._families.categorical import Categorical, Levels
from .._families.gaussian import FACTORS, SURVEY_ROWS, Scales
from .._families.gaussian_forms import FORMS
from .._families.multinomial import Multinomial
from .._families.normal_columns import NormalColumns, least_variances
from .._families.poisson import Poisson
from .._families.weights import Weights
from .._frames import listing
from .._schema import Schema, tag_families
from ._counts import gamma_prior
from ._docs import with_shared_docs
from ._latent_classes import as_chances, as_distributions
from ._tables import TableMixture

# The families that each parameter belongs to.
OWNERS = {
    "means": {"gaussian"},
    "variances": {"gaussian"},
    "rates": {"poisson"},
    "probs": {"bernoulli", "categorical", "multinomial"},
}


class MixedColumns(TableMixture):
    """What `Mixture` and `BayesianMixture` share: point estimates, by family and column."""

    families: Any
    reg_covar: float | Auto
    _parameter_names = ("weights", *OWNERS)

    def _declared_families(self) -> Any:
        return self.families

    def _adopt(self, schema: Schema) -> None:
        super()._adopt(schema)
        self.families_ = dict(zip(schema.names, schema.families, strict=True))
        names = [schema.names[position] for position in schema.columns_of("categorical")]
        self.categories_ = dict(zip(names, schema.categories, strict=True))

    def _listed_categories(self) -> list[np.ndarray]:
        if not self._columns["categories"]:
            return []
        columns = zip(self._columns["names"], self._columns["families"], strict=True)
        names = [name for name, family in columns if family == "categorical"]
        return _by_column("categories_", self.categories_, names)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("reg_covar", self.reg_covar, 0, others=("auto",))

    def _survey(self, data: Data, rng: np.random.Generator) -> None:
        if "gaussian" in self.families_.values():
            # The same sample for every seed, so that fits with any settings can be compared.
            rows = data.sample(SURVEY_ROWS, np.random.default_rng(0))
            self._scales = np.array(Scales.survey(rows.blocks[-1], rows.weights))
            self._least_variances = least_variances(rows.blocks[-1])

    def _gaussian(self) -> NormalColumns:
        least = self._least_variances * (self.reg_covar == "auto")
        return NormalColumns(FORMS["diag"], Scales(*self._scales), self.reg_covar, least=least)

    def _plain_model(
        self, weights: float = 1.0, probs: float | None = None, rates: Any = None
    ) -> Model:
        """The model of point estimates, given priors on these parameters."""
        schema = self._schema()
        make: dict[str, Any] = {
            "multinomial": lambda: Multinomial(probs),
            "poisson": lambda: Poisson(rates),
            "bernoulli": lambda: Bernoulli(None if probs is None else np.full(2, probs)),
            "categorical": lambda: Categorical(schema.levels, probs),
            "gaussian": self._gaussian,
        }
        families: tuple[Family, ...] = tuple(make[group.family]() for group in schema.groups)
        fixed = frozenset(FACTORS if name == "variances" else name for name in self._fixed())
        return Model(Weights(weights), families, fixed)

    def _starts_are_given(self) -> bool:
        used = set(self.families_.values())
        return all(self._is_given(name) for name, owners in OWNERS.items() if owners & used)

    def _given_start(self) -> Point:
        for name, owners in OWNERS.items():
            if self._is_given(name) and owners.isdisjoint(self.families_.values()):
                kinds = " or ".join(sorted(owners))
                raise ValueError(f"{name}_init is given, but no column is {kinds}")
        return self._collect("_init", self.n_components)

    def _load(self) -> Point:
        return self._collect("_", len(as_probabilities("weights_", self.weights_, (None,))))

    def _collect(self, suffix: str, n_components: int) -> Point:
        """The attributes NAME + `suffix` as checked parameters. An initial value may be None."""
        schema, point = self._schema(), [dict[str, np.ndarray]()]
        wanted = {name for name in self._parameter_names if suffix == "_" or self._is_given(name)}

        def checked(check: Any, name: str, *shape: int) -> np.ndarray:
            return check(name + suffix, getattr(self, name + suffix), (n_components, *shape))

        if "weights" in wanted:
            point[0]["weights"] = checked(as_probabilities, "weights")
        for (family, _), names in zip(schema.groups, schema.group_names, strict=True):
            parameters: Parameters = {}
            if family == "gaussian" and "means" in wanted:
                parameters["means"] = checked(_as_means, "means", len(names))
            if family == "gaussian" and "variances" in wanted:
                parameters[FACTORS] = checked(_as_variances, "variances", len(names)) ** -0.5
            if family == "poisson" and "rates" in wanted:
                parameters["rates"] = checked(as_nonnegative, "rates", len(names))
            if family in OWNERS["probs"] and "probs" in wanted:
                parameters["probs"] = self._probs(f"probs{suffix}", family, names, n_components)
            point.append(parameters)
        return point

    def _probs(self, name: str, family: str, columns: list[Any], n_components: int) -> np.ndarray:
        keys = [tuple(columns)] if family == "multinomial" else columns
        tables = dict(zip(keys, _by_column(name, getattr(self, name), keys), strict=True))
        if family == "bernoulli":
            shape = (n_components,)
            return np.column_stack([as_chances(f"{name}[{j!r}]", tables[j], shape) for j in keys])
        is_whole = family == "multinomial"
        levels = Levels(np.array([len(columns)])) if is_whole else self._schema().levels
        return as_distributions(name, tables, n_components, levels)

    def _store(self, point: Point) -> None:
        schema = self._schema()
        self.weights_ = point[0]["weights"]
        self.means_ = self.variances_ = self.rates_ = np.empty((len(self.weights_), 0))
        self.probs_: dict[Any, np.ndarray] = {}
        for (family, _), names, parameters in zip(
            schema.groups, schema.group_names, point[1:], strict=True
        ):
            if family == "gaussian":
                self.means_, self.variances_ = parameters["means"].copy(), parameters[FACTORS] ** -2
            elif family == "poisson":
                self.rates_ = parameters["rates"].copy()
            elif family == "multinomial":
                self.probs_[tuple(names)] = parameters["probs"].copy()
            else:
                probs = parameters["probs"]
                tables = probs.T if family == "bernoulli" else schema.levels.split(probs)
                self.probs_ |= dict(zip(names, map(np.ndarray.copy, tables), strict=True))

    def __sklearn_tags__(self) -> Tags:
        return tag_families(super().__sklearn_tags__(), self.families)


def _by_column(name: str, mapping: Any, keys: list[Any]) -> list[Any]:
    absent = [key for key in keys if not isinstance(mapping, Mapping) or key not in mapping]
    if absent:
        raise ValueError(f"{name} must map columns to arrays, but lacks {listing(absent):.400}")
    return [mapping[key] for key in keys]


def _as_means(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    means = as_floats(name, values, shape)
    refuse_where(name, means, ~np.isfinite(means), "it must be finite")
    return np.ascontiguousarray(means)


def _as_variances(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    variances = _as_means(name, values, shape)
    refuse_where(name, variances, variances <= 0, "it must be positive")
    return variances


@with_shared_docs
class Mixture(MixedColumns):
    """A mixture with a family for each column, and columns independent given the component.

    X may be an array, a dict of columns, or a pandas, Polars or Arrow table. Missing cells are
    summed out, except in multinomial counts.

    Parameters
    ----------
    {parameters}
    {mixed parameters}
    probs_prior : float, optional
        The concentration, 1 or more, of a symmetric Dirichlet prior on all probabilities.
    rates_prior : (float, float), optional
        The shape, 1 or more, and the rate of a Gamma prior on every rate.
    {unknown}

    Attributes
    ----------
    {mixed attributes}
    {attributes}

    Examples
    --------
    >>> X = {
    ...     "mass": [3.9, 4.1, 4.3, 28.0, 30.5, None],
    ...     "sound": ["purr", "purr", None, "bark", "bark", "bark"],
    ...     "walks": [0, 0, 1, 13, 15, 14],
    ... }
    >>> model = Mixture(2, {"walks": "poisson"}, random_state=0).fit(X)
    >>> model.families_
    {'mass': 'gaussian', 'sound': 'categorical', 'walks': 'poisson'}
    >>> model.impute(X)["mass"].round(2).tolist()
    [3.9, 4.1, 4.3, 28.0, 30.5, 29.25]
    """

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
        weights_prior: float | None = None,
        probs_prior: float | None = None,
        rates_prior: tuple[float, float] | None = None,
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
        self.weights_prior = weights_prior
        self.probs_prior, self.rates_prior = probs_prior, rates_prior
        self.random_state, self.warm_start, self.verbose = random_state, warm_start, verbose

    def _make_model(self) -> Model:
        check_number("weights_prior", self.weights_prior, 1, others=(None,))
        check_number("probs_prior", self.probs_prior, 1, others=(None,))
        rates = gamma_prior(self.rates_prior)
        return self._plain_model(self.weights_prior or 1.0, self.probs_prior, rates)

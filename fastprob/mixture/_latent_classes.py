"""Latent class analysis: mixtures of categorical answers, and of answers of 0 or 1."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._checks import (
    SUM_TOLERANCE,
    as_floats,
    as_nonnegative,
    as_probabilities,
    check_number,
    refuse_where,
)
from .._engine.em import Auto
from .._engine.model import Point
from .._families.bernoulli import Bernoulli
from .._families.categorical import Categorical, Levels
from .._schema import Schema
from ._counts import CountMixture, ProbabilityMixture
from ._docs import with_shared_docs
from ._tables import TableMixture


def as_chances(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Probabilities that need not sum to anything."""
    chances = as_nonnegative(name, values, shape)
    refuse_where(name, chances, chances > 1, "a probability cannot exceed 1")
    return chances


def as_distributions(
    name: str, tables: dict[Any, Any], n_components: int, levels: Levels
) -> np.ndarray:
    """Each column's (components, levels) table of probabilities, checked and laid end to end."""
    shapes = [(n_components, size) for size in levels.sizes.tolist()]
    if [getattr(table, "shape", None) for table in tables.values()] == shapes:
        # Fitted tables pass all at once. Only others need to be named one by one.
        probs = np.concatenate(list(tables.values()), axis=1)
        if probs.dtype == np.float64 and probs.size and probs.min() >= 0:
            totals = levels.totals(probs)
            if abs(totals - 1).max() <= SUM_TOLERANCE:
                return probs / totals
    return np.hstack(
        [
            (as_probabilities if shape[1] else as_floats)(f"{name}[{key!r:.60}]", table, shape)
            for (key, table), shape in zip(tables.items(), shapes, strict=True)
        ]
    )


@with_shared_docs
class CategoricalMixture(TableMixture, CountMixture):
    """Latent class analysis: each column is a categorical answer, independent given the class.

    Any values serve as categories, strings too. NaN, None, pd.NA and blank text are missing
    answers, and are summed out. X may be an array, or a pandas, Polars or Arrow table.

    Parameters
    ----------
    {parameters}
    probs_init : list of array_like of shape (n_components, n_categories), optional
        Each column's initial probabilities, in the order of `categories_`. If given, it
        is the only start.
    probs_prior : float, optional
        The concentration, 1 or more, of a symmetric Dirichlet prior on each distribution of
        answers. A little above 1 keeps estimates off the boundary.
    {unknown}

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's categories: sorted, unless the column has an order of its own.
    probs_ : list of ndarray of shape (n_components, n_categories)
        ``probs_[j][k, c]`` is the probability of ``categories_[j][c]`` in component k.
    {attributes}

    Examples
    --------
    >>> answers = [["yes", "yes", "often"]] * 6 + [["no", None, "never"]] * 3 + [["no"] * 3]
    >>> model = CategoricalMixture(2, random_state=0).fit(answers)
    >>> sorted(model.weights_.round(2).tolist())
    [0.4, 0.6]
    >>> model.impute([["no", None, None]])
    array([['no', 'no', 'never']], dtype=object)
    """

    _parameter_names = ("weights", "probs")

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        n_init: int | Auto = "auto",
        weights_init: ArrayLike | None = None,
        probs_init: Any = None,
        weights_prior: float | None = None,
        probs_prior: float | None = None,
        unknown: str = "error",
        fixed: tuple[str, ...] = (),
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.n_components, self.unknown, self.fixed = n_components, unknown, fixed
        self.tol, self.max_iter, self.n_init = tol, max_iter, n_init
        self.weights_init, self.probs_init = weights_init, probs_init
        self.weights_prior, self.probs_prior = weights_prior, probs_prior
        self.random_state, self.warm_start, self.verbose = random_state, warm_start, verbose

    def _declared_families(self) -> str:
        return "categorical"

    def _adopt(self, schema: Schema) -> None:
        super()._adopt(schema)
        self.categories_ = list(schema.categories)

    def _family(self) -> Categorical:
        check_number("probs_prior", self.probs_prior, 1, others=(None,))
        return Categorical(self._schema().levels, self.probs_prior)

    def _as_table(self, name: str, values: Any, shape: tuple[int, int]) -> np.ndarray:
        if not hasattr(values, "__len__") or len(values) != shape[1]:
            raise ValueError(
                f"{name} must hold an array of shape (n_components, n_categories) for each of "
                f"the {shape[1]} columns"
            )
        return as_distributions(name, dict(enumerate(values)), shape[0], self._schema().levels)

    def _store(self, point: Point) -> None:
        self.weights_ = point[0]["weights"]
        self.probs_ = [probs.copy() for probs in self._schema().levels.split(point[1]["probs"])]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = False
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


@with_shared_docs
class BernoulliMixture(TableMixture, ProbabilityMixture):
    """A mixture in which each column is 0 or 1, independent given the component.

    Missing cells are summed out. X may be dense or sparse, or a pandas, Polars or Arrow table.
    For any other coding of two answers, use `CategoricalMixture`.

    Parameters
    ----------
    {parameters}
    probs_init : array_like of shape (n_components, n_features), optional
        The initial probabilities of a 1. If given, it is the only start.
    probs_prior : float or (float, float), optional
        The parameters a and b, each 1 or more, of a Beta prior on every probability.

    Attributes
    ----------
    probs_ : ndarray of shape (n_components, n_features)
        The probability of a 1.
    {attributes}

    Examples
    --------
    >>> model = BernoulliMixture(2, random_state=0).fit([[1, 1, 1]] * 6 + [[0, 0, None]] * 4)
    >>> sorted(model.weights_.round(2).tolist()), round(model.log_likelihood_, 4)
    ([0.4, 0.6], -6.7301)
    """

    def _declared_families(self) -> str:
        return "bernoulli"

    def _as_table(self, name: str, values: Any, shape: tuple[int, int]) -> np.ndarray:
        return as_chances(name, values, shape)

    def _family(self) -> Bernoulli:
        if self.probs_prior is None:
            return Bernoulli()
        shape = (2,) if np.ndim(self.probs_prior) else ()
        prior = as_nonnegative("probs_prior", self.probs_prior, shape)
        refuse_where("probs_prior", prior, prior < 1, "below 1 the posterior has no mode")
        return Bernoulli(np.broadcast_to(prior, 2))

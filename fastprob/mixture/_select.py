"""Choosing the number of components."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from .. import _kernels
from .._checks import InvalidParameterError, as_generator, check_choice, check_number
from .._engine.faults import Infeasible
from .._engine.rows import Data
from .._engine.search import Search
from ._base import BaseMixture
from ._report.design import simulate
from ._report.fitted import has_collapsed, point_estimates
from ._report.render import Grid, as_html, as_text
from ._report.summary import criteria, total_entropy

# Each criterion's sign, such that the least is best.
SIGNS = {"bic": 1, "aic": 1, "icl": 1, "entropy": -1, "elbo": -1}
# A bootstrap stops once this many statistics reach the observed one (Besag and Clifford, 1991).
ENOUGH_EXCEEDANCES = 10
USUAL_DRAWS = 99
MOST_SIMULATED_CELLS = 100_000_000


class Selection(NamedTuple):
    """The result of `select`. It prints as a table.

    Attributes
    ----------
    best_ : mixture
        The chosen fit.
    table : structured ndarray
        A record for each number of components.

    Examples
    --------
    >>> from fastprob import PoissonMixture, select
    >>> result = select(PoissonMixture(random_state=0), [[0], [1], [9], [11]], 2)
    >>> result.best_.n_components, result.table["bic"].round(1).tolist()
    (2, [34.3, 21.6])
    """

    best_: BaseMixture
    table: np.ndarray

    def _grid(self) -> list[Grid]:
        lines = [
            [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in record]
            for record in self.table.tolist()
        ]
        title = f"{type(self.best_).__name__}: the best has n_components={self.best_.n_components}"
        return [Grid(title, self.table.dtype.names or (), lines, 0)]

    def __repr__(self) -> str:
        return as_text(self._grid(), ())

    def _repr_html_(self) -> str:
        return as_html(self._grid(), ())


def select(
    estimator: BaseMixture,
    X: Any,
    n_components: int | Iterable[int],
    criterion: str = "bic",
    *,
    sample_weight: ArrayLike | None = None,
    n_bootstrap: int | None = None,
    alpha: float = 0.05,
    random_state: Any = None,
) -> Selection:
    """Fit a mixture with each number of components, and choose among them.

    Parameters
    ----------
    estimator : mixture
        Its settings serve for every fit. It is left as it is.
    X : array_like of shape (n_samples, n_features)
    n_components : iterable of int, or int
        The numbers to try. One number means from 1 up to it.
    criterion : {"bic", "aic", "icl", "entropy", "elbo", "blrt"}, default="bic"
        The lowest BIC, AIC or ICL; the highest relative entropy; or, for variational models, the
        highest ELBO. "blrt" adds components for as long as the bootstrap likelihood-ratio test
        finds the gain significant. A fit with a collapsed component is chosen only if all are.
    sample_weight : array_like of shape (n_samples,), optional
        How many times each row was seen.
    n_bootstrap : int, optional
        The most data sets to draw for each test: by default 99 for "blrt", and otherwise none.
    alpha : float, default=0.05
        The level of the tests.
    random_state : int, Generator or RandomState, optional
        Seeds the bootstrap. By default it is the estimator's.

    Returns
    -------
    best_ : mixture
        The chosen model, fitted.
    table : structured ndarray
        A record for each fit: ``n_components``, ``n_parameters``, ``log_likelihood``, ``aic``,
        ``bic``, ``icl``, ``entropy``, ``converged`` and ``collapsed``; ``elbo`` for variational
        models; and with a bootstrap, the ``likelihood_ratio`` statistic against the record before
        and its ``p_value``. `pandas.DataFrame` takes it as it is.

    Examples
    --------
    >>> from fastprob.mixture import PoissonMixture
    >>> counts = [[0], [1], [1], [2], [19], [20], [22], [25]]
    >>> best, table = select(PoissonMixture(random_state=0), counts, [1, 2, 3])
    >>> best.n_components, table["bic"].round(1).tolist()
    (2, [124.1, 47.3, 51.5])
    """
    if not isinstance(estimator, BaseMixture):
        raise InvalidParameterError(f"estimator must be a fastprob mixture, not {estimator!r}")
    check_choice("criterion", criterion, (*SIGNS, "blrt"))
    check_number("alpha", alpha, 0, most=1, exclusive=True)
    n_draws = USUAL_DRAWS * (criterion == "blrt") if n_bootstrap is None else n_bootstrap
    check_number("n_bootstrap", n_draws, 0, whole=True)
    if criterion == "blrt" and alpha * (n_draws + 1) < 1:
        raise InvalidParameterError(
            f"n_bootstrap={n_draws} is too few for any p-value to reach alpha={alpha}"
        )
    rng = as_generator(estimator.random_state if random_state is None else random_state)

    fits, records = [], []
    for size in _sizes(n_components):
        fit = clone(estimator).set_params(n_components=size).fit(X, sample_weight=sample_weight)
        if criterion == "elbo" and not hasattr(fit, "elbo_"):
            raise InvalidParameterError(
                "criterion='elbo' needs BayesianMixture or BayesianGaussianMixture"
            )
        fits.append(fit)
        records.append(_describe(fit, fit._read_data(X, sample_weight, None, reset=False)))
    if n_draws:
        records[0] |= {"likelihood_ratio": np.nan, "p_value": np.nan}
        for (null, other), (before, record) in zip(pairwise(fits), pairwise(records), strict=True):
            ratio = 2 * (record["log_likelihood"] - before["log_likelihood"])
            p_value = _bootstrap_p_value(null, other, ratio, n_draws, rng)
            record |= {"likelihood_ratio": ratio, "p_value": p_value}
    fields = [(name, np.asarray(value).dtype) for name, value in records[0].items()]
    table = np.array([tuple(record.values()) for record in records], fields)
    if table["collapsed"][1:].all() and len(table) > 2:
        warnings.warn(
            "Every larger fit has a component that collapsed onto one value of a column, so the "
            "criteria cannot choose. If a column is rounded or discrete, use Mixture, or set "
            "reg_covar to about a sixth of the square of its step.",
            stacklevel=2,
        )
    return Selection(fits[_choose(table, criterion, alpha)], table)


def _sizes(n_components: Any) -> list[int]:
    most = _kernels.sweep.MAX_COMPONENTS
    if not isinstance(n_components, Iterable):
        check_number("n_components", n_components, 1, most=most, whole=True)
        return list(range(1, n_components + 1))
    sizes = list(n_components)
    for size in sizes:
        check_number("each of n_components", size, 1, most=most, whole=True)
    if not sizes:
        raise InvalidParameterError("n_components is empty, so there is nothing to choose from")
    return sorted(set(map(int, sizes)))


def _describe(fit: BaseMixture, data: Data) -> dict[str, Any]:
    model, point = point_estimates(*fit._fitted())
    totals = data.reduce(partial(model.gather, _kernels.sweep.OBJECTIVE, point))
    size, n_rows = fit.n_components, float(totals.counts.sum())
    entropy = total_entropy(model, point, data)
    return {
        "n_components": size,
        **criteria(totals.log_likelihood, fit._n_parameters(), n_rows, size, entropy),
        **({"elbo": fit.elbo_} if hasattr(fit, "elbo_") else {}),
        "converged": fit.converged_,
        "collapsed": has_collapsed(model, point),
    }


def _choose(table: np.ndarray, criterion: str, alpha: float) -> int:
    if criterion == "blrt":
        is_gain = (table["p_value"][1:] <= alpha) & ~table["collapsed"][1:]
        return int(np.append(is_gain, False).argmin())
    return int(np.lexsort((SIGNS[criterion] * table[criterion], table["collapsed"]))[0])


def _bootstrap_p_value(
    null: BaseMixture, other: BaseMixture, observed: float, n_draws: int, rng: np.random.Generator
) -> float:
    """How often data drawn from `null`, with the real data's gaps, favours `other` as much."""
    model, point = point_estimates(*null._fitted())
    n_rows = round(null._design["n_rows"])
    if not other.n_components <= n_rows <= MOST_SIMULATED_CELLS / null.n_features_in_:
        raise ValueError(
            f"the bootstrap cannot draw {n_rows:,} rows, the sum of the weights: it needs one for "
            f"each component, and at most {MOST_SIMULATED_CELLS:,} cells"
        )
    n_reached = 0
    for draw in range(1, n_draws + 1):
        components = rng.choice(null.n_components, n_rows, p=point[0]["weights"])
        data = simulate(model, point, null._design, components, rng).collapsed()
        try:
            ratio = 2 * (_refit(other, data, rng) - _refit(null, data, rng))
        except Infeasible:
            ratio = np.inf  # An unbounded likelihood.
        n_reached += max(ratio, 0) >= observed - 1e-6
        if n_reached == ENOUGH_EXCEEDANCES:
            return n_reached / draw
    return (n_reached + 1) / (n_draws + 1)


def _refit(fit: BaseMixture, data: Data, rng: np.random.Generator) -> float:
    """The log-likelihood that the same settings reach on other data. `fit` is not changed."""
    search = Search(fit._make_model(), data, fit.tol, fit.max_iter)
    model, point = point_estimates(search.model, fit._search(search, rng).point)
    return data.reduce(partial(model.gather, _kernels.sweep.OBJECTIVE, point)).log_likelihood

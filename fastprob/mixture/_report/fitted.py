"""From an estimator to its reports. `BaseMixture` calls these."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _kernels
from ..._engine.model import Family, Model, Parameters, Point
from ..._engine.rows import Data
from ..._families.bernoulli import Bernoulli
from ..._families.categorical import Categorical
from ..._families.gaussian import AT_THE_FLOOR, FACTORS, Gaussian
from ..._families.gaussian_forms import Full, Spherical, Tied
from ..._families.gaussian_variational import VariationalGaussian
from ..._families.normal_columns import NormalColumns, VariationalNormalColumns
from ..._families.poisson import Poisson
from ..._families.variational_counts import VariationalCounts
from ..._families.variational_weights import VariationalWeights
from ..._families.weights import Weights
from ..._schema import as_table
from . import estimates, summary
from .design import Design, describe, some_rows, table_fit
from .impute import find_patches, patched
from .information import Information

if TYPE_CHECKING:
    from .._base import BaseMixture

# G-squared needs the table of distinct rows. A fit makes it only where that costs next to nothing.
MOST_CELLS_IN_A_FIT, MOST_CELLS_ON_REQUEST = 200_000, 50_000_000
TINY_FLOOR = 1e-3  # of a column's variance


def point_estimates(model: Model, point: Point) -> tuple[Model, Point]:
    """The mixture at its posterior means, if it is variational, and otherwise as it is."""
    mixing, families, point = model.mixing, list(model.families), list(point)
    if isinstance(mixing, VariationalWeights):
        point[0] = {"weights": mixing.mean(point[0])}
        mixing = Weights()
    for index, family in enumerate(families, 1):
        if isinstance(family, VariationalCounts):
            families[index - 1], point[index] = family.plain, family.mean(point[index])
        elif isinstance(family, VariationalGaussian | VariationalNormalColumns):
            families[index - 1] = Gaussian(family.form, family.scales, family.reg_covar)
            point[index] = {name: point[index][name] for name in ("means", FACTORS)}
    return Model(mixing, tuple(families), model.fixed), point


def has_collapsed(model: Model, point: Point) -> bool:
    """Whether some variance is no more than a tiny floor, to which the likelihood owes its height.

    The search lets a component settle on one value of a discrete column. A report must say so.
    """
    for family, parameters in zip(model.families, point[1:], strict=True):
        if isinstance(family, Gaussian):
            form, floors = family.form, family.floors
            variances = form.pivots(form.covariances(parameters[FACTORS]), len(floors))
            is_tiny = floors <= TINY_FLOOR * family.scales.variances
            if ((variances <= AT_THE_FLOOR * floors) & is_tiny).any():
                return True
    return model.is_degenerate(point)


def remember(model: Model, point: Point, data: Data, n_columns: int) -> Design:
    """What a fit keeps for `report`."""
    model, point = point_estimates(model, point)
    design = describe(model, data, n_columns)
    most_rows = MOST_CELLS_IN_A_FIT // n_columns
    return design | {"table": _table_fit(model, point, data, most_rows, design["unobserved"])}


def unobserved(estimator: BaseMixture) -> list[tuple[int, int]]:
    """The (block, column) of each numeric column in which the fit met only gaps."""
    return getattr(estimator, "_design", {}).get("unobserved", [])


def n_parameters(estimator: BaseMixture) -> int:
    """The free parameters, without those of a column that has no data and stands alone."""
    model, point = point_estimates(*estimator._fitted())
    total = model.n_free(point)
    for block, _ in unobserved(estimator):
        family, parameters = model.families[block], point[1 + block]
        if isinstance(family, Bernoulli | Poisson | NormalColumns):
            total -= len(point[0]["weights"]) * len(parameters.keys() - model.fixed)
    return total


def _table_fit(
    model: Model, point: Point, data: Data, most_rows: int, empty: list[tuple[int, int]]
) -> dict[str, float] | None:
    if data.n_rows > most_rows or not _is_table(model):
        return None
    return table_fit(model, point, some_rows(data, most_rows), empty)


def _is_table(model: Model) -> bool:
    return all(isinstance(family, Categorical | Bernoulli) for family in model.families)


def report(estimator: BaseMixture, X: Any, sample_weight: Any, labels: Any) -> summary.Summary:
    model, point = point_estimates(*estimator._fitted())
    weights, n_columns = point[0]["weights"], estimator.n_features_in_
    design: Design
    data, entropy = None, None
    if X is not None:
        data = estimator._read_data(X, sample_weight, labels, reset=False).collapsed()
        totals = data.reduce(partial(model.gather, _kernels.sweep.OBJECTIVE, point))
        log_likelihood = totals.log_likelihood
        entropy = summary.total_entropy(model, point, data)
        table = _table_fit(
            model, point, data, MOST_CELLS_ON_REQUEST // n_columns, unobserved(estimator)
        )
        design = {"n_rows": float(totals.counts.sum()), "table": table}
    elif sample_weight is None and labels is None and hasattr(estimator, "_design"):
        design, log_likelihood = estimator._design, estimator.log_likelihood_
    else:
        raise ValueError("summary needs X to go with sample_weight or labels, or without `fit`")

    n_rows, n_free = design["n_rows"], n_parameters(estimator)
    statistics = {"n_rows": n_rows}
    statistics |= summary.criteria(log_likelihood, n_free, n_rows, len(weights), entropy)
    notes = _notes_on_the_fit(estimator, model, point)
    if hasattr(estimator, "elbo_"):
        statistics["elbo"] = estimator.elbo_
    if design["table"] is not None:
        statistics |= summary.table_statistics(design["table"], n_free)
        notes += summary.table_notes(design["table"], statistics)
    elif _is_table(model):
        notes.append(
            "There is no G-squared, which needs dense, complete rows that repeat"
            + ("." if X is not None else ", and for large data summary(X).")
        )
    if len(getattr(estimator, "start_objectives_", ())):
        statistics |= summary.start_statistics(estimator.start_objectives_)
        if estimator.n_init == "auto" and statistics["n_starts"] > statistics["n_starts_at_best"]:
            notes.append("Starts that lagged were stopped early; a numeric n_init finishes all.")
        elif statistics["n_starts_at_best"] == 1 and len(weights) > 1:
            notes.append("Only one start reached this optimum, so others may find a better one.")

    schema = estimator._schema()
    blocks = [
        _estimates(family, parameters, names, schema.categories)
        for family, parameters, names in zip(
            model.families, point[1:], schema.group_names, strict=True
        )
    ]
    title = f"{type(estimator).__name__} with {len(weights)} component{'s' * (len(weights) > 1)}"
    # A prior leaves up to about a row's weight in a component that has none.
    empty_count = 1.5 if hasattr(estimator, "elbo_") else 0.5
    information = Information(model, point, weights, blocks, design, empty_count)
    return summary.summarise(title, information, data, statistics, notes)


def _notes_on_the_fit(estimator: BaseMixture, model: Model, point: Point) -> list[str]:
    notes = []
    if hasattr(estimator, "elbo_"):
        notes.append("Estimates are posterior means. Their standard errors leave out the prior.")
    elif model.penalty(point):
        notes.append("Estimates are posterior modes. Their standard errors leave out the prior.")
    if not getattr(estimator, "converged_", True):
        notes.append("EM did not converge, so these figures may be far from their final values.")
    if has_collapsed(model, point):
        notes.append("A component has collapsed onto one value: its variance is on the boundary.")
    return notes


def _estimates(
    family: Family, parameters: Parameters, names: list[Any], categories: list[np.ndarray]
) -> estimates.Estimates:
    if isinstance(family, Gaussian):
        form, means = family.form, parameters["means"]
        spreads = form.covariances(parameters[FACTORS])
        if isinstance(form, Full):
            covariances = np.broadcast_to(spreads, (*means.shape, len(names)))
            return estimates.JointNormal(means, covariances, names, isinstance(form, Tied))
        variances = np.broadcast_to(spreads.reshape(len(means), -1), means.shape)
        return estimates.Normals(means, variances, names, isinstance(form, Spherical))
    if isinstance(family, Poisson):
        return estimates.Rates(parameters["rates"], names)
    if isinstance(family, Categorical):
        return estimates.Answers(parameters["probs"], names, categories)
    kind = estimates.Coins if isinstance(family, Bernoulli) else estimates.Outcomes
    return kind(parameters["probs"], names)


def impute(estimator: BaseMixture, X: Any, rng: np.random.Generator | None) -> Any:
    model, point = point_estimates(*estimator._fitted())
    schema, table = estimator._schema(), as_table(X)
    rows = schema.rows(table, getattr(estimator, "unknown", "error"), type(estimator).__name__)
    # The fit knows nothing of a column that it never saw, so those gaps stay.
    positions = schema.positions_in(table)
    skipped = {positions[schema.groups[b].columns[j]] for b, j in unobserved(estimator)}
    patches = find_patches(model, point, schema, table, rows, rng)
    return patched(X, table, [patch for patch in patches if patch.position not in skipped])

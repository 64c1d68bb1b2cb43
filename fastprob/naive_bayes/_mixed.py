"""Naive Bayes for tables whose columns are of different kinds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._checks import as_floats, as_nonnegative, check_choice, check_number
from .._engine.rows import Rows
from .._frames import Table, label_codes, plain_values
from .._schema import Schema, as_table
from . import _scorers, _statistics
from ._discrete import SmoothedNB
from ._statistics import Moments


class NaiveBayes(SmoothedNB):
    """Naive Bayes with a family for each column. No answer depends on a column's units.

    X may be a pandas, Polars or Arrow frame, a dict of columns, an array or a list of rows.
    Named columns are matched by name. Gaps are summed out, except in multinomial counts.

    Parameters
    ----------
    families : str or mapping, optional
        One of "gaussian", "poisson", "bernoulli", "categorical" and "multinomial" for all
        columns, or a mapping to those from columns or tuples of columns. Of the rest, numbers
        are Gaussian, booleans Bernoulli, and text categorical.
    alpha : float, default=1.0
        Pseudo-counts added to each outcome. A Poisson rate gains `alpha` rows at the column's mean.
    var_smoothing : float, default=1e-9
        This fraction of a Gaussian column's own variance is added to its variance in each class.
    fit_prior : bool, default=True
        Whether the prior follows the classes' shares of the data, or is uniform.
    class_prior : array-like of shape (n_classes,), optional
        The classes' prior probabilities, whatever `fit_prior` says.
    unknown : {"error", "ignore"}, default="error"
        Whether a category that no fit has seen is an error in prediction, or a gap.

    Attributes
    ----------
    families_ : dict
        Each column's family, by name. The attributes below list a family's columns in this order.
    means_, variances_ : ndarray of shape (n_classes, n_gaussian_columns)
    rates_ : ndarray of shape (n_classes, n_poisson_columns)
    bernoulli_log_prob_ : ndarray of shape (n_classes, n_bernoulli_columns)
    categories_ : list of ndarray
        The sorted categories of each categorical column.
    category_log_prob_ : list of ndarray of shape (n_classes, n_categories)
    multinomial_log_prob_ : list of ndarray of shape (n_classes, n_outcomes)
        One for each multinomial, with its columns in the order that `families` gave.
    {attributes}

    Examples
    --------
    >>> from fastprob.naive_bayes import NaiveBayes
    >>> X = {"mass": [4.1, 3.9, 30, 24], "sound": ["purr", None, "bark", "bark"]}
    >>> model = NaiveBayes().fit(X, ["cat", "cat", "dog", "dog"])
    >>> model.families_
    {'mass': 'gaussian', 'sound': 'categorical'}
    >>> model.predict([{"sound": "bark", "mass": None}]).tolist()
    ['dog']
    """

    _caches = ("_schema_cache",)
    _schema_cache: Schema | None = None
    _schema_state: dict[str, Any]
    # Statistics by family. Gaussian, Poisson and Bernoulli columns have one array whose last axis
    # is the columns; categorical columns and multinomials have an array each.
    _totals: dict[str, list[np.ndarray]]

    def __init__(
        self,
        families: Any = None,
        *,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        fit_prior: bool = True,
        class_prior: Any = None,
        unknown: str = "error",
    ) -> None:
        self.families, self.unknown = families, unknown
        self.alpha, self.var_smoothing = alpha, var_smoothing
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        only = self.families if isinstance(self.families, str) else None
        tags.input_tags.string = only in (None, "categorical")
        tags.input_tags.allow_nan = only != "multinomial"
        tags.input_tags.categorical = only == "categorical"
        tags.input_tags.sparse = only in ("poisson", "bernoulli", "multinomial")
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = tags.input_tags.sparse
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("alpha", self.alpha, 0)
        check_number("var_smoothing", self.var_smoothing, 0)
        check_choice("unknown", self.unknown, ("error", "ignore"))

    @property
    def _schema(self) -> Schema:
        if self._schema_cache is None:
            self._schema_cache = Schema(**self._schema_state)
        return self._schema_cache

    def _adopt(self, schema: Schema) -> None:
        self._schema_cache, self._schema_state = schema, schema.state()
        self.families_ = dict(zip(schema.names, schema.families, strict=True))
        self.categories_ = list(schema.categories)

    def _read(self, X: Any, reset: bool = False) -> Rows:
        table = as_table(X)
        if reset:
            self._adopt(Schema.learn(table, self.families))
            self._schema.describe_to(self)
        return self._schema.rows(table, self.unknown, type(self).__name__)

    def _read_more(self, X: Any) -> Rows:
        """A batch may bring new categories, or the first values of a column."""
        table, old = as_table(X), self._schema
        if old.categories or old.undecided:
            new = old.merged(Schema.learn(table, _settled_families(old, table)))
            self._totals = _realign(self._totals, old, new, len(self.classes_))
            self._adopt(new)
        return self._read(table)

    def _absorb(self, rows: Rows, first: bool) -> None:
        schema, n_classes = self._schema, len(self.classes_)
        assert rows.column_names is not None
        totals: dict[str, list[np.ndarray]] = {}
        parts = {}
        for group, block, names in zip(schema.groups, rows.blocks, rows.column_names, strict=True):
            part = parts[group.family] = replace(rows, blocks=(block,), column_names=(names,))
            counts, sums = _gather(group.family, part, n_classes, schema.n_levels)
            totals.setdefault(group.family, []).extend(sums)
        self._totals = totals if first else _add(self._totals, totals)
        self._count_classes(counts, first)
        self._estimate()
        if "gaussian" in parts:
            _statistics.check_variances(self.means_, self.variances_, parts["gaussian"])

    def _estimate(self) -> None:
        totals, alpha = self._totals, float(self.alpha)
        none = np.empty((len(self.classes_), 0))
        self.means_ = self.variances_ = self.rates_ = self.bernoulli_log_prob_ = none
        for state in totals.get("gaussian", []):
            moments = Moments(*state)
            pooled = moments.pooled()
            self.means_, variances = moments.estimates(np.ones(len(self.classes_)))
            with np.errstate(invalid="ignore"):  # An overflow is refused afterwards.
                self.variances_ = variances + self.var_smoothing * pooled.variances
        for observed, sums in totals.get("poisson", []):
            self.rates_ = _statistics.poisson_rates(sums, observed, alpha)
        for observed, ones in totals.get("bernoulli", []):
            self.bernoulli_log_prob_ = _statistics.bernoulli_log_probs(ones, observed, alpha)
        self.category_log_prob_, self.multinomial_log_prob_ = (
            [_statistics.log_shares(counts, alpha) for counts in totals.get(family, [])]
            for family in ("categorical", "multinomial")
        )

    def _scorers(self, absolute: bool) -> list[_scorers.Scorer]:
        scorers, multinomials = [], iter(self.multinomial_log_prob_)
        for family, _ in self._schema.groups:
            if family == "gaussian":
                scorer = _scorers.gaussian(self.means_, self.variances_)
            elif family == "poisson":
                rates = as_nonnegative("rates_", self.rates_, (None, None))
                scorer = _scorers.poisson(rates, absolute)
            elif family == "bernoulli":
                table = as_floats("bernoulli_log_prob_", self.bernoulli_log_prob_, (None, None))
                scorer = _scorers.bernoulli(table)
            elif family == "categorical":
                scorer = _scorers.categorical(self.category_log_prob_, True, False)
            else:
                table = as_floats("multinomial_log_prob_", next(multinomials, None), (None, None))
                scorer = _scorers.multinomial(table, absolute, coefficient=True)
            scorers.append(scorer)
        return scorers

    def _block_positions(self) -> Sequence[Any]:
        return [group.columns for group in self._schema.groups]

    def _feature_names(self) -> list[Any]:
        return list(self._schema.names)


def _gather(
    family: str, rows: Rows, n_classes: int, n_levels: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The classes' weights, and one block's entries in the totals."""
    if family == "gaussian":
        totals = rows.reduce(partial(_statistics.gather_moments, n_classes))
        return totals.counts, [totals.moments.state()]
    gather = {
        "poisson": partial(_statistics.gather_poisson, n_classes),
        "bernoulli": partial(_statistics.gather_binary, n_classes, None, False),
        "categorical": partial(_statistics.gather_categories, n_classes, n_levels, True),
        "multinomial": partial(_statistics.gather_counts, n_classes),
    }[family]
    statistics = rows.reduce(gather)
    if family in ("poisson", "bernoulli"):
        return statistics.counts, [np.array(np.broadcast_arrays(*statistics.sums))]
    return statistics.counts, statistics.sums


def _add(
    earlier: dict[str, list[np.ndarray]], later: dict[str, list[np.ndarray]]
) -> dict[str, list[np.ndarray]]:
    return {
        family: [
            (Moments(*old) + Moments(*new)).state() if family == "gaussian" else old + new
            for old, new in zip(earlier[family], arrays, strict=True)
        ]
        for family, arrays in later.items()
    }


def _settled_families(schema: Schema, table: Table) -> dict[Any, str]:
    """The families that earlier batches fixed, under the names that `table` has for them."""
    names = [table.names[position] for position in schema.positions_in(table)]
    families: dict[Any, str] = {
        tuple(names[column] for column in columns): "multinomial" for columns in schema.multinomials
    }
    for column, family in enumerate(schema.families):
        if family != "multinomial" and column not in schema.undecided:
            families[names[column]] = family
    return families


def _realign(
    totals: dict[str, list[np.ndarray]], old: Schema, new: Schema, n_classes: int
) -> dict[str, list[np.ndarray]]:
    """The totals under a grown schema, with zeros for its new columns and categories."""
    result = {"multinomial": totals.get("multinomial", []), "categorical": []}
    for family, n_parts in [("gaussian", 3), ("poisson", 2), ("bernoulli", 2)]:
        before, after = old.columns_of(family), new.columns_of(family)
        result[family] = [np.zeros((n_parts, n_classes, len(after)))]
        if before:
            kept, arrived = np.isin(before, after), np.isin(after, before)
            result[family][0][..., arrived] = totals[family][0][..., kept]
    earlier = zip(old.categories, totals.get("categorical", []), strict=True)
    by_column = dict(zip(old.columns_of("categorical"), earlier, strict=True))
    for column, labels in zip(new.columns_of("categorical"), new.categories, strict=True):
        counts = np.zeros((n_classes, len(labels)))
        if column in by_column:
            codes, (old_labels, old_counts) = label_codes(labels), by_column[column]
            counts[:, [codes[label] for label in plain_values(old_labels)]] = old_counts
        result["categorical"].append(counts)
    return result

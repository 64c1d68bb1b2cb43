"""Naive Bayes for tables whose columns are of different kinds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from .._categories import warn_of_look_alikes
from .._checks import as_floats, as_nonnegative, check_choice, check_number
from .._engine.rows import Rows
from .._frames import label_codes, plain_values
from .._schema import KeepsSchema, Schema, as_table, tag_families
from . import _moments, _scorers, _statistics
from ._discrete import SmoothedNB

NUMERIC_PARTS = {"gaussian": 3, "poisson": 2, "bernoulli": 2}  # statistics for each column


class NaiveBayes(KeepsSchema, SmoothedNB):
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
        Each categorical column's categories: sorted, unless it has an order of its own.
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

    # Statistics by family. Gaussian, Poisson and Bernoulli columns have one array whose last axis
    # is the columns; categorical columns and multinomials have an array each.
    _totals: dict[str, list[np.ndarray]]
    _by_class = ("class_count_", "_totals")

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
        tags = tag_families(super().__sklearn_tags__(), self.families)
        tags.classifier_tags.poor_score = tags.input_tags.sparse
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("alpha", self.alpha, 0)
        check_number("var_smoothing", self.var_smoothing, 0)
        check_choice("unknown", self.unknown, ("error", "ignore"))

    def _set_classes(self, classes: np.ndarray) -> None:
        super()._set_classes(classes)
        if classes.dtype.kind == "U":
            warn_of_look_alikes("y", classes.tolist())

    def _adopt(self, schema: Schema) -> None:
        super()._adopt(schema)
        self.families_ = dict(zip(schema.names, schema.families, strict=True))
        self.categories_ = list(schema.categories)

    def _read(self, X: Any, reset: bool = False) -> Rows:
        table = as_table(X)
        if reset:
            self._adopt(Schema.learn(table, self.families))
        return self._schema().rows(table, self.unknown, type(self).__name__)

    def _read_more(self, X: Any) -> Rows:
        """A batch may bring new categories, or the first values of a column."""
        table, old = as_table(X), self._schema()
        if old.categories or old.undecided:
            self._adopt(old.grown(table, type(self).__name__))
        return self._read(table)

    def _count(self, rows: Rows) -> None:
        schema, n_classes = self._schema(), len(self.classes_)
        assert rows.column_names is not None
        totals: dict[str, list[np.ndarray]] = {}
        for group, block, names in zip(schema.groups, rows.blocks, rows.column_names, strict=True):
            part = replace(rows, blocks=(block,), column_names=(names,))
            counts, sums = _gather(group.family, part, n_classes, schema.n_levels)
            totals.setdefault(group.family, []).extend(sums)
        self.class_count_, self._totals = counts.copy(), totals

    def _merge(self, later: Self) -> None:
        self._add(later)  # Its schemas match the columns, by name.

    def _add(self, later: Self) -> None:
        ours, theirs = self._totals, later._totals
        if later._schema() is not self._schema():
            schema, n_classes = self._schema() + later._schema(), len(self.classes_)
            ours = _realign(ours, self._schema(), schema, n_classes)
            theirs = _realign(theirs, later._schema(), schema, n_classes)
            self._adopt(schema)
        self.class_count_, self._totals = self.class_count_ + later.class_count_, _add(ours, theirs)

    def _estimate(self) -> None:
        super()._estimate()
        totals, alpha = self._totals, float(self.alpha)
        none = np.empty((len(self.classes_), 0))
        self.means_ = self.variances_ = self.rates_ = self.bernoulli_log_prob_ = none
        for moments in totals.get("gaussian", []):
            pooled = _moments.variances_of(_moments.pool(moments))
            self.means_, variances = _moments.estimate(moments, np.ones(len(self.classes_)))
            with np.errstate(invalid="ignore"):  # An overflow is refused afterwards.
                self.variances_ = variances + self.var_smoothing * pooled
            _moments.check_variances(self.means_, self.variances_, self._schema().group_names[-1])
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
        for family, _ in self._schema().groups:
            if family == "gaussian":
                scorer = _scorers.gaussian(self.means_, self.variances_)
            elif family == "poisson":
                rates = as_nonnegative("rates_", self.rates_, (len(self.classes_), None))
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
        return [group.columns for group in self._schema().groups]

    def _feature_names(self) -> list[Any]:
        return list(self._schema().names)


def _gather(
    family: str, rows: Rows, n_classes: int, n_levels: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The classes' weights, and one block's entries in the totals."""
    if family == "gaussian":
        counts, moments = _moments.gather_moments(n_classes, rows)
        return counts, [moments]
    gather = {
        "poisson": partial(_statistics.gather_poisson, n_classes),
        "bernoulli": partial(_statistics.gather_binary, n_classes, None, False),
        "categorical": partial(_statistics.gather_categories, n_classes, n_levels, True),
        "multinomial": partial(_statistics.gather_counts, n_classes),
    }[family]
    statistics = gather(rows)
    if family in ("poisson", "bernoulli"):
        return statistics.counts, [np.array(np.broadcast_arrays(*statistics.sums))]
    return statistics.counts, statistics.sums


def _add(
    earlier: dict[str, list[np.ndarray]], later: dict[str, list[np.ndarray]]
) -> dict[str, list[np.ndarray]]:
    return {
        family: [
            _moments.merge(old, new) if family == "gaussian" else old + new
            for old, new in zip(earlier[family], arrays, strict=True)
        ]
        for family, arrays in later.items()
    }


def _realign(
    totals: dict[str, list[np.ndarray]], old: Schema, new: Schema, n_classes: int
) -> dict[str, list[np.ndarray]]:
    """The totals under a grown schema, in its order, with zeros for what it has gained."""
    moved = new.positions_in(old)  # each of its columns' old place
    result: dict[str, list[np.ndarray]] = {"multinomial": [], "categorical": []}
    for columns, before, counts in zip(
        new.multinomials, old.multinomials, totals.get("multinomial", []), strict=True
    ):
        places = {column: place for place, column in enumerate(before)}
        result["multinomial"].append(
            counts[:, [places[moved[column]] for column in columns]].copy()
        )

    earlier = {
        column: (family, totals[family][0][..., place])
        for family in NUMERIC_PARTS
        for place, column in enumerate(old.columns_of(family))
    }
    for family, n_parts in NUMERIC_PARTS.items():
        if columns := new.columns_of(family):
            result[family] = [np.zeros((n_parts, n_classes, len(columns)))]
        for place, column in enumerate(columns):
            was, sums = earlier[moved[column]]
            if was == family:
                result[family][0][..., place] = sums
            elif (was, family) == ("bernoulli", "gaussian"):
                observed, ones = sums
                means = ones / np.where(observed > 0, observed, 1)
                result[family][0][..., place] = observed, means, ones * (1 - means)

    tables = zip(old.categories, totals.get("categorical", []), strict=True)
    by_column = dict(zip(old.columns_of("categorical"), tables, strict=True))
    for column, labels in zip(new.columns_of("categorical"), new.categories, strict=True):
        counts = np.zeros((n_classes, len(labels)))
        if moved[column] in by_column:
            codes, (old_labels, old_counts) = label_codes(labels), by_column[moved[column]]
            counts[:, [codes[label] for label in plain_values(old_labels)]] = old_counts
        result["categorical"].append(counts)
    return result

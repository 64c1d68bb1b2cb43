"""One description of every mixture and naive Bayes classifier, from their public attributes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import mixture, naive_bayes
from .._frames import read_table
from .._schema import Schema
from ._canvas import colours, percent, shorten

GAUSSIAN_MIXTURES = mixture.GaussianMixture, mixture.BayesianGaussianMixture


@dataclass
class Group:
    """Columns of one family. A categorical column is a group, with an entry for each level."""

    family: str
    positions: Sequence[int]
    means: np.ndarray  # (components, entries): a normal's mean, a rate, or a probability
    normal_variances: np.ndarray | None = None
    levels: Sequence[Any] = ()

    @property
    def variances(self) -> np.ndarray:
        if self.normal_variances is not None:
            return self.normal_variances
        return self.means if self.family == "poisson" else self.means * (1 - self.means)


class Components:
    """A model's components or classes. `shown` are those of at least `min_weight`."""

    def __init__(self, model: Any, min_weight: float | None) -> None:
        if not hasattr(model, "predict_proba"):
            raise TypeError(_wrong_type(model))
        check_is_fitted(model)
        self.model = model
        self.columns = list(
            getattr(model, "families_", getattr(model, "feature_names_in_", ()))
        ) or list(range(model.n_features_in_))
        self.groups = [group for group in _groups(model, self.columns) if len(group.positions)]
        if is_classifier := hasattr(model, "classes_"):
            self.weights = model.class_count_ / model.class_count_.sum()
            if hasattr(model, "class_prior_"):
                self.weights = model.class_prior_
            elif not isinstance(model, naive_bayes.ComplementNB):  # It uses no prior.
                self.weights = np.exp(model.class_log_prior_)
        else:
            self.weights = np.asarray(model.weights_)
        self.labels = model.classes_ if is_classifier else range(len(self.weights))
        if min_weight is None:  # Only variational Bayes leaves components empty.
            min_weight = min(0.005, 0.1 / len(self.weights)) * hasattr(model, "elbo_")
        self.shown = np.flatnonzero(self.weights >= min_weight).tolist()
        if not self.shown:
            raise ValueError(f"min_weight={min_weight!r} is above every weight")
        self.colours = dict(zip(self.shown, colours(len(self.shown)), strict=True))

    def title(self, k: int) -> str:
        return f"{shorten(self.labels[k], 24)} ({percent(self.weights[k])})"

    def notes(self) -> list[str]:
        n_hidden = len(self.weights) - len(self.shown)
        return [f"{n_hidden} of {len(self.weights)} components too light to draw"] * (n_hidden > 0)

    def find(self, position: int) -> tuple[Group, int]:
        """A column's group, and its first entry there."""
        for group in self.groups:
            if position in group.positions:
                return group, group.positions.index(position)
        raise ValueError(f"the model has seen no value in the column {self.columns[position]!r}")

    def covariances(self, pair: Sequence[int]) -> np.ndarray:
        """(components, 2, 2) for two Gaussian columns."""
        if getattr(self.model, "covariance_type", None) in ("full", "tied"):
            chosen = np.asarray(self.model.covariances_)[..., pair, :][..., pair]
            return np.broadcast_to(chosen, (len(self.weights), 2, 2))
        variances = [group.variances[:, entry] for group, entry in map(self.find, pair)]
        return np.transpose(variances)[:, None] * np.eye(2)


def _wrong_type(model: Any) -> str:
    return f"model must be one of fastprob's mixtures or classifiers, not of {type(model)}"


def _groups(model: Any, columns: list[Any]) -> Iterator[Group]:
    every = range(len(columns))
    if isinstance(model, GAUSSIAN_MIXTURES):
        spread = np.asarray(model.covariances_)
        if model.covariance_type in ("full", "tied"):
            spread = spread.diagonal(axis1=-2, axis2=-1)
        elif model.covariance_type == "spherical":
            spread = spread[:, None]
        yield Group("gaussian", every, model.means_, np.broadcast_to(spread, model.means_.shape))
    elif isinstance(model, naive_bayes.GaussianNB):
        yield Group("gaussian", every, model.theta_, model.var_)
    elif isinstance(model, mixture.PoissonMixture):
        yield Group("poisson", every, model.rates_)
    elif isinstance(model, mixture.BernoulliMixture):
        yield Group("bernoulli", every, model.probs_)
    elif isinstance(model, mixture.MultinomialMixture):
        yield Group("multinomial", every, model.probs_)
    elif isinstance(model, naive_bayes.BernoulliNB):
        yield Group("bernoulli", every, np.exp(model.feature_log_prob_))
    elif isinstance(model, naive_bayes.MultinomialNB):
        yield Group("multinomial", every, np.exp(model.feature_log_prob_))
    elif isinstance(model, naive_bayes.ComplementNB):  # Its weights describe the other classes.
        counts = model.feature_count_ + model.alpha
        yield Group("multinomial", every, counts / counts.sum(1, keepdims=True))
    elif isinstance(model, mixture.CategoricalMixture):
        yield from map(_categorical, every, model.probs_, model.categories_)
    elif isinstance(model, naive_bayes.CategoricalNB):
        tables = map(np.exp, model.feature_log_prob_)
        yield from map(_categorical, every, tables, map(range, model.n_categories_))
    elif hasattr(model, "families_"):
        yield from _mixed_groups(model, columns)
    else:
        raise TypeError(_wrong_type(model))


def _categorical(position: int, probs: np.ndarray, levels: Any) -> Group:
    return Group("categorical", [position] * len(levels), probs, levels=np.asarray(levels).tolist())


def _mixed_groups(model: Any, columns: list[Any]) -> Iterator[Group]:
    position = {name: j for j, name in enumerate(columns)}

    def of(family: str) -> list[int]:
        return [position[name] for name, own in model.families_.items() if own == family]

    if of("gaussian"):
        yield Group("gaussian", of("gaussian"), model.means_, model.variances_)
    if of("poisson"):
        yield Group("poisson", of("poisson"), model.rates_)
    if isinstance(model, naive_bayes.NaiveBayes):
        yield Group("bernoulli", of("bernoulli"), np.exp(model.bernoulli_log_prob_))
        tables = map(np.exp, model.category_log_prob_)
        yield from map(_categorical, of("categorical"), tables, model.categories_)
        schema = Schema.learn(read_table(dict.fromkeys(columns, (0,))), model.families)
        for positions, logs in zip(schema.multinomials, model.multinomial_log_prob_, strict=True):
            yield Group("multinomial", positions, np.exp(logs))
        return
    for key, probs in model.probs_.items():
        if key not in position:
            yield Group("multinomial", [position[name] for name in key], probs)
        elif model.families_[key] == "bernoulli":
            yield Group("bernoulli", [position[key]], probs[:, None])
        else:
            yield _categorical(position[key], probs, model.categories_[key])

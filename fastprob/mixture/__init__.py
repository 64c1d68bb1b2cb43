"""Mixture models, fitted by EM or variational Bayes, with scikit-learn's interface."""

from ._counts import MultinomialMixture, PoissonMixture

__all__ = ["MultinomialMixture", "PoissonMixture"]

"""Naive Bayes: scikit-learn's five classifiers, and one for tables of mixed columns."""

from ._bernoulli import BernoulliNB
from ._categorical import CategoricalNB
from ._explanation import Explanation
from ._gaussian import GaussianNB
from ._mixed import NaiveBayes
from ._multinomial import ComplementNB, MultinomialNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "Explanation",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
]

"""Naive Bayes, beside scikit-learn's."""

import numpy as np
import pandas as pd
import polars as pl
import sklearn.naive_bayes
from drawing import CONVERSIONS, method_cases
from scipy.special import softmax
from sklearn.preprocessing import OrdinalEncoder

import fastprob

FORMS, DRAWS_PER_SIZE = [*CONVERSIONS, "pandas with text", "Polars with text"], 4
READ_SPARSE = ["MultinomialNB", "ComplementNB", "BernoulliNB"]
PREDICTIONS = ["predict", "predict_log_proba", "predict_joint_log_proba", "score"]
WORDS = np.array(["never", "seldom", "sometimes", "often", "always"])


class MixedByHand:
    """What scikit-learn's users do with numbers and words: two models, multiplied."""

    def __init__(self, numbers, words):
        self.numbers, self.words = numbers, words

    def fit(self, X, y):
        self.encoder = OrdinalEncoder()
        codes = self.encoder.fit_transform(X[self.words])
        self.of_words = sklearn.naive_bayes.CategoricalNB(fit_prior=False).fit(codes, y)
        self.of_numbers = sklearn.naive_bayes.GaussianNB().fit(X[self.numbers], y)
        return self

    def predict_proba(self, X):
        scores = self.of_words.predict_joint_log_proba(self.encoder.transform(X[self.words]))
        return softmax(scores + self.of_numbers.predict_joint_log_proba(X[self.numbers]), axis=1)


def mixed_cases(draw, n_classes):
    shape = n_rows, n_columns = draw.shape(30, n_classes, cost=20)
    numbers = {f"x{j}": draw.rng.normal(size=n_rows) for j in range(n_columns // 2)}
    words = {f"w{j}": draw.rng.choice(WORDS, n_rows) for j in range(len(numbers), n_columns)}
    X = (pd if draw.form.startswith("pandas") else pl).DataFrame(numbers | words)
    y = np.char.add("class ", (np.arange(n_rows) % n_classes).astype(str))
    ours, peer = fastprob.NaiveBayes().fit(X, y), MixedByHand([*numbers], [*words]).fit(X, y)
    inputs, calls = draw.describe(shape, f"{n_classes} classes"), {"fit": (X, y)}
    return method_cases(inputs, ours, "scikit-learn", peer, calls | {"predict_proba": (X,)})


def cases(draw):
    n_classes = draw.between(2, 20)
    if draw.form not in CONVERSIONS:
        yield from mixed_cases(draw, n_classes)
        return
    X, y, shape = draw.counts(n_classes, least_rows=n_classes, cost=5)
    inputs = draw.describe(shape, f"{n_classes} classes")
    dense_only = [] if draw.form == "sparse" else ["GaussianNB", "CategoricalNB", "NaiveBayes"]
    for name in READ_SPARSE + dense_only:
        ours = getattr(fastprob, name)().fit(X, y)
        peer = getattr(sklearn.naive_bayes, name, sklearn.naive_bayes.GaussianNB)().fit(X, y)
        calls = (
            {"fit": (X, y)} if draw.rng.random() < 0.6 else {"partial_fit": (X, y, np.unique(y))}
        )
        for method in ("predict_proba", draw.choice(PREDICTIONS)):
            calls[method] = (X, y) if method == "score" else (X,)
        yield from method_cases(inputs, ours, "scikit-learn", peer, calls)

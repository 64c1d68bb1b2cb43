"""Latent classes and mixed columns, beside StepMix and scikit-learn's diagonal mixtures.

After a fit on a frame, our `sample` builds a frame too, where StepMix returns an array.
"""

from functools import partial

import numpy as np
import sklearn.mixture
from drawing import DENSE, Case, method_cases
from sklearn.base import clone
from stepmix import StepMix

import fastprob

FORMS, DRAWS_PER_SIZE = DENSE, 3
N_ITERATIONS = 10
METHODS = ["predict", "predict_proba", "score", "aic", "bic"]


def select_by_hand(model, X, sizes):
    X = np.asarray(X)
    return min(clone(model).set_params(n_components=size).fit(X).bic(X) for size in sizes)


def cases(draw):
    n_classes, rng = draw.between(2, 8), draw.rng
    shape = draw.shape(60, 10 * n_classes, least_columns=4, cost=40)
    has_gaps = draw.form != "integer" and rng.random() < 0.3
    inputs = draw.describe(shape, f"K {n_classes}", *["gaps"] * has_gaps)
    settings = {"max_iter": N_ITERATIONS, "n_init": 1, "random_state": 0}
    for kind, measurement, cells in (
        (fastprob.CategoricalMixture, "categorical", rng.integers(draw.between(3, 7), size=shape)),
        (fastprob.BernoulliMixture, "binary", rng.integers(2, size=shape)),
        (fastprob.Mixture, "gaussian_diag", rng.normal(0, 9, shape)),
    ):
        X = draw.convert(np.where(rng.random(shape) < 0.1, np.nan, cells) if has_gaps else cells)
        ours = kind(n_classes, tol=0, **settings).fit(X)
        peer = StepMix(n_classes, measurement=measurement + "_nan" * has_gaps, **settings)
        peer.set_params(abs_tol=0, progress_bar=0).fit(X)
        methods = (
            METHODS[:3] if draw.form == "list" else METHODS
        )  # StepMix's criteria need a shape.
        calls = dict.fromkeys(["fit", *rng.choice(methods, 2)], (X,)) | {"sample": shape[:1]}
        yield from method_cases(inputs, ours, "StepMix", peer, calls)
        if kind is fastprob.CategoricalMixture and not draw.is_threaded:
            peers = {"StepMix": partial(select_by_hand, peer, X, [1, 2, 3])}
            yield Case("select", inputs, partial(fastprob.select, ours, X, 3), peers)

    X = draw.convert(cells)
    ours = fastprob.BayesianMixture(n_classes, tol=0, **settings).fit(X)
    peer = sklearn.mixture.BayesianGaussianMixture(
        n_components=n_classes, covariance_type="diag", tol=0, **settings
    )
    calls = dict.fromkeys(["fit", "predict_proba"], (X,))
    yield from method_cases(
        draw.describe(shape, f"K {n_classes}"), ours, "scikit-learn", peer.fit(X), calls
    )

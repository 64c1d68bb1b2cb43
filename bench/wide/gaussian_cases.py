"""Gaussian mixtures, beside scikit-learn's. Both start by k-means, and take the same passes."""

import sklearn.mixture
from drawing import DENSE, method_cases

import fastprob

FORMS, DRAWS_PER_SIZE = DENSE, 4
N_ITERATIONS = 5
METHODS = ["predict", "predict_proba", "score_samples", "score"]


def cases(draw):
    n_components, form = draw.between(2, 12), draw.choice(["full", "tied", "diag", "spherical"])
    shape = draw.shape(64, 4 * n_components, least_columns=1, cost=2 * n_components)
    means = draw.rng.normal(0, 10 / shape[1] ** 0.5, (n_components, shape[1]))
    X = draw.rng.normal(0, 3, shape) + means[draw.rng.integers(n_components, size=shape[0])]
    X, inputs = draw.convert(X), draw.describe(shape, f"K {n_components}", form)
    settings = {"covariance_type": form, "tol": 0, "max_iter": N_ITERATIONS, "random_state": 0}
    for name in ("GaussianMixture", "BayesianGaussianMixture"):
        ours, peer = (
            getattr(module, name)(n_components=n_components, reg_covar=1e-3, **settings).fit(X)
            for module in (fastprob, sklearn.mixture)
        )
        methods = [draw.choice(["fit", "fit", "fit_predict"]), *draw.rng.choice(METHODS, 2)]
        if name == "GaussianMixture" and draw.form != "list":  # Its criteria read X.shape.
            methods.append(draw.choice(["aic", "bic"]))
        calls = dict.fromkeys(methods, (X,)) | {"sample": (shape[0],)}
        yield from method_cases(inputs, ours, "scikit-learn", peer, calls)

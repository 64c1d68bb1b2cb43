"""Gaussian fits and predictions from narrow to wide, beside scikit-learn.

It takes no missing cells, so there it is timed on the complete data.
"""

import numpy as np
import pytest
from gaussian_problems import LIBRARIES, clusters, from_start

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SHAPES = [
    (50_000, 1, 2, "full", "float64"),
    (1000, 8, 256, "full", "float64"),
    (10_000, 32, 8, "full", "float32"),
    (2000, 512, 2, "full", "float64"),
    (3000, 64, 16, "tied", "float64"),
    (2000, 512, 256, "diag", "float64"),
    (10_000, 64, 32, "spherical", "float64"),
    (10_000, 16, 8, "full", "10% missing"),
    (3000, 128, 3, "tied", "10% missing"),
    (2000, 512, 2, "full", "10% missing"),
    (2000, 512, 256, "diag", "10% missing"),
]
N_PASSES = 3


@pytest.mark.parametrize("contender", LIBRARIES)
@pytest.mark.parametrize("method", ["fit", "predict_proba", "score_samples"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shape(race, shape, method, contender):
    *sizes, form, cells = shape
    if method == "score_samples" and sizes[1] > 100:
        pytest.skip("on wide rows it is the work of predict_proba")
    X, means = clusters(*sizes, 10)
    if cells == "float32":
        X, means = X.astype(np.float32), means.astype(np.float32)
    if cells == "10% missing" and contender == "fastprob":
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    model = from_start(contender, means, form, N_PASSES if method == "fit" else 1)
    if method != "fit":
        model.fit(X)
    job = "Gaussian {}, {:,} x {}, K {}, {}, {}".format(method, *shape)
    race(job, contender, lambda: getattr(model, method)(X))

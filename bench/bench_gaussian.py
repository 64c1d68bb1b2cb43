"""An iteration of Gaussian EM and of variational Bayes, beside oneDAL and scikit-learn.

An iteration is a whole fit from a given start, with its checks and final scoring, over its passes.
The peers take fewer passes, to keep the run short, and scikit-learn's final scoring is credited
as half of one. Where clusters are distinct, a row adds to few components' statistics.
"""

import copy

import numpy as np
import pytest
from gaussian_problems import LIBRARIES, clusters, from_start

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

HEADLINES = [
    (500_000, 2, 4, "full", 4),
    (200_000, 16, 16, "full", 4),
    (200_000, 32, 32, "diag", 5),
    (30_000, 128, 8, "full", 3),
]
DISTANCES = {"distinct": 20, "overlapping": 3}
PASSES = {"fastprob": 10, "oneDAL": 3, "scikit-learn": 1}


def onedal_fit(X, means, form, n_passes):
    daal = pytest.importorskip("daal4py")
    n_components, n_columns = means.shape
    one = np.eye(n_columns) if form == "full" else np.ones((1, n_columns))
    algorithm = daal.em_gmm(
        n_components,
        maxIterations=n_passes,
        accuracyThreshold=0.0,
        covarianceStorage="full" if form == "full" else "diagonal",
    )
    weights = np.full((1, n_components), 1 / n_components)
    result = algorithm.compute(X, weights, means.copy(), [one.copy() for _ in means])
    assert result.nIterations[0, 0] == n_passes


def per_call(contender):
    return PASSES[contender] + (contender == "scikit-learn") / 2


@pytest.mark.parametrize("contender", PASSES)
@pytest.mark.parametrize("kind", DISTANCES)
@pytest.mark.parametrize("shape", HEADLINES, ids=str)
def test_em_iteration(race, shape, kind, contender):
    *sizes, form, target = shape
    if contender == "scikit-learn" and kind == "overlapping":
        pytest.skip("its time is much the same on either kind")
    X, means = clusters(*sizes, DISTANCES[kind])
    job = "Gaussian EM, an iteration, {:,} x {}, K {}, ".format(*sizes) + f"{form}, {kind}"

    def fit():
        if contender == "oneDAL":
            return onedal_fit(X, means, form, PASSES[contender])
        return from_start(contender, means, form, PASSES[contender]).fit(X)

    race(job, contender, fit, target, per_call(contender))


@pytest.mark.parametrize("contender", LIBRARIES)
@pytest.mark.parametrize("shape", HEADLINES[:3], ids=str)
def test_variational_iteration(race, shape, contender):
    *sizes, form, _ = shape
    X, _ = clusters(*sizes, 8)
    started = LIBRARIES[contender].BayesianGaussianMixture(
        n_components=sizes[2], covariance_type=form, tol=0, max_iter=1, random_state=0
    )
    started.fit(X[:5000]).set_params(warm_start=True, max_iter=PASSES[contender])
    job = "variational Gaussian, an iteration, {:,} x {}, K {}, ".format(*sizes) + form
    race(job, contender, lambda: copy.copy(started).fit(X), 15, per_call(contender))

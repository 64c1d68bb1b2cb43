"""Latent class analysis beside StepMix."""

import numpy as np
import pandas as pd
import pytest

from fastprob import BernoulliMixture, CategoricalMixture

pytestmark = pytest.mark.filterwarnings("ignore")

N_ITERATIONS = 10
# rows, items, levels, classes, the share of gaps, and the target
SHAPES = {
    "100k x 20 x 4 levels, K 5": (100_000, 20, 4, 5, 0, 40),
    "30k x 41 x 3 levels with gaps, K 11": (30_000, 41, 3, 11, 0.1, 2),
    "100k x 30 binary, K 5": (100_000, 30, 2, 5, 0, 2),
}


def answers(n_rows, n_items, n_levels, n_classes, gaps):
    rng = np.random.default_rng(0)
    ends = rng.dirichlet(np.full(n_levels, 3), (n_classes, n_items)).cumsum(axis=2)[..., :-1]
    classes = rng.integers(n_classes, size=n_rows)
    codes = (rng.random((n_rows, n_items, 1)) > ends[classes]).sum(axis=2)
    return np.where(rng.random(codes.shape) < gaps, np.nan, codes) if gaps else codes


def stepmix(n_classes, measurement, **settings):
    peer = pytest.importorskip("stepmix").StepMix
    return peer(n_classes, measurement=measurement, progress_bar=0, random_state=0, **settings)


@pytest.mark.parametrize("contender", ["fastprob", "StepMix"])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_iteration(race, shape, contender):
    """A whole fit of a set number of iterations, with its reading of X and its start."""
    *sizes, target = SHAPES[shape]
    X, (_, _, n_levels, n_classes, gaps) = answers(*sizes), sizes
    if contender == "fastprob":
        kind = BernoulliMixture if n_levels == 2 else CategoricalMixture
        model = kind(n_classes, n_init=1, tol=0, max_iter=N_ITERATIONS, random_state=0)
    else:
        measurement = ("binary" if n_levels == 2 else "categorical") + "_nan" * bool(gaps)
        model = stepmix(n_classes, measurement, max_iter=N_ITERATIONS, abs_tol=0, rel_tol=0)
    job = f"latent classes, an iteration, {shape}"
    race(job, contender, lambda: model.fit(X), target, per=N_ITERATIONS)
    assert model.n_iter_ == N_ITERATIONS


@pytest.mark.parametrize("contender", ["fastprob", "StepMix"])
@pytest.mark.parametrize("n_rows", [1, 100_000])
def test_predict_proba(race, n_rows, contender):
    X = answers(100_000, 20, 4, 5, 0)
    if contender == "fastprob":
        model = CategoricalMixture(5, n_init=1, max_iter=3, random_state=0)
    else:
        model = stepmix(5, "categorical", max_iter=3)
    model.fit(X[:5000])
    job = f"latent classes, predict_proba, {n_rows:,} x 20"
    race(job, contender, lambda: model.predict_proba(X[:n_rows]))


@pytest.mark.parametrize("contender", ["fastprob", "StepMix"])
def test_a_whole_fit(race, data_folder, contender):
    """StepMix is given 20 starts, since one seldom finds this maximum."""
    X = pd.read_csv(data_folder / "mixtures" / "carcinoma.csv") - 1
    if contender == "fastprob":
        model = CategoricalMixture(4, random_state=0)
    else:
        model = stepmix(4, "categorical", n_init=20)
    race("latent classes, whole, carcinoma, K 4", contender, lambda: model.fit(X))
    assert model.score(X) * len(X) == pytest.approx(-289.2858, abs=0.01)

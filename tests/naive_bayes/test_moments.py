import numpy as np
from numpy.testing import assert_allclose

from fastprob._engine.rows import Rows
from fastprob.naive_bayes._moments import gather_moments, merge, pool


def plain_moments(X):
    return [np.isfinite(X).sum(axis=0), np.nanmean(X, 0), np.nansum((X - np.nanmean(X, 0)) ** 2, 0)]


def test_moments_by_class_pool_and_merge(instruction_set):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(1e6, 1, (300, 11)), np.arange(300) % 3
    X[rng.random(X.shape) < 0.1] = np.nan
    X[-3:, 0] = np.nan  # These rows give the first centres, which are then far from the means.
    moments = gather_moments(3, Rows((X,), labels=labels))[1]
    for k in range(3):
        assert_allclose(moments[:, k], plain_moments(X[labels == k]), rtol=1e-9)
    assert_allclose(pool(moments)[:, 0], plain_moments(X), rtol=1e-9)
    parts = [gather_moments(3, Rows((X[at],), labels=labels[at]))[1] for at in np.s_[:2, 2:]]
    assert_allclose(merge(*parts), moments, rtol=1e-9)

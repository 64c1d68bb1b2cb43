"""Arrays of more than 2^31 elements.

They are views, or zeros whose pages are never written, so most cost no memory. What matters lies
at their far end, where a 32-bit index would not find it.
"""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastprob as fp

from .calls import QUIET, on_request

pytestmark = QUIET

HUGE = 2**31 + 2**16
WIDTH = 64


def zeros_then(last_rows, dtype):
    array = np.zeros((HUGE // len(last_rows[0]), len(last_rows[0])), dtype)
    array[-len(last_rows) :] = last_rows
    return array


def test_logsumexp_counts_every_element_of_a_view():
    row = np.linspace(-3, 0, 2**16, dtype=np.float32)
    expected = np.log(np.exp(row, dtype=float).sum() * (HUGE // len(row)))
    assert_allclose(
        fp.logsumexp(np.broadcast_to(row, (HUGE // len(row), len(row)))), expected, 2e-7
    )


@on_request
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logsumexp(dtype):
    x = zeros_then([[0, 0, 0, 22]], dtype)
    assert_allclose(fp.logsumexp(x), np.log(HUGE - 1 + np.exp(22)), 2e-7)
    assert_allclose(fp.logsumexp(x, axis=0)[2:], np.log(len(x) + np.expm1([0, 22])), 2e-7)


@on_request
def test_softmax():
    shares = fp.softmax(zeros_then([[22]], np.float32).ravel())
    expected = np.exp([0, 0, 22]) / (HUGE - 1 + np.exp(22))
    assert_allclose(shares[[0, -2, -1]], expected, 1e-6)


@on_request
def test_em():
    last = np.arange(1.0, WIDTH + 1)
    thetas = fp.em(zeros_then([last], np.float64), [np.full(WIDTH, 1 / WIDTH)], max_iter=1)
    assert_allclose(thetas, [last / last.sum()])


@on_request
@pytest.mark.parametrize("width", [1, WIDTH])
def test_poisson_mixture(width):
    X = zeros_then([[100] * width], np.int8)
    model = fp.PoissonMixture(2, rates_init=[[0.1] * width, [90] * width], max_iter=1).fit(X)
    assert_allclose(model.weights_[1], 1 / len(X))
    assert_allclose(model.rates_[1], 100)


@on_request
@pytest.mark.parametrize("form", ["diag", "full"])
def test_gaussian_mixture(form):
    X = zeros_then([[99] * 8, [101] * 8], np.float32)
    model = fp.GaussianMixture(
        2,
        covariance_type=form,
        max_iter=1,
        weights_init=[0.5, 0.5],
        means_init=[[1] * 8, [90] * 8],
        precisions_init=[np.ones(8) if form == "diag" else np.eye(8)] * 2,
    ).fit(X)
    assert_allclose(model.means_[1], 100, 1e-6)


@on_request
@pytest.mark.parametrize(
    "kind", [fp.GaussianNB, fp.MultinomialNB, fp.BernoulliNB, fp.CategoricalNB]
)
def test_naive_bayes(kind):
    X = zeros_then([np.arange(WIDTH) % 2 * 1] * 999, np.int8)
    y = X[:, 1].copy()
    model = kind(**{"priors" if kind is fp.GaussianNB else "class_prior": [0.6, 0.4]}).fit(X, y)
    assert_array_equal(model.class_count_, [len(X) - 999, 999])
    assert_array_equal(model.predict(X), y)


@on_request
def test_csr_with_64_bit_offsets():
    X = scipy.sparse.csr_array((HUGE // 256, 5), dtype=np.int8)
    X.data, X.indices = np.zeros(HUGE, np.int8), np.zeros(HUGE, np.int64)
    X.indptr = np.arange(0, HUGE + 1, 256)
    X.data[-1], X.indices[-1] = 100, 4
    y = np.arange(X.shape[0]) == X.shape[0] - 1
    model = fp.MultinomialNB().fit(X, y)
    assert_array_equal(model.feature_count_, [[0, 0, 0, 0, 0], [0, 0, 0, 0, 100]])
    assert_array_equal(model.predict(X), y)

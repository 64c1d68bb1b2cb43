from threadpoolctl import threadpool_info, threadpool_limits

from fastprob import vi
from fastprob.vi._blas import one_blas_thread


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_fit_ends():
    model = vi.GLM(None, [1, 2], "poisson")
    vi.fit(model, seed=0)  # It loads SciPy's BLAS.
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with one_blas_thread:
            vi.fit(model, seed=0)
            assert not before or 1 in blas_threads()
        assert blas_threads() == before

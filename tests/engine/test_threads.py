import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastprob
from fastprob._threads import map_blocks, thread_count

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

COUNTS = np.random.default_rng(0).gamma(1, 2, (60_001, 7))


def fitted_rates(X=COUNTS):
    return fastprob.PoissonMixture(5, n_init=1, max_iter=6, random_state=0).fit(X).rates_


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_results_do_not_depend_on_the_number_of_threads(form):
    results = []
    for n_threads in (1, 2, 7):
        with fastprob.threads(n_threads):
            results.append(fitted_rates(form(COUNTS)).tobytes())
    assert len(set(results)) == 1


def test_concurrent_callers_get_their_own_results():
    inputs = [COUNTS * scale for scale in (1, 2, 3, 4)]
    with ThreadPoolExecutor(4) as callers:
        assert_array_equal(list(callers.map(fitted_rates, inputs)), list(map(fitted_rates, inputs)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_builds_its_own_pool():
    with fastprob.threads(2):
        expected = fitted_rates()
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert_array_equal(child.apply_async(fitted_rates).get(60), expected)


@pytest.mark.parametrize("job", ["mixture", "em"])
def test_ctrl_c_stops_a_fit_and_leaves_the_model_whole(job):
    model = fastprob.PoissonMixture(3, n_init=1, max_iter=2).fit(COUNTS)
    before = model.rates_
    model.set_params(tol=0, max_iter=10**9)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(COUNTS) if job == "mixture" else fastprob.em([(1, 2)], [[0.5, 0.5]], 10**15, 0)
    assert model.rates_ is before
    assert_array_equal(fitted_rates(), fitted_rates())


def test_the_earliest_error_is_raised_after_every_block_has_ended():
    running = set()

    def work(block):
        running.add(block)
        time.sleep(0.05 if block == 0 else 0)
        running.remove(block)
        raise ValueError(block)

    with fastprob.threads(3), pytest.raises(ValueError, match="0"):
        map_blocks(work, range(9))
    assert not running


def test_the_limit_is_restored_and_checked():
    before = thread_count()
    with fastprob.threads(5):
        assert thread_count() == 5
    assert thread_count() == before
    with pytest.raises(ValueError, match="n must be"), fastprob.threads(0):
        pass


def test_helpers_take_part_and_are_reused():
    meeting = threading.Barrier(3, timeout=30)

    def meet(_):
        meeting.wait()
        return threading.get_native_id()

    with fastprob.threads(3):
        assert len({thread for _ in range(20) for thread in map_blocks(meet, range(3))}) == 3


def test_the_first_bad_row_is_named_whichever_thread_meets_it():
    X = COUNTS.copy()
    X[[20_000, 20_500, 59_000], 3] = -1
    with fastprob.threads(7), pytest.raises(ValueError, match="20000"):
        fitted_rates(X)


def test_large_statistics_add_in_the_same_order():
    X = np.random.default_rng(0).gamma(1, 2, (3000, 3000))
    results = set()
    for n_threads in (1, 3):
        with fastprob.threads(n_threads):
            results.add(fitted_rates(X).tobytes())
    assert len(results) == 1

"""Long-lived programs: many calls, from many threads and processes."""

import contextlib
import gc
import inspect
import multiprocessing
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastprob as fp
from fastprob import vi

from .calls import CALLS, QUIET, numbers_in, on_request

pytestmark = QUIET


def answer(name):
    function, *arrays = CALLS[name]
    return numbers_in(function(*arrays))


@pytest.fixture(scope="module")
def answers():
    return [answer(name) for name in CALLS]


def test_the_table_reaches_every_function_that_takes_an_array():
    arrays = {"X", "x", "z", "a", "data", "counts", "successes", "frame", "draws", "log_prior"}
    arrays |= {"prior", "trials", "exposure", "values", "mean", "tables", "concentration"}
    public = [getattr(module, name) for module in (fp, vi) for name in module.__all__]
    public += [
        getattr(member, "__func__", member)
        for kind in filter(inspect.isclass, public)
        for name, member in inspect.getmembers(kind)
        if not name.startswith("_")
    ]
    reached = set()
    sys.setprofile(lambda frame, *_: reached.add(frame.f_code))
    try:
        for name in CALLS:
            answer(name)
    finally:
        sys.setprofile(None)
    missed = {
        function.__qualname__
        for function in filter(inspect.isfunction, public)
        if arrays & set(inspect.signature(function).parameters)
        and inspect.unwrap(function).__code__ not in reached
    }
    assert missed <= {"JointTable.independent"}  # Its `a` is a name.


def test_threads_may_share_models_and_arrays(answers):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as callers:
            shared = list(callers.map(answer, np.repeat(list(CALLS), 2)))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_equal([shared[::2], shared[1::2]], [answers, answers])


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux only")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gives_the_same_answers(answers):
    with multiprocessing.get_context("fork").Pool(1) as child:
        np.testing.assert_equal(child.map_async(answer, CALLS).get(300), answers)


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def repeat(name, times):
    """Make the call, and every fifth time make it fail part of the way through."""
    function, first, *others = CALLS[name]
    spoilt = first.copy()
    spoilt.flat[-1] = -np.inf
    for _ in range(times // 5):
        for _ in range(5):
            function(first, *others)
        with contextlib.suppress(ValueError):
            function(spoilt, *others)


forget_attribute_names = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

ONE_OF_EACH_KERNEL = [
    "softmax",
    "em",
    "PoissonMixture.fit",
    "Mixture.fit",
    "GaussianMixture-full.fit",
    "NaiveBayes.fit",
    "GLM-poisson",
    "BayesianNetwork.fit",
]


@pytest.mark.parametrize("name", ONE_OF_EACH_KERNEL)
def test_calls_leave_no_objects_behind(name):
    gc.freeze()  # Collections then skip all that is older.
    tracemalloc.start()
    try:
        held = []
        for _ in range(4):
            repeat(name, 5)
            gc.collect()
            forget_attribute_names()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    # A cache may fill in one round, but a leak shows in each.
    assert np.diff(held).min() < 5 * 100


@on_request
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ONE_OF_EACH_KERNEL)
def test_memory_stays_flat_over_10_000_calls(name):
    repeat(name, 300)
    before = resident_bytes()
    repeat(name, 10_000)
    assert resident_bytes() - before < 500_000

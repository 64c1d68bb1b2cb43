from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastprob import _kernels, log_likelihood


@pytest.mark.parametrize("shape", [(1,), (9,), (3, 1), (5, 19), (4, 3, 7)])
def test_tables_in_every_layout(instruction_set, shape):
    simplex, counts = _kernels.simplex, np.random.default_rng(0).random(shape)
    for table in (counts, np.asfortranarray(counts), counts[::-1], counts.T, counts.T[::2]):
        assert_allclose(simplex.normalise(table), table / table.sum(axis=-1, keepdims=True), 1e-15)
        assert_allclose(simplex.logs(table), np.log(table), 1e-15)
        assert simplex.are_nonnegative(table)


@pytest.mark.parametrize("order", "CF")
def test_rows_that_cannot_be_normalised(instruction_set, order):
    table = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.6]], order=order)
    assert _kernels.simplex.normalise(table, 0.05) is None
    assert _kernels.simplex.normalise(table, 0.15) is not None
    table[1] = 0
    assert _kernels.simplex.normalise(table) is None


@pytest.mark.parametrize("bad", [-1e-300, np.inf, np.nan])
def test_a_bad_value_is_found_at_every_place(instruction_set, bad):
    for place in range(19):
        assert not _kernels.simplex.are_nonnegative(np.where(np.arange(19) == place, bad, 0))


@pytest.mark.parametrize("shape", [(5,), (3, 1, 4, 2), (2, 3, 2, 70, 3)])
def test_every_marginal(instruction_set, shape):
    table = np.random.default_rng(0).random(shape)
    axes = list(range(table.ndim))
    for kept in (order for n in range(table.ndim + 1) for order in permutations(axes, n)):
        for values in (table, table[..., ::-1]):
            assert_allclose(_kernels.simplex.marginal(values, kept), np.einsum(values, axes, kept))


def test_logs_of_subnormal_probabilities(instruction_set):
    tiny = np.array([5e-324, 1e-320, 1e-310, 2e-308, 3e-308])
    assert_allclose(_kernels.simplex.logs(tiny), np.log(tiny), 1e-15)
    assert_allclose(log_likelihood([[1, 0]], np.c_[tiny, 1 - tiny])[0], np.log(tiny), 1e-15)

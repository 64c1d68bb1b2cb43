import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastprob import _kernels
from fastprob._engine.rows import Rows


def test_repeats_collapse_into_weights(instruction_set):
    rng = np.random.default_rng(0)
    X, labels = rng.integers(3, size=(20_000, 3)), rng.integers(-1, 2, 20_000)
    weights = rng.random(20_000)
    collapsed = Rows((X[:, :2], [X[:, 2].astype(np.float32)]), weights, labels).collapsed()

    cells = np.c_[X, labels]
    _, first_rows, kinds = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(collapsed.places, np.sort(first_rows))
    assert_array_equal(np.c_[*collapsed.blocks, collapsed.labels], cells[np.sort(first_rows)])
    assert_allclose(collapsed.weights, np.bincount(kinds.ravel(), weights)[np.argsort(first_rows)])


@pytest.mark.parametrize("n_repeated", [0, 3000])
def test_mostly_distinct_rows_are_left_alone(n_repeated):
    X = np.random.default_rng(0).random((20_000, 2))
    X[:n_repeated] = 0
    rows = Rows((X,))
    assert rows.collapsed() is rows


def test_a_sample_follows_the_weights():
    X = np.arange(10_000.0)[:, None]
    sample = Rows((X,), weights=X[:, 0] * (X[:, 0] % 2)).sample(500, np.random.default_rng(0))
    assert (sample.blocks[0] % 2 == 1).all()
    mean = np.average(sample.blocks[0][:, 0], weights=sample.weights)
    assert mean == pytest.approx(20_000 / 3, rel=0.01)


@pytest.mark.parametrize(
    ("columns", "repeats"),
    [([0, 2, 0, 1, 2], False), ([2, 0, 0, 2, 1], False), ([0, 1, 1, 2, 2], True),
     ([1, 1, 0, 1, 2], True), ([0, 1, 2, 0, 2], True)],
)  # fmt: skip
def test_a_sparse_cell_stored_twice_is_found(columns, repeats):
    offsets = np.array([0, 0, 2, 2, 5, 5], np.int32)
    matrix = _kernels.sweep.Sparse(np.ones(5), np.array(columns, np.int32), offsets, 5, 3)
    assert matrix.repeats_a_cell() == repeats

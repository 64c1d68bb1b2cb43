from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import gammaln

from fastprob import em, log_likelihood, reference, responsibilities

TOSSES = [(5, 5), (9, 1), (8, 2), (4, 6), (7, 3)]
COINS = [[0.6, 0.4], [0.5, 0.5]]

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "list": lambda X: X.tolist(),
    "frame": pd.DataFrame,
    "csr": scipy.sparse.csr_array,
    "csc of integers": lambda X: scipy.sparse.csc_matrix(X.astype(int)),
}


def random_trials(n_trials, n_outcomes, n_coins, fractional=False):
    rng = np.random.default_rng(n_trials)
    counts = rng.poisson(2.0, (n_trials, n_outcomes)) * 1.0
    counts *= rng.random(counts.shape) if fractional else 1
    return counts, rng.dirichlet(np.full(n_outcomes, 5.0), n_coins)


def iterations(capsys):
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize(
    "shape", [(1, 2, 1), (7, 3, 2), (129, 2, 2), (300, 5, 7), (131, 70, 13), (40, 131, 35)]
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_kernels_match_the_reference(instruction_set, shape, form):
    counts, thetas = random_trials(*shape, fractional=True)
    weights = np.arange(1, shape[2] + 1) / np.arange(1, shape[2] + 1).sum()
    assert_allclose(
        log_likelihood(form(counts), thetas), reference.log_likelihood(counts, thetas), atol=1e-11
    )
    assert_allclose(
        responsibilities(form(counts), thetas, weights),
        reference.responsibilities(counts, thetas, weights),
        rtol=1e-11,
        atol=1e-307,  # Responsibilities below exp(-708) are 0.
    )
    with pytest.warns(RuntimeWarning, match="did not converge"):
        path = [thetas, *(em(form(counts), thetas, n, 0) for n in (1, 2, 3))]
    # Step by step, because each step multiplies earlier rounding by about a trial's count.
    for before, after in pairwise(path):
        assert_allclose(after, reference.em(counts, before, 1, 0), rtol=1e-10, atol=1e-307)


def test_a_few_words_of_a_large_vocabulary():
    counts = scipy.sparse.csr_array(([3.0, 1, 2, 2], ([0, 0, 1, 2], [5, 9, 9, 700])), (3, 1000))
    thetas = np.random.default_rng(0).dirichlet(np.ones(1000), 2)
    assert_allclose(
        em(counts, thetas, 500), reference.em(counts.toarray(), thetas, 500), atol=1e-12
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_outcomes", [2, 3, 21])
def test_every_form_of_counts_gives_the_same(form, n_outcomes):
    counts, thetas = random_trials(150, n_outcomes, 3)
    assert_allclose(
        log_likelihood(FORMS[form](counts), thetas), log_likelihood(counts, thetas), atol=1e-12
    )


def test_log_factorials_hold_at_every_size(instruction_set):
    heads = np.r_[0, 1e-9, 0.5, 7.999, 8, 1023, 1024, np.geomspace(1e-3, 1e15, 200)]
    exact = gammaln(2 * heads + 1) - 2 * gammaln(heads + 1) - 2 * heads * np.log(2)
    ours = log_likelihood(np.c_[heads, heads], [[0.5, 0.5]])[:, 0]
    assert np.all(abs(ours - exact) <= 2e-14 + 2e-15 * gammaln(2 * heads + 2))


def test_a_cell_stored_twice_is_added():
    twice = scipy.sparse.csr_array(([2.0, 5.0, 3.0], [0, 1, 0], [0, 3]), shape=(1, 2))
    assert_allclose(log_likelihood(twice, COINS), [[-1.606153, -1.402043]], atol=1e-6)
    assert twice.nnz == 3


def test_the_textbook_example(instruction_set, capsys):
    assert_allclose(log_likelihood(TOSSES, COINS)[0], [-1.606153, -1.402043], atol=1e-6)
    heads = em(TOSSES, COINS, verbose=True)[:, 0]
    assert_allclose(heads, [0.796782900903, 0.519595434227], atol=1e-11)
    assert len(iterations(capsys)) == 12

    heads = em(TOSSES, COINS, eps=1e-4, verbose=True)[:, 0]
    assert_allclose(heads, [0.796788228982, 0.519585134179], atol=1e-11)
    lines = iterations(capsys)
    assert len(lines) == 14
    assert all(text in lines[0] for text in ("[0.713", "[0.581", "q -32.68"))
    assert "q -29.86" in lines[-1]


@pytest.mark.parametrize(
    ("data", "start", "heads", "tolerance"),
    [
        (107 * np.array(TOSSES), COINS, [0.8, 0.45], 1e-9),
        ([(10, 0), (10, 0), (5, 5), (4, 6)], [[1, 0], [0.5, 0.5]], [1, 0.4501879335411], 1e-9),
        ([(250, 250), (240, 260), (260, 240)], [[0.5, 0.5], [0.999, 0.001]], [0.5, 0.999], 1e-9),
        (TOSSES, [[0.3, 0.7]], [0.66], 1e-15),
    ],
    ids=["underflow", "a certain coin", "a starved coin", "one coin"],
)
def test_hard_fits(instruction_set, data, start, heads, tolerance):
    assert_allclose(em(data, start, eps=1e-10)[:, 0], heads, atol=tolerance, rtol=0)


def test_it_does_not_stall_beside_a_saddle():
    assert_allclose(em(TOSSES, [[0.501, 0.499], [0.5, 0.5]])[:, 0], [0.7968, 0.5196], atol=1e-4)


def test_repeated_trials_collapse_to_the_same_fit():
    assert_allclose(
        em(TOSSES * 1000, COINS, 60, 1e-8), reference.em(TOSSES, COINS, 60, 1e-11), atol=1e-9
    )


def test_zero_probabilities_are_exact(instruction_set):
    thetas = [[1, 0], [0.5, 0.5]]
    assert_array_equal(log_likelihood([[3, 0], [2, 1e-30]], thetas)[:, 0] == -np.inf, [False, True])
    assert_array_equal(responsibilities([[2, 1]], thetas), [[0, 1]])
    assert_array_equal(responsibilities([[2, 0]], thetas, [1, 0]), [[1, 0]])


def test_inputs_are_not_changed():
    data, start = np.array(TOSSES, dtype=float), np.array(COINS)
    data.flags.writeable = start.flags.writeable = False
    assert em(data, start) is not start
    assert_array_equal(start, COINS)


@pytest.mark.parametrize(
    ("data", "thetas", "message"),
    [
        ([(5, 5), (9, -1)], COINS, "Negative.* data has -1 in row 1, column 1"),
        ([(5, 5)] * 999 + [(np.nan, 1)], COINS, "NaN.*row 999, column 0"),
        ([(5, 5), (np.inf, 1)], COINS, "infinity.*row 1"),
        (np.ma.masked_equal(TOSSES, 8), COINS, "NaN.*row 2"),
        (scipy.sparse.csr_array([[1, 0], [0, -2]]), COINS, "Negative.*row 1, column 1"),
        ([], COINS, "data is empty"),
        (np.zeros((0, 2)), COINS, "data is empty"),
        ([(1, 2), (3,)], COINS, "data must be an array of real numbers"),
        ([5, 5], COINS, "data must have shape"),
        (TOSSES, [0.6, 0.4], "thetas must have shape"),
        (TOSSES, [[0.2, 0.3, 0.5]], "thetas must have shape"),
        (TOSSES, [[0.6, 0.4], [0.5, 0.6]], "row 1 of thetas must sum to 1"),
        (TOSSES, [[1.5, -0.5]], r"thetas\[0, 1\] is -0.5"),
        ([(5, 0), (0, 5), (1, 1)], [[1, 0], [0, 1]], "row 2 of data is impossible"),
    ],
)
def test_bad_input_is_named(data, thetas, message):
    with pytest.raises(ValueError, match=message):
        em(data, thetas)


@pytest.mark.parametrize("part", ["indices", "indptr"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_a_malformed_sparse_matrix_is_refused(part, value):
    counts = scipy.sparse.csr_array(np.array(TOSSES))
    getattr(counts, part)[2] = value
    with pytest.raises(ValueError, match="malformed CSR"):
        em(counts, COINS)

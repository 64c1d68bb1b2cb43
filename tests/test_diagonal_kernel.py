import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from fastprob import _kernels
from fastprob._engine.faults import NO_INFINITY
from fastprob._engine.rows import Rows
from fastprob._engine.sweep import Pass

pytestmark = pytest.mark.usefixtures("instruction_set")

SHAPES = [(1, 1, 1), (131, 2, 3), (300, 7, 5), (77, 9, 2), (260, 19, 9), (140, 32, 4), (150, 70, 6)]
SHAPES += [(129, 17, 3), (200, 15, 2), (140, 515, 2)]


def sweep(goal, term, X, weights=None, labels=None, offsets=None):
    offsets = np.zeros(term.n_components) if offsets is None else offsets
    rows = Rows((X,), weights, labels)
    return Pass(getattr(_kernels.sweep, goal), offsets, [term], rows, [[NO_INFINITY]])


def problem(n_rows, n_columns, n_components, gaps):
    rng = np.random.default_rng(n_rows)
    centres = 1e6 + rng.normal(size=(n_components, n_columns))
    X = centres[rng.integers(n_components, size=n_rows)] + rng.normal(size=(n_rows, n_columns))
    X[:128][rng.random(X[:128].shape) < gaps] = np.nan
    return X, centres, rng.uniform(0.5, 2, centres.shape), rng.random(n_rows)


def log_densities(X, centres, variances):
    cells = np.log(2 * np.pi * variances) + (X[:, None] - centres) ** 2 / variances
    return -0.5 * np.nansum(cells, axis=2)


def moments(X, centres, shares):
    differences = X[:, None] - centres
    powers = [np.where(np.isnan(differences), 0, differences**power) for power in range(3)]
    return np.einsum("nk,pnkj->kpj", shares, np.array(powers))


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", "CF")
def test_scores_and_soft_moments(shape, gaps, order):
    X, centres, variances, weights = problem(*shape, gaps)
    X = np.asarray(X, order=order)
    term = _kernels.diagonal.normal_term(centres, variances)
    expected = log_densities(X, centres, variances)
    assert_allclose(sweep("LOG_JOINT", term, X).lines(), expected, rtol=1e-13)
    found = sweep("EXPECTED", term, X, weights).statistics()
    assert_allclose(found.log_likelihood, weights @ logsumexp(expected, axis=1), rtol=1e-13)
    shares = weights[:, None] * softmax(expected, axis=1)
    assert_allclose(found.sums[0], moments(X, centres, shares), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("n_columns", [16, 23, 70])
def test_common_and_rare_components_in_one_tile(n_columns, gaps):
    X, centres, variances, _ = problem(300, n_columns, 4, gaps)
    centres[2:] += [[50], [-50]]
    X[::9] += 50
    X[1::40] -= 50
    term = _kernels.diagonal.normal_term(centres, variances)
    expected = moments(X, centres, softmax(log_densities(X, centres, variances), axis=1))
    assert_allclose(sweep("EXPECTED", term, X).statistics().sums[0], expected, 1e-11, 1e-9)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_scale_for_each_component(shape, gaps):
    X, centres, variances, _ = problem(*shape, gaps)
    variance = variances[:, 0]
    term = _kernels.diagonal.DiagonalTerm(
        centres, variance**-0.5, -0.5 * np.log(2 * np.pi * variance)
    )
    expected = log_densities(X, centres, variance[:, None])
    assert_allclose(sweep("LOG_JOINT", term, X).lines(), expected, rtol=1e-13)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("shape", SHAPES)
def test_hard_moments(shape, gaps):
    X, centres, _, weights = problem(*shape, gaps)
    labels = np.arange(len(X)) % (len(centres) + 1) - 1
    found = sweep("LABELLED", _kernels.diagonal.DiagonalTerm(centres), X, weights, labels)
    shares = weights[:, None] * (labels[:, None] == np.arange(len(centres)))
    assert_allclose(found.statistics().sums[0], moments(X, centres, shares), atol=1e-11)

    term = _kernels.diagonal.DiagonalTerm(centres, second_moments=False)
    found = sweep("NEAREST", term, X, weights).statistics()
    distances = np.nansum((X[:, None] - centres) ** 2, axis=2)
    shares = weights[:, None] * np.eye(len(centres))[distances.argmin(axis=1)]
    assert_allclose(found.objective, -0.5 * weights @ distances.min(axis=1))
    assert_allclose(found.sums[0], moments(X, centres, shares)[:, :2], atol=1e-11)


@pytest.mark.parametrize("goal", ["EXPECTED", "LABELLED"])
@pytest.mark.parametrize("n_columns", [3, 21])
def test_infinity_is_refused_and_an_empty_column_weighs_nothing(goal, n_columns):
    X, centres, variances, _ = problem(200, n_columns, 2, 0)
    term, labels = _kernels.diagonal.normal_term(centres, variances), np.arange(200) % 2
    X[:, 1] = np.nan
    assert_array_equal(sweep(goal, term, X, labels=labels).statistics().sums[0][:, :, 1], 0)
    X[150, -1] = -np.inf
    with pytest.raises(ValueError, match=f"infinity.*row 150, column {n_columns - 1}"):
        sweep(goal, term, X, labels=labels).statistics()


@pytest.mark.parametrize("far", [1e4, 1e9, 1e30, 1e200])
def test_a_huge_part_shared_by_the_leaders_cancels(far):
    centres = np.array([[5.0, -1], [0, 0], [2, 0]])
    term = _kernels.diagonal.normal_term(centres, np.array([[1, 1e-9]] * 3))
    found = sweep("RESPONSIBILITIES", term, np.array([[0, far]])).lines()
    assert_allclose(found, [[0, *softmax([0, -2])]], rtol=1e-14)


def test_a_far_row_keeps_its_density():
    X, centres, variances, _ = problem(40, 5, 3, 0.1)
    X[::3] += 1e4
    term = _kernels.diagonal.normal_term(centres, variances)
    assert_allclose(sweep("LOG_JOINT", term, X).lines(), log_densities(X, centres, variances))


@pytest.mark.parametrize("variance", [0, -1, np.nan, np.inf])
def test_no_normal_term_without_proper_variances(variance):
    assert _kernels.diagonal.normal_term(np.zeros((1, 2)), np.array([[1.0, variance]])) is None

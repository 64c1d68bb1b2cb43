import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import gammaln, softmax, xlogy

from fastprob import _kernels
from fastprob._engine.faults import NO_NAN, CellRule
from fastprob._engine.rows import Rows
from fastprob._engine.sweep import Pass

pytestmark = pytest.mark.usefixtures("instruction_set")

SHAPES = [(1, 1, 1), (140, 5, 3), (261, 70, 9), (2, 300, 5), (141, 531, 14)]
FORMS = [np.ascontiguousarray, np.asfortranarray, sparse.csr_array]
ANY_CELL = CellRule(lambda cells: ~np.isin(cells, [0, 1]), "refused")


def sweep(goal, term, X, weights=None, labels=None, rules=(ANY_CELL,)):
    rows = Rows((X,), weights, labels)
    return Pass(getattr(_kernels.sweep, goal), np.zeros(term.n_components), [term], rows, [rules])


def problem(n_rows, n_columns, n_components, gaps):
    """Counts and probabilities. With two rows, the sparse form has very few entries."""
    rng, scarcity = np.random.default_rng(n_rows), 0.05 if n_rows == 2 else 1
    X = rng.poisson(scarcity, (n_rows, n_columns)).astype(float)
    X[:128][rng.random(X[:128].shape) < gaps * scarcity] = np.nan
    return X, rng.uniform(0.05, 0.95, (n_components, n_columns)), rng.random(n_rows)


def check_statistics(term, given, X, scores, weights):
    parts = np.array([~np.isnan(X), np.nan_to_num(X)])
    labels = np.arange(len(X)) % (term.n_components + 1) - 1
    for goal, known, shares in [
        ("EXPECTED", None, softmax(scores, axis=1)),
        ("LABELLED", labels, labels[:, None] == np.arange(term.n_components)),
    ]:
        found = sweep(goal, term, given, weights, known).statistics().sums[0]
        expected = np.einsum("nk,pnj->kpj", weights[:, None] * shares, parts)
        assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_poisson(shape, form, gaps):
    X, rates, weights = problem(*shape, gaps)
    rates[1:2, ::3] = 0
    cells = X[:, None]
    expected = np.nansum(xlogy(cells, rates) - rates - gammaln(cells + 1), axis=2)
    term = _kernels.linear.poisson_term(None, rates, constant=True)
    assert_allclose(sweep("LOG_JOINT", term, form(X)).lines(), expected, rtol=1e-13, atol=1e-14)
    check_statistics(term, form(X), X, expected, weights)


@pytest.mark.parametrize("certain", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_bernoulli(shape, form, gaps, certain):
    X, probs, weights = problem(*shape, gaps)
    if certain:
        probs[1::2, -1], probs[2:, 0] = 1, 0
    ones = np.where(np.isnan(X), np.nan, X > 0.5)
    expected = np.nansum(xlogy(ones[:, None], probs) + xlogy(1 - ones[:, None], 1 - probs), axis=2)
    with np.errstate(divide="ignore"):
        log_ones, log_zeros = np.log(probs), np.log1p(-probs)
    for term, given in [
        (_kernels.linear.bernoulli_term(log_ones, threshold=0.5), form(X)),
        (_kernels.linear.bernoulli_term(log_ones, log_zeros), form(ones)),
    ]:
        assert_allclose(sweep("LOG_JOINT", term, given).lines(), expected, rtol=1e-13, atol=1e-14)
        check_statistics(term, given, ones, expected, weights)


@pytest.mark.parametrize("goal", ["EXPECTED", "LABELLED"])
@pytest.mark.parametrize("form", FORMS)
def test_a_column_of_gaps_weighs_exactly_nothing(goal, form):
    X, rates, weights = problem(300, 7, 3, 0)
    X[:, 2] = np.nan
    labels = np.arange(300) % 3 if goal == "LABELLED" else None
    found = sweep(goal, _kernels.linear.poisson_term(None, rates), form(X), weights, labels)
    assert_array_equal(found.statistics().sums[0][:, :, 2], 0)


@pytest.mark.parametrize("goal", ["EXPECTED", "LABELLED"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        (2, {}),
        (0.5, {}),
        (-0.5, {"fractions": True}),
        (np.inf, {"threshold": 0}),
        (np.nan, {"gaps": False}),
    ],
)
def test_bad_bernoulli_cells(goal, form, cell, settings):
    X = np.ones((200, 5))
    X[150, 4] = cell
    term = _kernels.linear.bernoulli_term(np.full((2, 5), -1.0), **settings)
    with pytest.raises(ValueError, match="row 150, column 4"):
        sweep(goal, term, form(X), labels=np.arange(200) % 2).statistics()


@pytest.mark.parametrize("form", FORMS)
def test_relative_scores_ignore_a_column_on_which_components_agree(form):
    probs = np.pad([[0.1, 0.5], [0.3, 0.5]], [(0, 0), (0, 20)], constant_values=0.01)
    term = _kernels.linear.LinearTerm(probs, True, relative=True)
    X = form(np.pad([[1, 1e30]], [(0, 0), (0, 20)]))
    assert_allclose(sweep("RESPONSIBILITIES", term, X, rules=[NO_NAN]).lines(), [[0.25, 0.75]])


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_counts_by_given_logs(shape, form, relative):
    X, probs, weights = problem(*shape, 0)
    probs[1:2, ::3] = 0
    expected = xlogy(X[:, None], probs).sum(axis=2)
    if relative:
        expected -= X @ np.log(probs.max(axis=0))[:, None]
    logs = _kernels.simplex.logs(probs)
    term = _kernels.linear.LinearTerm(logs, False, relative=relative)
    assert_allclose(sweep("LOG_JOINT", term, form(X)).lines(), expected, rtol=1e-13, atol=1e-13)
    sums = sweep("EXPECTED", term, form(X), weights).statistics().sums[0]
    assert_allclose(sums, (weights[:, None] * softmax(expected, axis=1)).T @ X, atol=1e-11)


@pytest.mark.parametrize("width", [1, 7, 33])
def test_logs_of_tables(width):
    counts = np.arange(3.0 * width).reshape(3, width) * [[0], [1], [2]]
    for alpha in (0.5, np.arange(1.0, 1 + width)):
        expected = np.log((counts + alpha) / (counts + alpha).sum(axis=1, keepdims=True))
        assert_allclose(_kernels.linear.log_shares(counts, alpha), expected, atol=1e-14)
    assert_allclose(_kernels.linear.log_shares(counts, 0)[0], -np.log(width))
    with np.errstate(divide="ignore"):
        assert_allclose(_kernels.simplex.logs(counts), np.log(counts), rtol=1e-15)


@pytest.mark.parametrize("n_columns", [19, 64, 65, 143])
def test_every_number_of_components_in_the_register_blocks(n_columns):
    for n_components in range(1, 27):
        X, probs, weights = problem(139, n_columns, n_components, 0)
        scores = X @ np.log(probs).T
        shares = weights[:, None] * softmax(scores, axis=1)
        for given in (X, X.astype(np.uint8), np.c_[X, X][:, :n_columns], X[::-1].copy()[::-1]):
            term = _kernels.linear.LinearTerm(probs, True)
            assert_allclose(sweep("LOG_JOINT", term, given).lines(), scores, rtol=1e-13)
            found = sweep("EXPECTED", term, given, weights).statistics().sums[0]
            assert_allclose(found, shares.T @ X, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("column", [0, 77, 99])
def test_a_bad_count_in_a_wide_row(column):
    X = np.ones((200, 100))
    X[150, column] = -1
    with pytest.raises(ValueError, match=f"row 150, column {column}"):
        sweep("EXPECTED", _kernels.linear.LinearTerm(np.ones((2, 100)), True), X).statistics()

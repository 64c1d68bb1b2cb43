import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastprob import _kernels
from fastprob._engine.rows import Rows
from fastprob._engine.sweep import Pass

pytestmark = pytest.mark.usefixtures("instruction_set")

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "columns": lambda cells: list(cells.T),
    "every other row": lambda cells: np.repeat(cells, 2, axis=0)[::2],
    "reversed": lambda cells: cells[::-1, ::-1].copy()[::-1, ::-1],
}


def run(goal, cells, n_levels, table=None, weights=None, labels=None, **options):
    table = np.zeros((2, sum(n_levels))) if table is None else table
    term = _kernels.lookup.LookupTerm(table, np.array(n_levels, np.intp), False, **options)
    return Pass(goal, np.zeros(len(table)), [term], Rows((cells,), weights, labels), [()]), term


def one_hot(codes, n_levels):
    return np.hstack([codes[:, [j]] == np.arange(size) for j, size in enumerate(n_levels)]) * 1.0


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_components", "dtype"),
    [
        (1, 1, 1, "i8"),
        (131, 3, 2, "i1"),
        (397, 20, 5, "f8"),
        (130, 7, 11, "f4"),
        (259, 140, 13, "i2"),
        (70, 2, 35, "i4"),
    ],
)
def test_scores_and_counts_match_indicator_products(layout, n_rows, n_columns, n_components, dtype):
    rng, sweep = np.random.default_rng(0), _kernels.sweep
    n_levels = rng.integers(1, 6, n_columns)
    codes = rng.integers(-1, n_levels, (n_rows, n_columns))
    cells = np.where(codes < 0, np.nan, codes) if dtype[0] == "f" else codes
    cells = LAYOUTS[layout](cells.astype(dtype))
    table, weights = rng.normal(size=(n_components, n_levels.sum())), rng.random(n_rows)
    indicators = one_hot(codes, n_levels)
    scores = indicators @ table.T

    lines = run(sweep.LOG_JOINT, cells, n_levels, table, encoded=True)[0].lines()
    assert_allclose(lines, scores, atol=1e-12)
    soft = run(sweep.EXPECTED, cells, n_levels, table, weights, encoded=True)[0].statistics()
    assert_allclose(soft.sums[0], (softmax(scores, axis=1).T * weights) @ indicators, atol=1e-12)
    labels = rng.integers(-1, n_components, n_rows)
    hard = run(sweep.LABELLED, cells, n_levels, table, weights, labels, encoded=True)[0]
    shares = (labels == np.arange(n_components)[:, None]) * weights
    assert_allclose(hard.statistics().sums[0], shares @ indicators, atol=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"])
def test_every_code_is_range_checked(dtype, order):
    limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    unseen = [value for value in (3, 2**32, 2**32 + 1, limits.max) if value <= float(limits.max)]
    invalid = [value for value in (-1, -(2**32), limits.min) if float(limits.min) <= value < 0]
    invalid += [np.inf, -np.inf, -0.5] if dtype[0] == "f" else []
    table = np.ones((2, 7))
    for value in unseen + invalid:
        cells = np.zeros((133, 2), dtype, order)
        cells[130, 0] = value
        with pytest.raises(ValueError, match="row 128"):
            run(_kernels.sweep.LOG_JOINT, cells, [3, 4], table)[0].lines()
        lenient = run(_kernels.sweep.LOG_JOINT, cells, [3, 4], table, ignore_unseen=True)[0]
        if value > 0 and np.isfinite(value):
            assert_array_equal(lenient.lines()[129:132, 0], [2, 1, 2])
        else:
            with pytest.raises(ValueError, match="row 128"):
                lenient.lines()


def test_encoded_unseen_codes_are_refused_or_ignored():
    cells, goal, table = np.array([[-2, 0]], np.int8), _kernels.sweep.LOG_JOINT, np.ones((1, 2))
    with pytest.raises(ValueError, match="row 0"):
        run(goal, cells, [1, 1], table, encoded=True)[0].lines()
    assert run(goal, cells, [1, 1], table, encoded=True, ignore_unseen=True)[0].lines() == 1


@pytest.mark.parametrize(("cell", "noticed"), [(1.0, False), (1.9, True)])
def test_fractions_are_truncated_and_noticed(cell, noticed):
    scoring, term = run(_kernels.sweep.LOG_JOINT, np.array([[cell]]), [3], np.array([[5.0, 6, 7]]))
    assert scoring.lines() == 6
    assert term.saw_fraction == noticed


@pytest.mark.parametrize("n_levels", [[-1, 3], [2**40, 1], [1, 2], [2], []])
def test_tables_that_do_not_fit_are_refused(n_levels):
    with pytest.raises(ValueError, match=r"categories|column"):
        run(_kernels.sweep.LOG_JOINT, np.zeros((1, 2)), n_levels, np.zeros((1, 2)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_surveying_and_recoding(layout):
    lookup = _kernels.lookup
    cells = np.tile([[0, np.nan, 4], [2, np.nan, np.nan]], (101, 1))
    source = _kernels.sweep.Dense(LAYOUTS[layout](cells))
    n_levels, found = lookup.count_levels(source, 0, 202)
    assert (n_levels.tolist(), found) == ([3, 0, 5], 0)
    assert np.flatnonzero(lookup.mark_levels(source, 0, 202, n_levels)).tolist() == [0, 2, 4, 9, 10]
    result, table = np.empty(cells.shape, np.int8), np.arange(11, dtype=np.int8)
    assert lookup.recode(source, 0, 202, n_levels, table, result)
    assert_array_equal(result, np.tile([[0, 4, 9], [2, 4, 10]], (101, 1)))
    assert not lookup.recode(source, 0, 202, np.array([2, 0, 5]), table, result)
    odd = _kernels.sweep.Dense(np.array([[0.5, -1]]))
    assert lookup.count_levels(odd, 0, 1)[1] == lookup.FRACTION | lookup.INVALID


def test_codes_are_drawn_by_their_cumulative_probabilities(instruction_set):
    rng, sizes = np.random.default_rng(0), np.array([3, 0, 1, 37, 2])
    probs = rng.random((4, sizes.sum())) * (np.arange(sizes.sum()) % 3 != 2)
    lines, uniforms = rng.integers(4, size=300), rng.random((300, 5))
    uniforms[:2] = [[0], [1 - 2.0**-53]]
    codes = _kernels.lookup.draw_codes(probs, sizes, lines, uniforms)
    for column, table in enumerate(np.split(probs, sizes.cumsum()[:-1], axis=1)):
        ends = table.cumsum(axis=1)[lines]
        expected = (ends <= uniforms[:, [column]] * ends[:, -1:]).sum(axis=1) if ends.size else -1
        assert (codes[:, column] == expected).all()
    with pytest.raises(ValueError, match="outside"):
        _kernels.lookup.draw_codes(probs, sizes, lines + 1, uniforms)

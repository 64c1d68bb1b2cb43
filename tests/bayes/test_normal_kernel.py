import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastprob.bayes import NormalInverseWishart

FORMS = {
    "C": np.asarray,
    "Fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1],
    "float32": np.float32,
    "integer": np.int16,
    "big-endian": lambda X: X.astype(">f8"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("shape", [(1, 1), (17, 3), (5000, 1), (700, 13), (2, 49), (1100, 50)])
def test_update_against_the_formulas(instruction_set, shape, form):
    rng, (n, d) = np.random.default_rng(0), shape
    X, mean, scale = form(rng.normal(50, 9, shape)), rng.normal(size=d), np.eye(d) + 0.4
    after = NormalInverseWishart(mean, 2.5, d + 1, scale).update(X)
    centre = X.mean(axis=0, dtype=float)
    between = 2.5 * n / (2.5 + n) * np.outer(centre - mean, centre - mean)
    assert_allclose(after.mean, (2.5 * mean + n * centre) / (2.5 + n), rtol=1e-12)
    assert_allclose(after.scale, scale + (X - centre).T @ (X - centre) + between, rtol=1e-11)
    assert (after.mean_precision, after.degrees_of_freedom) == (2.5 + n, d + 1 + n)


@pytest.mark.parametrize("d", [1, 3, 50])
def test_the_chain_rule_gives_the_evidence(instruction_set, d):
    rows = np.random.default_rng(0).normal(5, 2, (9, d))
    belief = prior = NormalInverseWishart(np.arange(d) % 3, 0.3, d + 1.5, np.eye(d) + 0.4)
    total = 0
    for row in rows:
        total += belief.predictive().logpdf(row)
        belief = belief.update(row)
    assert prior.log_evidence(rows) == pytest.approx(total, rel=1e-10)


@pytest.mark.parametrize("d", [2, 50])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e101, 1e200])
def test_one_bad_cell_is_named(instruction_set, d, bad):
    X = np.zeros((3000, d))
    X[2999, 1] = bad
    with pytest.raises(ValueError, match=r"X\[2999, 1\]"):
        NormalInverseWishart(np.zeros(d), 1, d, 1).update(X)


def test_drawn_precisions_are_wishart(instruction_set):
    scale = np.array([[2, 0.5, -1], [0.5, 1, 0], [-1, 0, 3]])
    precisions = np.linalg.inv(NormalInverseWishart(np.zeros(3), 1, 4.5, scale).sample(4000, 0)[1])
    for direction in [*np.eye(3), np.array([1.0, -2, 1])]:
        ratios = (
            direction @ precisions @ direction / (direction @ np.linalg.solve(scale, direction))
        )
        assert stats.kstest(ratios, stats.chi2(4.5).cdf).pvalue > 1e-3

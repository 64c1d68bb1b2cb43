"""Each picture is rendered, and its artists are checked against the numbers they stand for."""

import sys
from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError

import fastprob as fp
from fastprob import plot, vi
from fastprob.plot._layers import Layers

ODD = ["_first", r"$\bad{$"]


@pytest.fixture
def ax():
    return Figure(dpi=30).subplots()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    z = rng.random(400) < 0.3
    x = rng.normal(6 * z)
    heads = rng.binomial(trials := rng.integers(5, 9, 400), 0.2 + 0.6 * z)
    columns = {"x": x, "y": 100 * (x + rng.normal(size=400)), "n": rng.poisson(2 + 9 * z)}
    columns |= {"heads": heads, "tails": trials - heads, "flag": rng.random(400) < 0.2 + 0.6 * z}
    return pd.DataFrame({**columns, "word": np.where(z ^ (rng.random(400) < 0.1), *ODD)}), z


def texts(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.findobj(Text)]


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.update(fp.BetaBinomial(1, 1), 1, 2)


def test_a_figure_is_made_only_when_it_is_needed(ax):
    before = plt.get_fignums()
    assert plot.hypotheses(1, [0.2, 0.3], ax=ax) is ax
    with pytest.raises(ValueError, match="names has 1 entries for 2"):
        plot.hypotheses(1, [0.2, 0.3], names=["a"])
    assert plt.get_fignums() == before
    figure = plot.hypotheses(1, [0.2, 0.3]).figure
    assert figure.number not in before
    plt.close(figure)


@pytest.mark.parametrize(
    ("prior", "data", "index", "expected"),
    [
        (fp.BetaBinomial(9, 7), (15, 20), None, [(9, 7), (16, 6), (24, 12)]),
        (fp.BetaBinomial([1, 9], 7), ([3, 15], 20), 1, [(9, 7), (16, 6), (24, 12)]),
        (fp.DirichletMultinomial([3, 9, 4]), ([1, 15, 4],), 1, [(9, 7), (16, 6), (24, 12)]),
        (fp.GammaPoisson(2, 1), ([3, 6],), None, [(2, 0, 1), (10, 0, 1 / 2), (11, 0, 1 / 3)]),
    ],
)
def test_update_draws_the_three_densities(ax, prior, data, index, expected):
    family = stats.gamma if isinstance(prior, fp.GammaPoisson) else stats.beta
    lines = plot.update(prior, *data, index=index, ax=ax).lines
    for line, parameters in zip(lines, expected, strict=True):
        assert_allclose(line.get_ydata(), family.pdf(line.get_xdata(), *parameters), rtol=2e-3)


def test_update_shades_the_interval_of_a_normal_mean(ax, table):
    prior, rows = fp.NormalInverseWishart([0, 0], 1, 4, np.eye(2)), table[0][["x", "y"]][:9]
    x, density = plot.update(prior, rows, index=1, mass=0.8, ax=ax).lines[2].get_data()
    low, high = (end[1] for end in prior.update(rows).interval(0.8))
    assert density[(low < x) & (x < high)].sum() * (x[1] - x[0]) == pytest.approx(0.8, abs=0.01)
    shade = ax.collections[0].get_paths()[0].get_extents()
    assert_allclose(shade.intervalx, [low, high], atol=x[1] - x[0])


@pytest.mark.parametrize("counts", [(0, 0), (0, 10), (515_000_000, 10**9)])
def test_update_keeps_infinite_and_narrow_densities_in_view(ax, counts):
    plot.update(fp.BetaBinomial(0.5, 0.5), *counts, ax=ax)
    x, density = ax.lines[2].get_data()
    assert density.sum() * (x[1] - x[0]) == pytest.approx(1, abs=0.04)
    assert (density > ax.get_ylim()[1] / 100).sum() > 100


def test_hypotheses(ax):
    plot.hypotheses(pd.Series([1, 99], ODD), [0.9, 0.05], ax=ax)
    widths = [[bar.get_width() for bar in bars] for bars in ax.containers]
    assert_allclose(widths, [[0.01, 0.99], [18 / 19, 1 / 19], [2 / 13, 11 / 13]])
    assert set(ODD) < set(texts(ax))


def test_many_hypotheses(ax):
    grid = np.linspace(1, 0, 50)
    x, posterior = plot.hypotheses(1, grid, names=grid, ax=ax).lines[2].get_data()
    assert_allclose([x, 25 * posterior], [grid[::-1]] * 2)
    ax.clear()
    shown = texts(plot.hypotheses(1, grid[::-1], names=[f"h{i}" for i in range(50)], ax=ax))
    assert {"h49", "h30", "the 20 most probable of 50"} < set(shown)
    assert "h29" not in shown


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_ellipses_hold_their_mass(ax, table, form):
    X = table[0][["n", "x", "y"]]
    model = fp.GaussianMixture(2, covariance_type=form, random_state=0).fit(X)
    plot.mixture(model, X[["y", "x", "n"]], ["y", "x"], ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), X[["y", "x"]])
    covariance = model.covariances_ if form == "tied" else model.covariances_[1]
    covariance = covariance if covariance.ndim == 2 else covariance * np.eye(3)
    for patch, mass in zip(ax.patches[2:], (0.5, 0.95), strict=True):
        rim = (patch.get_transform() - ax.transData).transform([(1, 0), (0, 1), (0.6, -0.8)])
        rim -= model.means_[1, [2, 1]]
        distances = (rim * np.linalg.solve(covariance[:0:-1, :0:-1], rim.T).T).sum(1)
        assert_allclose(stats.chi2.cdf(distances, 2), mass)


@pytest.mark.parametrize("make", [fp.GaussianMixture, fp.PoissonMixture])
def test_the_curve_is_the_models_density(ax, table, make):
    X = table[0][["n"]].to_numpy()
    model = make(2, random_state=0).fit(X)
    x, density = plot.mixture(model, X, ax=ax).lines[0].get_data()
    assert_allclose(density, np.exp(model.score_samples(x[:, None])), rtol=1e-8)
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(heights, np.histogram(X, edges, density=True)[0])


def test_weights_are_repeated_rows_and_sparse_is_dense(table):
    X = table[0][["heads", "tails"]].to_numpy()
    model = fp.MultinomialMixture(2, random_state=0).fit(X)
    rows, weights = np.unique(X, axis=0, return_counts=True)
    plain, weighted = Figure().subplots(2)
    plot.mixture(model, X, ax=plain)
    plot.mixture(model, sparse.csr_array(rows), sample_weight=weights, ax=weighted)
    assert_allclose(weighted.patches[0].get_data()[0], plain.patches[0].get_data()[0])
    x, chances = weighted.lines[0].get_data()
    expected = stats.binom.pmf(x[:, None, None], X.sum(1)[:, None], model.probs_[:, 0])
    assert_allclose(chances, expected.mean(1) @ model.weights_)


def test_many_rows_a_gap_and_an_outlier(ax):
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    model = fp.GaussianMixture().fit(X)
    X[0], X[1, 0] = 1e9, np.nan
    assert "far rows out of view: 1" in texts(plot.mixture(model, X, ax=ax))
    assert ax.collections[0].get_array().sum() == 49_998
    assert ax.get_xlim()[1] < 6


FAMILIES = {"n": "poisson", ("tails", "heads"): "multinomial"}
MODELS = [
    (fp.Mixture(2, FAMILIES, random_state=0), slice(None)),
    (fp.BayesianMixture(2, FAMILIES, random_state=0), slice(None)),
    (fp.NaiveBayes(FAMILIES), slice(None)),
    (fp.BayesianGaussianMixture(n_components=2, random_state=0), ["x", "y"]),
    (fp.GaussianNB(), ["x", "y"]),
    (fp.MultinomialNB(), ["heads", "tails"]),
    (fp.ComplementNB(), ["heads", "tails"]),
    (fp.BernoulliNB(binarize=4), ["n", "heads"]),
    (fp.CategoricalNB(), ["heads", "tails"]),
    (fp.CategoricalMixture(2, random_state=0), ["flag", "word", "heads"]),
    (fp.BernoulliMixture(1), ["flag"]),
]


@pytest.mark.parametrize(("model", "columns"), MODELS, ids=[type(m).__name__ for m, _ in MODELS])
def test_every_model_matches_each_column_of_its_data(ax, table, model, columns):
    X = table[0].loc[:, columns]
    model.fit(X, table[1])
    for name in X:
        plot.mixture(model, X, name, ax=ax)
        if ax.containers:
            fitted = np.sum([bars.datavalues for bars in ax.containers], axis=0)
            assert_allclose(fitted, ax.lines[0].get_xdata(), atol=0.02)
        else:
            x, density = ax.lines[0].get_data()
            assert abs(x @ density / density.sum() - X[name].mean()) < 0.1 * X[name].std()
        ax.clear()
    assert len(plot.profiles(model, ax=ax).get_yticks()) >= X.shape[1]


def test_profiles_standardise_mixed_units_and_keep_names(ax, table):
    X = table[0][["x", "word"]].rename(columns={"x": ODD[1]})
    plot.profiles(fp.NaiveBayes().fit(X, np.where(table[1], *ODD)), ax=ax)
    x = X[ODD[1]]
    assert ax.lines[1].get_xdata()[0] == pytest.approx(
        (x[table[1]].mean() - x.mean()) / x.std(ddof=0)
    )
    assert {ODD[1], "word = _first", f"_first ({table[1].mean():.1%})"} < set(texts(ax))


def test_only_control_characters_are_spelled_out(ax):
    typed = ["prix\u00a0HT", "two\u3000words", "\u0645\u06cc\u200c\u0631\u0648\u062f"]
    plot.hypotheses(1, [1, 2, 3, 4], names=[*typed, np.str_("two\nlines")], ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == [*typed, r"'two\nlines'"]


def test_profiles_keep_the_most_telling_rows(ax):
    counts = np.full((2, 500), 10)
    counts[0, [7, 300]] = 200
    model = fp.MultinomialNB().fit(counts, [0, 1])
    plot.profiles(model, names=[f"w{i}" for i in range(500)], max_rows=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["w7", "w300"]
    assert_allclose(ax.lines[0].get_xdata(), np.exp(model.feature_log_prob_[0, [7, 300]]))


def test_convergence_and_selection(ax, table):
    result = fp.select(fp.PoissonMixture(random_state=0), table[0][["n"]], 3)
    history = result.best_.history_
    plot.convergence(dict.fromkeys(ODD, result.best_), gap=True, ax=ax)
    assert ax.lines[0].get_ydata()[0] == history.max() - history[0]
    assert set(ODD) < set(texts(ax))
    ax.clear()
    result.table["collapsed"][2] = True
    assert {"ICL", "chosen: 2", "collapsed"} < set(texts(plot.selection(result, "icl", ax=ax)))
    assert_allclose(ax.lines[0].get_ydata(), result.table["icl"])


def test_intervals(ax, table):
    X = dict(zip(ODD, table[0][["x", "n"]].to_numpy().T, strict=True))
    posterior = vi.fit(vi.GLM(X, table[0]["y"], "gaussian"), seed=0)
    plot.intervals(posterior, ODD[::-1], mass=0.9, ax=ax)
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], posterior.interval(0.9)[2:0:-1]
    )
    assert set(ODD) < set(texts(ax))


@pytest.mark.parametrize("n_coins", [2, 300])
def test_intervals_of_a_conjugate_model(ax, n_coins):
    coins = fp.BetaBinomial(np.arange(1, n_coins + 1), 5)
    segments = plot.intervals(coins, ax=ax).collections[0].get_segments()
    assert_allclose(np.array(segments)[..., 0].T, coins.interval(0.95))


def test_network(ax):
    model = fp.BayesianNetwork(
        {ODD[0]: ODD, ODD[1]: range(10)},
        {ODD[1]: ODD[0]},
        {ODD[0]: [0.5, 0.5], ODD[1]: [[0.1] * 10, [0.91] + [0.01] * 9]},
    )
    plot.network(model, {ODD[1]: 4}, max_states=2, ax=ax).figure.draw_without_rendering()
    first, second = [ODD[0], ODD[0], "90.9%", ODD[1], "9.1%"], [ODD[1], "4", "100%"]
    assert [text.get_text() for text in ax.texts] == [*first, *second, "(9 others)", "0%"]
    size = ax.texts[0].get_fontsize()
    ax.figure.set_size_inches(ax.figure.get_size_inches() / 2)
    ax.figure.draw_without_rendering()
    assert ax.texts[0].get_fontsize() == pytest.approx(size / 2)


@pytest.mark.parametrize("seed", range(10))
def test_layers_point_down_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    parents = [rng.permutation(v)[: rng.integers(4)].tolist() for v in range(1 + 4 * seed)]
    layout = Layers(parents, 10, 1)
    arcs = [(parent, child) for child, family in enumerate(parents) for parent in family]
    assert [(route[0], route[-1]) for route in layout.routes] == arcs
    for route in layout.routes:
        assert all(layout.depth[b] == layout.depth[a] + 1 for a, b in pairwise(route))
    for layer in layout.layers:
        for a, b in combinations(layer, 2):
            assert layout.x[b] - layout.x[a] > layout.widths[[a, b]].mean() - 1e-9


def test_bad_input_is_named(table):
    X = table[0][["x", "y"]]
    model = fp.GaussianMixture().fit(X)
    wide = fp.BayesianNetwork({i: [0] for i in range(200)}, tables={i: [1] for i in range(200)})
    for error, message, call in [
        (NotFittedError, "not fitted", lambda: plot.profiles(fp.GaussianNB())),
        (TypeError, "model must be", lambda: plot.mixture(X, model)),
        (ValueError, "'z' is not a column.*'x', 'y'", lambda: plot.mixture(model, X, "z")),
        (ValueError, "two Gaussian ones", lambda: plot.mixture(model, X, ["x", "x"])),
        (ValueError, "X has 3 columns", lambda: plot.mixture(model, np.ones((4, 3)))),
        (ValueError, "no row to draw", lambda: plot.mixture(model, X * np.nan)),
        (ValueError, "index must", lambda: plot.update(fp.DirichletMultinomial([1, 1]), [2, 3])),
        (ValueError, "no history_", lambda: plot.convergence(fp.GaussianMixture())),
        (ValueError, "not 200; choose some", lambda: plot.network(wide)),
        (TypeError, "ax must be one", lambda: plot.convergence(model, ax=Figure().subplots(2))),
    ]:
        with pytest.raises(error, match=message):
            call()

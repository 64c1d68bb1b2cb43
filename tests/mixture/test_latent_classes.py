import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastprob
from fastprob.mixture import BernoulliMixture, CategoricalMixture, IdentifiabilityWarning
from fastprob.reference import latent_classes as reference
from fastprob.reference.counts import expected_shares

PUBLISHED = {
    "carcinoma": {2: -317.2568, 3: -293.705, 4: -289.2858},
    "values": {1: -543.6498, 2: -504.4677, 3: -503.3011},
    "gss82": {2: -2783.268, 3: -2754.545, 4: -2746.621},
    "election": {1: -23782.31, 2: -22127.91, 3: -21311.54},
    "election complete": {1: -18647.31, 2: -17344.92, 3: -16714.66},
}
TWO_PATTERNS = [[1, 1, 1]] * 6 + [[0, 0, 0]] * 4


def answers(n_rows=300, n_levels=(2, 3, 4, 2, 3), n_components=3, gaps=0.15, seed=0):
    """Codes with -1 for a gap, and the weights and probabilities behind them."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(n_components, 8))
    probs = [rng.dirichlet(np.ones(size), n_components) for size in n_levels]
    classes = rng.choice(n_components, n_rows, p=weights)
    codes = np.column_stack([rng.multinomial(1, table[classes]).argmax(axis=1) for table in probs])
    return np.where(rng.random(codes.shape) < gaps, -1, codes), weights, probs


def with_nan(codes):
    return np.where(codes < 0, np.nan, codes)


@pytest.mark.parametrize("annotated", [False, True])
@pytest.mark.parametrize("kind", ["categorical", "bernoulli", "sparse bernoulli"])
def test_plain_em_follows_the_reference(instruction_set, kind, annotated):
    n_levels = (2, 3, 4, 2, 3) if kind == "categorical" else (2,) * 6
    codes, weights, probs = answers(n_levels=n_levels)
    rng = np.random.default_rng(1)
    row_weights, labels = (
        (rng.random(300), rng.integers(-9, 3, 300).clip(-1)) if annotated else [None] * 2
    )
    settings = {"tol": 0, "max_iter": 4, "weights_init": weights}
    if kind == "categorical":
        model = CategoricalMixture(3, probs_init=probs, **settings)
    else:
        model = BernoulliMixture(3, probs_init=np.array(probs)[..., 1].T, **settings)
    X = sparse.csr_array(with_nan(codes)) if "sparse" in kind else with_nan(codes)
    with pytest.warns(UserWarning, match="did not converge"):
        model.fit(X, sample_weight=row_weights, labels=labels)

    for step in range(5):
        log_joint = np.log(weights) + reference.answer_scores(codes, probs)
        shares, log_likelihood = expected_shares(log_joint, row_weights, labels)
        if step < 4:
            weights = shares.sum(axis=0) / shares.sum()
            probs = reference.answer_step(codes, shares, n_levels)
    fitted = np.hstack(model.probs_) if kind == "categorical" else model.probs_
    expected = np.hstack(probs) if kind == "categorical" else np.array(probs)[..., 1].T
    assert_allclose(fitted, expected, rtol=1e-10)
    assert_allclose(model.weights_, weights, rtol=1e-10)
    assert model.log_likelihood_ == pytest.approx(log_likelihood, rel=1e-12)
    assert_allclose(model.predict_proba(X), expected_shares(log_joint)[0], atol=1e-11)


@pytest.mark.parametrize(
    ("name", "n_components"), [(name, k) for name, fits in PUBLISHED.items() for k in fits]
)
def test_defaults_reach_the_published_maxima(data_folder, name, n_components):
    X = pd.read_csv(data_folder / "mixtures" / f"{name.split()[0]}.csv")
    X = X.dropna() if "complete" in name else X
    for seed in range(2):
        model = CategoricalMixture(n_components, random_state=seed).fit(X)
        assert model.log_likelihood_ == pytest.approx(PUBLISHED[name][n_components], abs=0.01)
        assert model.converged_


def test_bernoulli_reaches_the_four_class_maximum(data_folder):
    X = pd.read_csv(data_folder / "mixtures" / "carcinoma.csv") - 1
    model = BernoulliMixture(4, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(-289.2858, abs=0.01)


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [10, 20, 30, 40], [-2, 0.5, 1.9, 7e9], [*"abcd"]])
def test_the_coding_of_answers_changes_nothing(labels):
    codes = answers(gaps=0)[0]
    X = np.array(labels)[codes]
    plain, coded = (CategoricalMixture(2, random_state=0).fit(table) for table in (codes, X))
    assert_array_equal(np.hstack(coded.probs_), np.hstack(plain.probs_))
    assert coded.bic(X) == plain.bic(codes)
    assert coded.categories_[2].tolist() == labels


@pytest.mark.parametrize("kind", [CategoricalMixture, BernoulliMixture])
def test_a_column_of_gaps_adds_nothing(kind):
    X = np.column_stack([TWO_PATTERNS, np.full(10, np.nan)])
    model = kind(2, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(-0.673011667, abs=1e-8)
    assert_allclose(model.predict_proba(np.full((1, 4), np.nan))[0], model.weights_)
    assert model.summary().statistics["log_likelihood"] == model.log_likelihood_


@pytest.mark.parametrize("X", [np.add(TWO_PATTERNS, 1), [["y", "n"]] * 3, [[0.5, 1.0]] * 3])
def test_bernoulli_points_to_the_categorical_mixture(X):
    with pytest.raises(ValueError, match="CategoricalMixture"):
        BernoulliMixture(2).fit(X)


@pytest.mark.parametrize("kind", [CategoricalMixture, BernoulliMixture])
def test_weights_count_as_rows(kind):
    X, weights = np.array([[1, 1, 1], [0, 0, 0], [1, 0, 1], [0, 1, 0]]), [50, 30, 15, 5]
    repeated = X.repeat(weights, axis=0)
    assert kind().fit(X, sample_weight=weights).bic(X, weights) == pytest.approx(410.42193)
    assert kind().fit(repeated).bic(repeated) == pytest.approx(410.42193)


def test_a_level_of_no_weight_costs_no_parameter():
    X, weights = [[0], [1], [2]], [3, 5, 0]
    model = CategoricalMixture().fit(X, sample_weight=weights)
    kept = CategoricalMixture().fit(X[:2], sample_weight=weights[:2])
    assert model.bic(X, weights) == pytest.approx(kept.bic(X[:2], weights[:2]))


@pytest.mark.parametrize("kind", [CategoricalMixture, BernoulliMixture])
def test_too_many_parameters_are_noticed(kind):
    with pytest.warns(IdentifiabilityWarning, match="not identified.* 11 free .* 7 free") as caught:
        model = kind(3, random_state=0).fit(TWO_PATTERNS)
    assert caught[0].filename == __file__
    assert "not identified" in model.summary()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_frames_go_in_and_come_out_by_name(make):
    codes = answers()[0]
    words = np.array(["no", "yes", "maybe", "never", None])[codes]
    columns = {f"q{j}": words[:, j].tolist() for j in range(5)}
    model = CategoricalMixture(2, random_state=0).fit(make(columns))
    assert model.feature_names_in_.tolist() == list(columns)
    expected = model.predict_proba(words)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict_proba(make(dict(reversed(columns.items())))), expected)
    drawn, _ = model.sample(50)
    assert type(drawn) is type(make(columns))
    assert set(drawn["q0"]) == {"no", "yes"}

    stranger = make({**{name: ["no"] for name in columns}, "q3": ["perhaps"]})
    with pytest.raises(IndexError, match="column 'q3' has 'perhaps'"):
        model.predict(stranger)
    ignored = model.set_params(unknown="ignore").predict_proba(stranger)
    assert_array_equal(ignored, model.predict_proba([["no", "no", "no", None, "no"]]))


def test_samples_follow_the_model():
    codes, weights, probs = answers(gaps=0)
    model = CategoricalMixture(3, random_state=0).fit(codes + 1)
    model.weights_, model.probs_ = weights, probs
    X, classes = model.sample(40_000)
    known = CategoricalMixture(3).fit(X, labels=classes)
    assert_allclose(np.hstack(known.probs_), np.hstack(probs), atol=0.02)
    assert_allclose(known.weights_, weights, atol=0.01)


def test_priors_give_the_posterior_mode():
    X = [[1], [1], [1], [0], [None]]
    assert_allclose(CategoricalMixture(probs_prior=2).fit(X).probs_[0], [[2 / 6, 4 / 6]])
    assert_allclose(BernoulliMixture(probs_prior=(2, 4)).fit(X).probs_, [[4 / 8]])


def test_fixed_probabilities_are_held():
    codes, _, probs = answers()
    model = CategoricalMixture(3, probs_init=probs, fixed=("probs",)).fit(with_nan(codes))
    assert_allclose(np.hstack(model.probs_), np.hstack(probs), rtol=1e-15)
    assert model.aic(with_nan(codes)) == pytest.approx(-2 * model.log_likelihood_ + 4)


@pytest.mark.parametrize(
    ("probs", "message"),
    [
        ([np.ones((1, 2)) / 2] * 2, "each of the 3 columns"),
        ([np.ones((1, 3)) / 3] * 3, r"probs_\[0\] must have shape \(1, 2\)"),
        ([np.ones((1, 2))] * 3, "must sum to 1"),
    ],
)
def test_overwritten_probabilities_are_checked(probs, message):
    model = CategoricalMixture().fit(TWO_PATTERNS)
    model.probs_ = probs
    with pytest.raises(ValueError, match=message):
        model.predict(TWO_PATTERNS)


@given(seed=st.integers(0, 1000), gaps=st.sampled_from([0, 0.3]), n_rows=st.integers(1, 60))
def test_the_likelihood_never_falls(seed, gaps, n_rows):
    X = np.vstack([with_nan(answers(n_rows, gaps=gaps, seed=seed)[0]), np.eye(2, 5), np.ones(5)])
    model = CategoricalMixture(2, n_init=1, random_state=seed).fit(X)
    assert (np.diff(model.history_) > -1e-9).all()
    assert model.log_likelihood_ == pytest.approx(model.score_samples(X).sum())


def test_threads_change_no_bit():
    X = with_nan(answers(30_000, (4,) * 20, seed=3)[0])
    fits = []
    for n_threads in (1, 3):
        with fastprob.threads(n_threads):
            fits.append(CategoricalMixture(3, n_init=1, random_state=0).fit(X))
    assert_array_equal(np.hstack(fits[0].probs_), np.hstack(fits[1].probs_))


def test_a_column_of_identifiers_is_noticed():
    X = {"id": [f"P{row}" for row in range(60)], "answer": ["a", "b", "c"] * 20}
    with pytest.warns(IdentifiabilityWarning, match="column 'id'"):
        CategoricalMixture(2, n_init=1).fit(X | dict.fromkeys("xyz", X["answer"]))
    with pytest.raises(ValueError, match="'id' has another value in nearly every row"):
        fastprob.Mixture(2).fit(X)


def test_a_column_that_was_never_seen_is_not_sampled():
    model = BernoulliMixture(random_state=0).fit([[1, None], [0, None]])
    assert np.isnan(model.sample(5)[0]).all(axis=0).tolist() == [False, True]

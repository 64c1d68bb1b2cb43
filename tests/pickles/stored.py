"""One model of each kind, and what it answers. Run this to store them in the current format:

    python tests/pickles/stored.py

The folder of a released format must never be written again. Only making the models needs pandas.
"""

import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from fastprob import bayes, mixture, naive_bayes, networks, vi
from fastprob._pickling import FORMAT_VERSION

HERE = Path(__file__).parent
N_ROWS = 1200
FAMILIES = {"visits": "poisson", ("hits", "misses"): "multinomial"}


def draw(start, stop):
    """Tables from two classes, by arithmetic alone: NumPy may change its random streams."""
    even = np.arange(start + 1, stop + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1
    y, even = 1 * (even[:, 0] < 0.4), even[:, 1:]
    real = ndtri(even[:, :2]) + 4 * y[:, None]
    counts = (even[:, :3] * np.array([[2, 9, 4], [12, 3, 4]])[y]).astype(np.int64)
    codes = np.where(even < 0.7, y[:, None], 2 - (even < 0.85) * (1 + y[:, None]))
    columns = {
        "size": np.where(even[:, 4] < 0.1, np.nan, real[:, 0]),
        "colour": np.array(["red", "green", "blue"])[codes[:, 3]],
        "flag": codes[:, 4] == 1,
        **dict(zip(["visits", "hits", "misses"], counts.T, strict=True)),
    }
    tables = {"real": real, "counts": counts, "codes": codes, "binary": codes % 2}
    return {"y": np.array(["no", "yes"])[y], "columns": columns, **tables}


FIRST, LATER = draw(0, N_ROWS), draw(N_ROWS, N_ROWS + 20)

MIXTURES = {
    **{
        f"{cls.__name__}-{form}": (partial(cls, covariance_type=form), "real")
        for cls in (mixture.GaussianMixture, mixture.BayesianGaussianMixture)
        for form in ("full", "tied", "diag", "spherical")
    },
    "MultinomialMixture": (mixture.MultinomialMixture, "counts"),
    "PoissonMixture": (mixture.PoissonMixture, "counts"),
    "BernoulliMixture": (mixture.BernoulliMixture, "binary"),
    "CategoricalMixture": (mixture.CategoricalMixture, "codes"),
    "Mixture": (partial(mixture.Mixture, families=FAMILIES), "columns"),
    "BayesianMixture": (partial(mixture.BayesianMixture, families=FAMILIES), "columns"),
}
CLASSIFIERS = {
    "GaussianNB": (naive_bayes.GaussianNB, "real"),
    "MultinomialNB": (naive_bayes.MultinomialNB, "counts"),
    "ComplementNB": (naive_bayes.ComplementNB, "counts"),
    "BernoulliNB": (naive_bayes.BernoulliNB, "binary"),
    "CategoricalNB": (naive_bayes.CategoricalNB, "codes"),
    "NaiveBayes": (partial(naive_bayes.NaiveBayes, FAMILIES), "columns"),
}


def first_rows(table, n_rows=N_ROWS):
    """Named columns come as pandas' own types, none of which may reach the pickle."""
    if table != "columns":
        return FIRST[table][:n_rows]
    import pandas as pd

    types = {"size": "Float64", "colour": "category", "flag": "boolean", "visits": "Int64"}
    return pd.DataFrame(FIRST[table]).astype(types)[:n_rows]


def make_mixture(cls, table, method, n_rows=N_ROWS):
    return getattr(cls(n_components=2, n_init=1, random_state=0), method)(first_rows(table, n_rows))


def ask_mixture(table, model):
    X = LATER[table]
    answers = [model.predict_proba(X)[:5], model.score(X), model.bic(X)]
    return [*answers, model.partial_fit(X).score(X), model.weights_, model.n_samples_seen_]


def make_classifier(cls, table):
    return cls().fit(first_rows(table), FIRST["y"])


def ask_classifier(table, model):
    X, y = LATER[table], LATER["y"]
    answers = [model.predict_log_proba(X)[:5], model.score(X, y)]
    return [*answers, model.partial_fit(X, y).predict_log_proba(X)[:5], model.class_count_]


def ask_conjugate(data, model):
    return [model.mean, model.log_evidence(*data), model.update(*data).mean]


def make_regression():
    X, rows = first_rows("columns", 60), slice(60)
    return vi.GLM(
        X[["hits", "misses"]],
        X["visits"],
        "negative_binomial",
        prior_sd=[5, 1, 1],
        groups=X["colour"],
        scale_priors={"groups": vi.HalfNormal(1), "dispersion": vi.HalfCauchy(2)},
        offset=FIRST["real"][rows, 0] / 10,
        sample_weight=FIRST["codes"][rows, 0],
    )


def ask_target(model):
    """Under so narrow a guide, the ELBO is the log-joint at one point, whatever is drawn."""
    return [vi.elbo(model, vi.Normal(np.full(model.dim, 0.1), 1e-12), seed=0).value]


def make_posterior():
    groups = FIRST["columns"]["colour"][:60]
    model = vi.GLM(None, FIRST["real"][:60, 0], "gaussian", noise_sd=1, groups=groups)
    posterior = vi.fit(model, seed=0)
    # Its draws would take a megabyte, so only a few are stored.
    n_draws, effects = len(posterior._draws), posterior._effects
    posterior._draws, posterior._weights = posterior._draws[:64], np.full(64, 1 / 64)
    posterior._effects = {name: v[:64] if len(v) == n_draws else v for name, v in effects.items()}
    return posterior


def ask_posterior(posterior):
    predicted = posterior.predict(groups=["red", "mauve"])
    return [posterior.mean, posterior.sd, posterior.interval()[:2], posterior.q.cov, predicted]


def ask_normal(q):
    return [q.log_prob([[0.5, 0.5]]), q.cov, vi.kl_divergence(q, vi.Normal([0, 0], 1))]


def make_table():
    return networks.JointTable.from_data(first_rows("columns")[["colour", "flag", "hits"]])


def ask_query(model):
    return [model.query("colour", {"flag": True, "hits": 2}).values]


# By name: a function that makes the model, and one that asks it for numbers.
CASES = {
    **{
        f"{name}-{method}": (partial(make_mixture, cls, table, method), partial(ask_mixture, table))
        for name, (cls, table) in MIXTURES.items()
        for method in ("fit", "partial_fit")
    },
    "Mixture-first-rows": (
        partial(make_mixture, *MIXTURES["Mixture"], "partial_fit", 50),
        partial(ask_mixture, "columns"),
    ),
    **{
        name: (partial(make_classifier, cls, table), partial(ask_classifier, table))
        for name, (cls, table) in CLASSIFIERS.items()
    },
    "BetaBinomial": (partial(bayes.BetaBinomial, 16, 6), partial(ask_conjugate, (3, 10))),
    "DirichletMultinomial": (
        partial(bayes.DirichletMultinomial, [6, 3, 1]),
        partial(ask_conjugate, ([1, 0, 4],)),
    ),
    "GammaPoisson": (partial(bayes.GammaPoisson, 10, 4), partial(ask_conjugate, ([3, 0],))),
    "NormalInverseWishart": (
        lambda: bayes.NormalInverseWishart([0, 0], 1, 4, np.eye(2)).update(FIRST["real"]),
        partial(ask_conjugate, (LATER["real"],)),
    ),
    "GLM": (make_regression, ask_target),
    "Model": (partial(vi.Model, np.ravel, 1, names=["p"], bounds=[(0, 1)]), ask_target),
    "Posterior": (make_posterior, ask_posterior),
    "Normal": (partial(vi.Normal, [0, 1], [2, 3]), ask_normal),
    "MultivariateNormal": (partial(vi.MultivariateNormal, [0, 1], [[2, 1], [1, 3]]), ask_normal),
    "JointTable": (make_table, ask_query),
    "ConditionalTable": (lambda: make_table().conditional("colour", "flag"), lambda t: [t.values]),
    "BayesianNetwork": (lambda: make_table().chain_rule(), ask_query),
}


def answers(name, model):
    return np.concatenate([np.ravel(answer) for answer in CASES[name][1](model)]).tolist()


def main():
    folder, lines = HERE / f"format{FORMAT_VERSION}", []
    folder.mkdir(exist_ok=True)
    for name, (make, _) in CASES.items():
        model = make()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        lines.append(f"{json.dumps(name)}: {json.dumps(answers(name, model))}")
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

"""Every public entry point, as a function of small clean arrays."""

import os
from functools import cache, partial

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastprob as fp
from fastprob import plot, vi

# Ours say that a fit stopped early or is doubtful. NumPy's RuntimeWarnings stay errors.
QUIET = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore:em did not", "ignore::fastprob.vi.UnreliableWarning"
)
on_request = pytest.mark.skipif(
    not os.environ.get("FASTPROB_TEST_HUGE"), reason="slow, and takes 9 GB: set FASTPROB_TEST_HUGE"
)

rng = np.random.default_rng(0)
N = 37
Y = np.arange(N) % 2
REALS = rng.normal(size=(N, 3)) + 6 * Y[:, None]
COUNTS = rng.poisson(np.array([[1, 4, 9], [9, 4, 1]])[Y]).astype(float)
BITS = (rng.random((N, 3)) < np.array([[0.15], [0.85]])[Y]).astype(float)
WEIGHTS = rng.integers(1, 4, N).astype(float)
HALVES, THETAS = np.array([0.4, 0.6]), np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
SHARES = np.tile(HALVES, (N, 1))


def numbers_in(result):
    """Every number that a result holds, in one vector."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return np.concatenate([np.zeros(0), *map(numbers_in, result)])
    return np.asarray(result, dtype=float).ravel()


def mixture(kind, **options):
    return partial(kind, 2, n_init=1, max_iter=5, random_state=0, **options)


FORMS = ["full", "tied", "diag", "spherical"]
FAMILIES = {0: "gaussian", 1: "poisson", 2: "categorical"}
MIXED = np.column_stack([REALS[:, 0], COUNTS[:, 0], BITS[:, 0]])
CLASSIFIERS = {
    "GaussianNB": (fp.GaussianNB, REALS),
    "MultinomialNB": (fp.MultinomialNB, COUNTS),
    "ComplementNB": (fp.ComplementNB, COUNTS),
    "BernoulliNB": (fp.BernoulliNB, BITS),
    "CategoricalNB": (fp.CategoricalNB, BITS),
    "NaiveBayes": (partial(fp.NaiveBayes, FAMILIES), MIXED),
}
MIXTURES = {
    **{
        f"{kind.__name__}-{form}": (mixture(kind, covariance_type=form), REALS)
        for kind in (fp.GaussianMixture, fp.BayesianGaussianMixture)
        for form in FORMS
    },
    "MultinomialMixture": (mixture(fp.MultinomialMixture), COUNTS),
    "PoissonMixture": (mixture(fp.PoissonMixture), COUNTS),
    "BernoulliMixture": (mixture(fp.BernoulliMixture), BITS),
    "CategoricalMixture": (mixture(fp.CategoricalMixture), BITS),
    "Mixture": (mixture(fp.Mixture, families=FAMILIES), MIXED),
    "BayesianMixture": (mixture(fp.BayesianMixture, families=FAMILIES), MIXED),
}
ESTIMATORS = CLASSIFIERS | MIXTURES


@cache
def fitted(name):
    make, X = ESTIMATORS[name]
    return make().fit(X, Y)


def uses_of(name):
    """The methods of a fitted estimator, each as a function of the estimator and of X."""
    methods = ["predict", "predict_proba"]
    if name in CLASSIFIERS:
        methods += ["predict_log_proba", "predict_joint_log_proba"]
        others = {"explain": lambda it, X: it.explain(X).contributions}
    else:
        methods += ["score_samples", "score", "aic", "bic", "impute"]
        methods += ["predictive_log_density"] * name.startswith("BayesianGaussian")
        others = {"sample": lambda it, X: it.sample(3)}
    return {m: lambda it, X, m=m: getattr(it, m)(X) for m in methods} | others


def on_fitted(name, method):
    return lambda *arrays: getattr(fitted(name), method)(*arrays)


def summary(name, X, weights):
    return fitted(name).summary(X, weights).statistics["log_likelihood"]


def estimator_calls():
    for name, (make, X) in CLASSIFIERS.items():
        for method, options in [("fit", {}), ("partial_fit", {"classes": [0, 1]})]:

            def learn(X, y, weights, make=make, method=method, options=options, clean=X):
                learnt = getattr(make(), method)(X, y, sample_weight=weights, **options)
                return learnt.predict_proba(clean)

            yield f"{name}.{method}", (learn, X, Y.astype(float), WEIGHTS)
        yield f"{name}.score", (on_fitted(name, "score"), X, Y.astype(float), WEIGHTS)
    for name, (make, X) in MIXTURES.items():
        for method in ("fit", "partial_fit"):

            def learn(X, labels, weights, make=make, method=method):
                learnt = getattr(make(), method)(X, labels=labels, sample_weight=weights)
                return learnt.weights_, learnt.predict_proba(X)

            yield f"{name}.{method}", (learn, X, np.where(np.arange(N) < 4, Y, -1.0), WEIGHTS)
        yield f"{name}.elbo", (on_fitted(name, "elbo"), X, SHARES)
        yield f"{name}.summary", (partial(summary, name), X, WEIGHTS)
    for name, (_, X) in ESTIMATORS.items():
        for method, use in uses_of(name).items():
            if method != "sample":
                yield f"{name}.{method}", (lambda X, n=name, use=use: use(fitted(n), X), X)


def conjugate(kind, n_parameters, *arrays):
    prior = kind(*arrays[:n_parameters])
    data = arrays[n_parameters:]
    posterior = prior.update(*data)
    return prior.log_evidence(*data), posterior.mean, posterior.interval()


def started(kind, X, **starts):
    """A call that takes a mixture's initial values."""

    def call(*values):
        return mixture(kind, **dict(zip(starts, values, strict=True)))().fit(X).predict_proba(X)

    return call, *starts.values()


def with_setting(kind, X, name, value):
    return lambda given: kind(**{name: given}).fit(X, Y).predict_proba(X), value


def conditional(values):
    given = dict(enumerate(values.tolist() if values.ndim else [values]))
    return fitted("GaussianMixture-full").conditional(given).means_


def glm_elbo(family, X, y, offset, weights, mean, sd):
    model = vi.GLM(X, y, family, offset=offset, sample_weight=weights)
    q = vi.Normal(mean, sd)
    return vi.elbo(model, q, 8, seed=0).value, vi.elbo_gradient(model, q, 8, seed=0).d_mean


def glm_fit(X, y, noise_sd):
    return vi.fit(vi.GLM(X, y, "gaussian", noise_sd=noise_sd), seed=0).mean


def grouped(groups):
    model = vi.GLM(None, A, "bernoulli", groups=groups)
    return model.log_density(np.ones((1, model.dim)))


def glm_density(y, trials, prior_sd, draws):
    model = vi.GLM(REALS, y, "binomial", trials=trials, prior_sd=prior_sd)
    return model.log_density(draws), model.log_density_gradient(draws)


@cache
def regression():
    return vi.fit(vi.GLM(REALS, REALS[:, 0] + A, "gaussian", noise_sd=1), seed=0)


def black_box(mean, cov, init):
    model = vi.Model(lambda z: -np.log1p(np.abs(z)).sum(axis=1), 2, init=init)
    return vi.log_evidence(model, vi.MultivariateNormal(mean, cov), 100, seed=0).value


def amortized(likelihood, x, mean, sd):
    return vi.amortized_elbo(x, mean, sd, np.tanh, likelihood, seed=0).elbo


STATES = {"a": [0, 1], "b": [0, 1, 2]}


def network(first=HALVES, second=THETAS):
    return fp.BayesianNetwork(STATES, {"b": ["a"]}, {"a": first, "b": second})


def network_answers(first, second):
    it = network(first, second)
    return it.query("a", {"b": 1}).values, it.log_probability({"b": 1}), it.most_probable({})


def network_fit(a, b, weights):
    learnt = fp.BayesianNetwork.from_data({"a": a, "b": b}, {"b": ["a"]}, sample_weight=weights)
    return learnt.table("b").values


def counted_table(a, b, weights):
    return fp.JointTable.from_data({"a": a, "b": b}, sample_weight=weights).values


def network_draws(b):
    return network().sample(5, seed=0, evidence={"b": b.flat[0]} if b.size else {}, as_frame=False)


def drawn(picture, *arguments):
    return picture(*arguments, ax=Figure().add_axes((0, 0, 1, 1))).viewLim.bounds


A, B, ZEROS, ONES = BITS[:, 0].copy(), COUNTS[:, 0] % 3, np.zeros(4), np.ones(4)
CALLS = {
    "logsumexp": (lambda a, b: fp.logsumexp(a, axis=-1, b=b), REALS, COUNTS + 1),
    "softmax": (fp.softmax, REALS),
    "log_softmax": (fp.log_softmax, REALS),
    "log_likelihood": (fp.log_likelihood, COUNTS, THETAS),
    "responsibilities": (fp.responsibilities, COUNTS, THETAS, HALVES),
    "em": (fp.em, COUNTS, THETAS),
    "posterior": (fp.posterior, HALVES, SHARES),
    "log_posterior": (fp.log_posterior, np.log(HALVES), np.log(SHARES)),
    "log_evidence": (fp.log_evidence, np.log(HALVES), np.log(SHARES)),
    "BetaBinomial": (partial(conjugate, fp.BetaBinomial, 2), WEIGHTS, WEIGHTS, A, WEIGHTS),
    "GammaPoisson": (partial(conjugate, fp.GammaPoisson, 2), WEIGHTS, WEIGHTS, B, WEIGHTS),
    "DirichletMultinomial": (partial(conjugate, fp.DirichletMultinomial, 1), THETAS[0], COUNTS),
    "NormalInverseWishart": (
        partial(conjugate, lambda mean, scale: fp.NormalInverseWishart(mean, 1, 5, scale), 2),
        *(np.zeros(3), np.eye(3), REALS),
    ),
    "BetaBinomial.predictive": (lambda n: fp.BetaBinomial(1, 2).predictive(n).pmf(0), WEIGHTS),
    "GammaPoisson.predictive": (lambda t: fp.GammaPoisson(1, 2).predictive(t).pmf(0), WEIGHTS),
    "DirichletMultinomial.predictive": (
        lambda n: fp.DirichletMultinomial(ONES).predictive(n).mean(),
        WEIGHTS,
    ),
    "GaussianNB(priors)": with_setting(fp.GaussianNB, REALS, "priors", HALVES),
    "MultinomialNB(alpha)": with_setting(fp.MultinomialNB, COUNTS, "alpha", np.ones(3)),
    "BernoulliNB(class_prior)": with_setting(fp.BernoulliNB, BITS, "class_prior", HALVES),
    "CategoricalNB(min_categories)": with_setting(
        fp.CategoricalNB, BITS, "min_categories", np.full(3, 3)
    ),
    "GaussianMixture(init)": started(
        fp.GaussianMixture,
        REALS,
        weights_init=HALVES,
        means_init=THETAS,
        precisions_init=np.stack([np.eye(3)] * 2),
    ),
    "BayesianGaussianMixture(prior)": started(
        fp.BayesianGaussianMixture, REALS, mean_prior=THETAS[0], covariance_prior=np.eye(3)
    ),
    "PoissonMixture(init)": started(fp.PoissonMixture, COUNTS, rates_init=THETAS),
    "MultinomialMixture(init)": started(
        fp.MultinomialMixture, COUNTS, probs_init=THETAS, probs_prior=THETAS[0] + 1
    ),
    "BernoulliMixture(init)": started(fp.BernoulliMixture, BITS, probs_init=THETAS),
    "fit_predict": (lambda X: MIXTURES["PoissonMixture"][0]().fit_predict(X), COUNTS),
    "conditional": (conditional, HALVES),
    "select": (lambda X: fp.select(MIXTURES["PoissonMixture"][0](), X, [1]).best_.rates_, COUNTS),
    "GLM-bernoulli": (partial(glm_elbo, "bernoulli"), REALS, A, B, WEIGHTS, ZEROS, ONES),
    "GLM-poisson": (partial(glm_elbo, "poisson"), REALS, B, B, WEIGHTS, ZEROS, ONES / 9),
    "GLM.log_density": (glm_density, A, WEIGHTS, ONES, np.eye(4)),
    "Posterior.predict": (lambda X, offset: regression().predict(X, offset=offset), REALS, B),
    "vi.fit": (glm_fit, REALS[:, :1].copy(), REALS[:, 1].copy(), WEIGHTS),
    "GLM(groups)": (grouped, B),
    "vi.log_evidence": (black_box, np.zeros(2), np.eye(2), np.ones(2)),
    "kl_divergence": (
        lambda *it: vi.kl_divergence(vi.Normal(*it[:2]), vi.MultivariateNormal(*it[2:])),
        *(ZEROS, ONES, ONES, np.eye(4)),
    ),
    "Normal.log_prob": (vi.Normal(np.zeros(3), np.ones(3)).log_prob, REALS),
    "MultivariateNormal.log_prob": (vi.MultivariateNormal(np.zeros(3), np.eye(3)).log_prob, REALS),
    **{
        f"amortized-{likelihood}": (partial(amortized, likelihood), BITS, REALS, COUNTS + 1)
        for likelihood in ("gaussian", "bernoulli")
    },
    "JointTable": (lambda values: fp.JointTable(values, STATES).query("a").values, THETAS / 2),
    "JointTable.from_data": (counted_table, A, B, WEIGHTS),
    "BayesianNetwork": (network_answers, HALVES, THETAS),
    "BayesianNetwork.fit": (network_fit, A, B, WEIGHTS),
    "query_batch": (lambda b: network().query_batch("a", {"b": b}), B),
    "log_probability_batch": (lambda b: network().log_probability_batch({"b": b}), B),
    "BayesianNetwork.sample": (network_draws, B),
    "plot.hypotheses": (partial(drawn, plot.hypotheses), HALVES, HALVES),
    "plot.update": (
        partial(drawn, partial(plot.update, index=0), fp.DirichletMultinomial(ONES)),
        ONES,
    ),
    "plot.mixture": (lambda X: drawn(plot.mixture, fitted("PoissonMixture"), X, 0), COUNTS),
    **dict(estimator_calls()),
}

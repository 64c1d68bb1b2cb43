"""Fits against posteriordb's reference posteriors, and against quadrature where it has none."""

import json

import numpy as np
import pandas as pd
import pytest

from fastprob import vi


def kidiq(data):
    priors = {"noise": ("half_cauchy", 2.5)}
    return vi.GLM(
        data[["mom_iq"]], data.kid_score, "gaussian", prior_sd=np.inf, scale_priors=priors
    )


def earnings(data):
    X, priors = data[["height", "male"]], {"noise": "flat"}
    return vi.GLM(X, np.log(data.earn), "gaussian", prior_sd=np.inf, scale_priors=priors)


def wells(data):
    X = pd.DataFrame({"dist100": data.dist / 100, "arsenic": data.arsenic})
    return vi.GLM(X, data.switched, "bernoulli", prior_sd=np.inf)


def peregrines(data):
    return vi.GLM(data.year.to_numpy()[:, None] ** [1, 2, 3], data.C, "poisson", prior_sd=np.inf)


def eight_schools(data):
    options = {"groups": range(8), "scale_priors": {"groups": vi.HalfCauchy(5)}}
    return vi.GLM(None, data.y, "gaussian", prior_sd=5, noise_sd=data.sigma, **options)


def radon_mn(data):
    priors = {"groups": vi.HalfNormal(1), "noise": vi.HalfNormal(1)}
    options = {"prior_sd": 10, "groups": data.county_idx, "scale_priors": priors}
    return vi.GLM(data[["floor_measure"]], data.log_radon, "gaussian", **options)


PARAMETERS = {
    kidiq: ["beta[1]", "beta[2]", "sigma"],
    earnings: ["beta[1]", "beta[2]", "beta[3]", "sigma"],
    wells: ["alpha", "beta[1]", "beta[2]"],
    peregrines: ["alpha", "beta1", "beta2", "beta3"],
    eight_schools: ["mu", "tau"],
    radon_mn: ["mu_alpha", "beta", "sigma_y", "sigma_alpha"],
}


def load(data_folder, build):
    folder = data_folder / "regression"
    entry = json.loads((folder / "models.json").read_text())[build.__name__]
    answers = entry["reference"] or entry["computed_not_published"]["posterior"]
    return build(pd.read_csv(folder / entry["data"])), pd.DataFrame(answers).T


@pytest.mark.parametrize("guide", ["fullrank", "meanfield"])
@pytest.mark.parametrize("build", PARAMETERS, ids=lambda build: build.__name__)
def test_means_and_sds_over_five_seeds(data_folder, build, guide):
    model, answers = load(data_folder, build)
    mean, sd = answers.loc[PARAMETERS[build]].to_numpy().T
    for seed in range(5 if guide == "fullrank" else 1):
        posterior = vi.fit(model, guide, seed)
        assert posterior.reliable
        assert np.abs((posterior.mean[: model.dim] - mean) / sd).max() < 0.05
        assert np.abs(posterior.sd[: model.dim] / sd - 1).max() < 0.05


@pytest.mark.parametrize(("build", "name"), [(eight_schools, "theta["), (radon_mn, "alpha[")])
def test_sampled_group_intercepts(data_folder, build, name):
    model, answers = load(data_folder, build)
    mean, sd = answers[answers.index.str.startswith(name)].to_numpy().T
    posterior = vi.fit(model, seed=0)
    draws = posterior.sample(20_000, seed=0)
    intercepts = draws[:, :1] + draws[:, model.dim :]
    assert np.abs((intercepts.mean(axis=0) - mean) / sd).max() < 0.05
    assert np.abs(intercepts.std(axis=0) / sd - 1).max() < 0.05
    assert np.abs((draws.mean(axis=0) - posterior.mean) / posterior.sd).max() < 0.05
    np.testing.assert_allclose(draws.std(axis=0), posterior.sd, rtol=0.05)

"""At the exact posterior the ELBO, E[log likelihood] - KL, is the log evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastprob import _kernels
from fastprob._conjugate import dirichlet, gamma, normal_wishart
from fastprob._conjugate.gamma import Gamma
from fastprob._conjugate.normal_wishart import NormalWishart


def test_dirichlet_elbo_is_the_evidence(instruction_set):
    prior, counts = np.array([0.5, 2.0, 3.0]), np.array([[4, 0, 1], [0, 0, 0], [7, 8, 9]])
    q = dirichlet.update(prior, counts)
    evidence = dirichlet.log_normaliser(q) - dirichlet.log_normaliser(prior)
    elbo = (counts * dirichlet.expected_log(q)).sum() - dirichlet.kl_divergence(q, prior)
    assert_allclose(elbo, evidence.sum(), rtol=1e-13)
    assert dirichlet.kl_divergence(q[2], 1.0) == pytest.approx(
        -stats.dirichlet(q[2]).entropy() - np.log(2)
    )
    assert_allclose(
        dirichlet.log_normaliser(prior + np.eye(3)) - dirichlet.log_normaliser(prior),
        np.log(dirichlet.mean(prior)),
    )


def test_gamma_against_quadrature():
    prior = Gamma(2.5, 0.5)
    q = gamma.update(prior, 7, 3)
    posterior, before = stats.gamma(9.5, scale=1 / 3.5), stats.gamma(2.5, scale=2)
    assert gamma.expected_log(q) == pytest.approx(posterior.expect(np.log))
    assert gamma.kl_divergence(q, prior) == pytest.approx(
        posterior.expect(lambda x: posterior.logpdf(x) - before.logpdf(x))
    )


def test_normal_gamma_divergence_is_that_of_its_two_parts(instruction_set):
    rng, (worth, degrees) = np.random.default_rng(0), (0.3, 0.01)
    counts = np.array([[0, 0, 1e-3, 2.5], [19, 19, 21, 1e4]])
    means, factors = rng.gamma(2, size=(2, 2, 4))
    prior_means, scales = rng.gamma(2, size=(2, 4))
    shape, share = (degrees + counts) / 2, worth / (worth + counts)
    expected = gamma.kl_divergence(Gamma(shape, shape / factors**2), Gamma(degrees / 2, scales / 2))
    expected += (share - 1 - np.log(share) + worth * ((means - prior_means) * factors) ** 2) / 2
    kernel = _kernels.conjugate.normal_gamma_kl
    found = kernel(worth, degrees, counts, means, factors, prior_means, scales)
    assert found == pytest.approx(expected.sum(), rel=1e-12)


def test_an_empty_component_keeps_the_prior():
    prior = NormalWishart(np.array([1.0, 2.0]), 0.3, 4.5, np.eye(2))
    mean, _, disagreement = normal_wishart.update_mean(prior, np.zeros(3), np.full((3, 2), 1e18))
    assert (mean == prior.mean).all()
    assert not disagreement.any()

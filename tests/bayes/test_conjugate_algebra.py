"""At the exact posterior the ELBO, E[log likelihood] - KL, is the log evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastprob._conjugate import dirichlet, gamma, normal_wishart
from fastprob._conjugate.gamma import Gamma
from fastprob._conjugate.normal_wishart import NormalWishart


def statistics(rows):
    centred = rows - rows.mean(axis=-2, keepdims=True)
    return rows.shape[-2], rows.mean(axis=-2), centred.mT @ centred


def test_dirichlet_elbo_is_the_evidence():
    prior, counts = np.array([0.5, 2.0, 3.0]), np.array([[4, 0, 1], [0, 0, 0], [7, 8, 9]])
    q = dirichlet.update(prior, counts)
    evidence = dirichlet.log_normaliser(q) - dirichlet.log_normaliser(prior)
    elbo = (counts * dirichlet.expected_log(q)).sum(axis=1) - dirichlet.kl_divergence(q, prior)
    assert_allclose(elbo, evidence)
    assert dirichlet.kl_divergence(q, np.ones(3))[2] == pytest.approx(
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


def test_normal_wishart_evidence_in_closed_form():
    prior = NormalWishart(np.zeros(1), 1.0, 2.0, np.eye(1))
    q = normal_wishart.update(prior, *statistics(np.array([[-1.0], [0], [1], [4]])))
    rise = normal_wishart.log_normaliser(q) - normal_wishart.log_normaliser(prior)
    assert rise - 2 * np.log(2 * np.pi) == pytest.approx(-10.681061367454667, abs=1e-13)


def test_normal_wishart_chain_rule_gives_the_evidence():
    rows = np.random.default_rng(0).normal(size=(4, 9, 3)) * [1, 2, 3] + 5
    prior = NormalWishart(np.array([1.0, 2, 3]), 0.3, 4.5, np.eye(3) + 0.4)
    q = normal_wishart.update(prior, *statistics(rows))
    evidence = normal_wishart.log_normaliser(q) - normal_wishart.log_normaliser(prior)
    evidence -= 27 / 2 * np.log(2 * np.pi)

    belief, total = prior, 0
    for row in rows[0]:
        total += stats.multivariate_t(*normal_wishart.predictive(belief)).logpdf(row)
        belief = normal_wishart.update(belief, 1, row, np.zeros((3, 3)))
    assert total == pytest.approx(evidence[0])


def test_an_empty_component_keeps_the_prior():
    prior = NormalWishart(np.array([1.0, 2.0]), 0.3, 4.5, np.eye(2))
    q = normal_wishart.update(prior, np.zeros(3), np.full((3, 2), 1e18), np.zeros((3, 2, 2)))
    assert (q.mean == prior.mean).all()
    assert (q.inverse_scale == prior.inverse_scale).all()

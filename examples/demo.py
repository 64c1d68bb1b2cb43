"""Two coins, a fit to real counts, and a short race against SciPy, scikit-learn and NumPy."""

import time
import warnings

import numpy as np
import scipy.special
import sklearn.mixture
import sklearn.naive_bayes

import fastprob
from fastprob import reference


def two_coins():
    print("Two coins, five trials of ten tosses, and nobody noted which coin was used:")
    tosses = [(5, 5), (9, 1), (8, 2), (4, 6), (7, 3)]
    fastprob.em(tosses, [[0.6, 0.4], [0.5, 0.5]], verbose=True)


def london_deaths():
    print("\nDeath notices a day in the London Times (Hasselblad, 1969), as two Poisson rates:")
    deaths, days = np.arange(10)[:, None], [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    model = fastprob.PoissonMixture(2, random_state=0).fit(deaths, sample_weight=days)
    for weight, (rate,) in zip(model.weights_, model.rates_, strict=True):
        print(f"  {weight:.1%} of days at {rate:.4f}")
    print(f"  log-likelihood {model.log_likelihood_:.3f}, after {model.n_iter_} passes")


def milliseconds(job, library):
    spent = []
    for _ in range(3):
        start = time.perf_counter()
        job(library)
        spent.append(time.perf_counter() - start)
    return 1e3 * min(spent)


def race():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=50_000)
    X = rng.normal(size=(50_000, 8)) + rng.normal(size=(4, 8))[y]
    scores, trials = rng.normal(size=2_000_000), 10 * rng.random((100_000, 2))
    settings = {"n_components": 4, "tol": 0, "max_iter": 5, "random_state": 0}
    jobs = [
        ("logsumexp of 2M", "SciPy", scipy.special, lambda it: it.logsumexp(scores)),
        (
            "em, 100k trials",
            "NumPy",
            reference,
            lambda it: it.em(trials, [[0.6, 0.4], [0.5, 0.5]], max_iter=10, eps=0),
        ),
        (
            "GaussianMixture, 50k x 8",
            "scikit-learn",
            sklearn.mixture,
            lambda it: it.GaussianMixture(**settings).fit(X),
        ),
        (
            "GaussianNB, 50k x 8",
            "scikit-learn",
            sklearn.naive_bayes,
            lambda it: it.GaussianNB().fit(X, y).predict_proba(X),
        ),
    ]
    print("\nThe same call on each library, best of three:")
    with warnings.catch_warnings(action="ignore"):  # Both sides stop after a set number of steps.
        # Ours go first, because the peers' threads spin for a while after each call.
        ours = [milliseconds(job, fastprob) for *_, job in jobs]
        for (name, peer, library, job), mine in zip(jobs, ours, strict=True):
            theirs = milliseconds(job, library)
            print(f"  {name:<25}{mine:6.1f} ms, {peer:<13}{theirs:6.1f} ms: {theirs / mine:4.0f}x")


if __name__ == "__main__":
    two_coins()
    london_deaths()
    race()

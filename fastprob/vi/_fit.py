"""From a model to a posterior: optimise, look for other modes, correct, and judge."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

import numpy as np

from ._checks import Floats, Seed, choose
from ._elbo import elbo
from ._importance import correct
from ._optimise import Optimum, maximise_fullrank, maximise_meanfield
from ._posterior import Posterior
from ._smoothing import UnreliableWarning
from ._target import MAX_DENSE, Target, check_model
from ._whitening import Whitening, balanced_noise

GUIDES = {
    "fullrank": "fullrank",
    "meanfield": "meanfield",
    "full": "fullrank",
    "diagonal": "meanfield",
}

Maximiser = Callable[[Target, Whitening, Floats], Optimum]


def fit(model: Target, guide: str = "fullrank", seed: Seed = None) -> Posterior:
    """Approximate the posterior, and say whether the answer can be trusted.

    There is nothing to tune. A normal q is fitted by maximising the ELBO, and the reported means,
    sds and samples are then corrected by Pareto-smoothed importance weights.

    Parameters
    ----------
    model : GLM or Model
    guide : {"fullrank", "meanfield"}, default "fullrank"
        The form of `Posterior.q`. A mean-field q understates the sds, so up to 2,000 dimensions
        the correction still starts from a full covariance. Above that, only "meanfield" is offered.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    Posterior

    Warns
    -----
    UnreliableWarning
        With the reasons, if `Posterior.reliable` is False.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM([100, 200, 300], [3, 7, 20], "poisson", intercept=False, prior_sd=1)
    >>> posterior = vi.fit(model, seed=0)
    >>> print(f"{posterior.mean[0]:.4f} {posterior.sd[0]:.4f}", posterior.reliable)
    0.0099 0.0007 True
    """
    check_model(model)
    guide = choose(guide, GUIDES, "guide")
    dense = model.dim <= MAX_DENSE
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"), model._fitting():
        model = model._condensed()
        start = model._start()
        if guide == "fullrank" and not dense:
            raise ValueError(
                f"guide='fullrank' takes up to {MAX_DENSE} parameters, not {model.dim}; use "
                "guide='meanfield'"
            )
        maximise = maximise_fullrank if dense else maximise_meanfield
        noise = balanced_noise(_n_pairs(model._near(start)) if dense else 64, model.dim, rng)
        model, best, doubts = _best_mode(model, start, noise, maximise, rng)
        weighted, bound = correct(model, best.frame, rng, adapt=best.converged and not doubts)
        guide_fit = best
        if guide == "meanfield" and dense:
            guide_fit = maximise_meanfield(model, best.frame, noise)
            if math.isfinite(bound):
                bound = elbo(model, guide_fit.frame.guide(), max(len(noise), 2000), rng).value

        converged = best.converged and guide_fit.converged
        if not converged or not math.isfinite(bound):
            doubts.insert(0, _NOT_CONVERGED if math.isfinite(bound) else _ZERO_DENSITY)
        doubts += weighted.doubts(model.names)
        extent = best.frame.moved(best.frame.mean, max(weighted.stretch.max(), 1.0))
        doubts = doubts or model._doubts(extent, weighted.log_evidence, rng)
        kept = weighted.weights > 1e-12 / len(weighted.weights)
        posterior = Posterior(
            names=list(model.names),
            mean=weighted.moments.mean,
            sd=weighted.moments.sd,
            q=guide_fit.frame.guide(),
            elbo=bound,
            log_evidence=weighted.log_evidence,
            k_hat=weighted.k_hat,
            effective_sample_size=weighted.effective_size,
            converged=bool(converged),
            n_iter=best.n_iter,
            problems=doubts,
            _draws=model._bounds.constrain(best.frame.place(weighted.x[kept])),
            _weights=weighted.weights[kept],
        )
        model._complete(posterior, rng)
    if posterior.problems:
        message = "this posterior is not reliable: " + "; ".join(posterior.problems)
        warnings.warn(message, UnreliableWarning, stacklevel=2)
    return posterior


_NOT_CONVERGED = (
    "the ELBO did not converge, as happens when the posterior is improper (separable data under a "
    "flat prior, say)"
)
_ZERO_DENSITY = "q reaches where the density is zero or NaN, so a parameter may need bounds"


def _n_pairs(model: Target) -> int:
    """More pairs than dimensions, to see every curvature; many more, where they cost little."""
    affordable = min(max(128, 16 * model.dim), 2.5e8 / (model._cost + 4 * model.dim**2))
    return -(-int(max(affordable, model.dim + 8, 16)) // 16) * 16


def _climb(
    model: Target, start: Whitening, noise: Floats, maximise: Maximiser
) -> tuple[Target, Optimum]:
    """Maximise, and again if the model needs more accuracy at the end than at the start."""
    tuned, n_iter = model._near(start), 0
    for _ in range(4):
        optimum = maximise(tuned, start, noise)
        n_iter += optimum.n_iter
        previous, tuned, start = tuned, model._near(optimum.frame), optimum.frame
        if tuned._cost <= previous._cost:
            break
    return tuned, optimum._replace(n_iter=n_iter)


def _best_mode(
    model: Target, start: Whitening, noise: Floats, maximise: Maximiser, rng: np.random.Generator
) -> tuple[Target, Optimum, list[str]]:
    """The optimum with the highest ELBO, and a doubt if another holds enough mass to matter."""
    found = [_climb(model, start, noise, maximise)]
    tuned, best = found[0]
    for _ in range(4):
        if not best.converged:
            return tuned, best, []
        for restart in model._other_starts(best.frame, rng):
            result = _climb(model, restart, noise, maximise)
            # Far out, a density's rounding errors make peaks on which nothing converges.
            if result[1].converged or _separation(best, result[1]) < 15:
                found.append(result)
        distinct = [pair for pair in found if _separation(best, pair[1]) > 2]
        rival = max(distinct, key=lambda pair: pair[1].objective, default=None)
        if rival is None or rival[1].objective <= best.objective + 1:
            break
        tuned, best = rival
    else:
        return tuned, best, ["each search found a higher mode than the last"]
    for _, other in found:
        distance = _separation(best, other)
        # A share m of the mass, at a distance d, adds about m d^2 to a unit variance.
        if distance > 2 and other.objective - best.objective + 2 * math.log(distance) > -4:
            place = model._bounds.constrain(other.frame.mean[None])[0]
            near = np.array2string(place, precision=4, threshold=8)
            return tuned, best, [f"the posterior has another mode, near {near}"]
    return tuned, best, []


def _separation(best: Optimum, other: Optimum) -> float:
    return float(np.linalg.norm(best.frame.locate(other.frame.mean[None])))

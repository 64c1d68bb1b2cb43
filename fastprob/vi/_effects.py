"""The group effects' posterior, recovered after a fit that integrated them out.

Their conditional means and variances are found at the anchors: every draw, or with many groups
some of them. A regression on the other parameters carries those to the remaining draws.
"""

from __future__ import annotations

import numpy as np

from ._checks import Floats
from ._groups import GroupedLikelihood
from ._smoothing import resample

ANCHOR_CELLS = 1 << 19  # Anchors times groups, until the anchors would be too few.


def summarise_effects(
    likelihood: GroupedLikelihood, draws: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[dict[str, Floats], Floats, Floats]:
    """What `draw_effects` needs, and the effects' means and sds, from constrained draws."""
    n_groups, dim = len(likelihood.group_sums), draws.shape[1]
    n_anchors = max(ANCHOR_CELLS // n_groups, 128, 4 * dim)
    chosen, nearest, shares = np.arange(len(draws)), np.arange(len(draws)), weights
    if n_anchors < len(draws):  # Spread them evenly over the groups' sd.
        order = np.argsort(draws[:, -1], kind="stable")
        chosen = order[resample(weights[order].cumsum(), n_anchors, rng)]
        nearest = draws[chosen[:-1], -1].searchsorted(draws[:, -1])
        shares = np.full(n_anchors, 1 / n_anchors)
    unconstrained = draws[chosen]
    n_scales = 1 + likelihood.has_scale
    unconstrained[:, -n_scales:] = np.log(unconstrained[:, -n_scales:])
    means, variances = likelihood.effects(unconstrained)

    # Orthonormal coefficients keep the regression sound when the raw ones are nearly collinear.
    coefficients = draws[:, :-n_scales] - weights @ draws[:, :-n_scales]
    features = np.linalg.qr(coefficients * np.sqrt(weights)[:, None])[0] / np.sqrt(weights)[:, None]
    at_anchors = features[chosen]
    roots = np.sqrt(shares)[:, None]
    centred = roots * (at_anchors - shares @ at_anchors)
    slopes = np.linalg.lstsq(centred, roots * means, rcond=1e-6)[0]
    means -= at_anchors @ slopes
    mean = shares @ means
    variance = shares @ (variances + (means - mean) ** 2) + np.sum(slopes**2, axis=0)
    state = {
        "features": features,
        "slopes": slopes,
        "nearest": nearest,
        "means": means,
        "sds": np.sqrt(variances, out=variances),
    }
    return state, mean, np.sqrt(variance)


def draw_effects(state: dict[str, Floats], chosen: np.ndarray, rng: np.random.Generator) -> Floats:
    """Effects (draws, groups) for the chosen draws, from the anchors nearest in the groups' sd."""
    anchors = state["nearest"][chosen]
    effects = rng.standard_normal((len(chosen), state["means"].shape[1]))
    effects *= state["sds"][anchors]
    effects += state["means"][anchors]
    effects += state["features"][chosen] @ state["slopes"]
    return effects

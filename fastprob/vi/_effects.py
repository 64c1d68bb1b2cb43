"""The group effects' posterior, recovered after a fit that integrated them out.

Their conditional means and variances are found at some of the draws, the anchors. A regression
on the other parameters carries those to the remaining draws.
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
    n_anchors = max(min(ANCHOR_CELLS // n_groups, 4096), 128, 4 * dim)
    order = np.argsort(draws[:, -1])  # Spreads the anchors evenly over the groups' sd.
    chosen = order[resample(weights[order], n_anchors, rng)]
    unconstrained = draws[chosen]
    n_scales = 1 + likelihood.has_scale
    unconstrained[:, -n_scales:] = np.log(unconstrained[:, -n_scales:])
    means, variances = likelihood.effects(unconstrained)

    # Orthonormal coefficients keep the regression sound when the raw ones are nearly collinear.
    coefficients = draws[:, :-n_scales] - weights @ draws[:, :-n_scales]
    features = np.linalg.qr(coefficients * np.sqrt(weights)[:, None])[0] / np.sqrt(weights)[:, None]
    at_anchors = features[chosen]
    centred = at_anchors - at_anchors.mean(axis=0)
    slopes = np.linalg.lstsq(centred, means, rcond=1e-6)[0]
    means -= at_anchors @ slopes
    variance = variances.mean(axis=0) + means.var(axis=0) + np.sum(slopes**2, axis=0)
    state = {
        "features": features,
        "slopes": slopes,
        "group_sds": draws[chosen, -1],
        "means": means,
        "sds": np.sqrt(variances, out=variances),
    }
    return state, means.mean(axis=0), np.sqrt(variance)


def draw_effects(
    state: dict[str, Floats], chosen: np.ndarray, group_sds: Floats, rng: np.random.Generator
) -> Floats:
    """Effects (draws, groups) for the chosen draws, from the anchors nearest in the groups' sd."""
    anchors = np.searchsorted(state["group_sds"], group_sds).clip(max=len(state["group_sds"]) - 1)
    effects = rng.standard_normal((len(chosen), state["means"].shape[1]))
    effects *= state["sds"][anchors]
    effects += state["means"][anchors]
    effects += state["features"][chosen] @ state["slopes"]
    return effects

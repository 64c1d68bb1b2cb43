"""A regression's expected response, averaged over posterior draws."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _kernels
from ._checks import Floats
from ._distributions import normal_quadrature
from ._likelihood import PANEL

MAX_DRAWS = 1024
MAX_CELLS = 1 << 22  # Draws times parameters.


def n_prediction_draws(n_parameters: int) -> int:
    return min(max(MAX_CELLS // n_parameters, 128), MAX_DRAWS) // PANEL * PANEL


class Predictor:
    """Draws hold `dim` parameters, and then any group effects. The identity link needs one."""

    def __init__(self, draws: Floats, dim: int, design: dict[str, Any]) -> None:
        self.link, first, n_columns = design["link"], int(design["intercept"]), design["n_columns"]
        self.effects = draws[:, dim:].T.copy()
        if self.link == "identity":
            self.coefficients = draws[0, first : first + n_columns]
            self.levels = np.append(self.effects, 0.0) + (draws[0, 0] if first else 0.0)
            return
        self.panels = _kernels.elbo.pack_panels(draws, n_columns, 1 - first, n_columns + 1, False)[
            0
        ]
        self.new_group = _new_group(self.link, draws[:, dim - 1]) if len(self.effects) else []

    def mean(self, X: Floats, offset: Floats, codes: Any) -> Floats:
        """`codes` gives each row's group, or -1 for a new one."""
        if self.link == "identity":
            return np.einsum("ij,j", X, self.coefficients) + offset + self.levels[codes]

        def average(rows: Any, *effects: Any) -> Floats:
            is_logit = self.link == "logit"
            return _kernels.elbo.mean_responses(
                is_logit, X[rows], offset[rows], self.panels, *effects
            )

        if not self.new_group:
            return average(slice(None))
        known, expected = codes >= 0, np.zeros(len(X))
        expected[known] = average(known, self.effects, codes[known])
        if not known.all():
            zeros = np.zeros(len(X) - known.sum(), np.intp)
            for weight, effects in self.new_group:
                expected[~known] += weight * average(~known, effects[None], zeros)
        return expected


def _new_group(link: str, group_sds: Floats) -> list[tuple[float, Floats]]:
    """Weights, and effects for each draw, that integrate over an unseen group's effect."""
    if link == "logit":
        return [(w, node * group_sds) for node, w in zip(*normal_quadrature(15), strict=True)]
    # E[exp(effect)] = exp(sd^2 / 2) grows faster than a few groups' posterior for the sd falls, so
    # its mean is infinite, and an average of draws would be whatever the largest made it.
    is_kept = group_sds <= max(2 * np.median(group_sds), 1.0)
    return [(1 / is_kept.mean(), np.where(is_kept, group_sds**2 / 2, -math.inf))]

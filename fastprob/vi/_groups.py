"""The likelihood with its varying intercepts integrated out.

Given the other parameters the groups are independent, so each effect is a one-dimensional
integral, done by Gauss-Hermite quadrature about its conditional mode. What is left has as many
dimensions as a model without groups, plus one: no large covariance, and no funnel between the
effects and their sd. For the Gaussian family two nodes are exact.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _kernels
from ._checks import Floats
from ._distributions import normal_quadrature
from ._families import GAUSSIAN, NEGATIVE_BINOMIAL, Family, working_response
from ._likelihood import MAX_BATCH, PANEL, Likelihood, Wanted, dispersion_terms
from ._rows import Block
from ._whitening import Whitening

CURVATURE, NODE_VALUES, GRADIENT = range(3)
NODE_COUNTS = (3, 5, 9, 15, 25, 41, 71, 121)
TOLERANCE = 0.01  # Nats, over all the groups.
MAX_NEWTON_STEPS = 30
BATCH_CELLS = 1 << 18  # Groups times nodes times draws.


@dataclass(frozen=True)
class GroupedLikelihood(Likelihood):
    """Draws end with the log of the groups' sd."""

    group_sums: Floats  # From `working_sums`.
    n_nodes: int
    error: float = 0.0  # How far the quadrature may be out, in nats.

    def evaluate(self, draws: Floats, wanted: Wanted) -> tuple[Floats, ...]:
        return self._in_panels(self._batch, draws, wanted)

    def effects(self, draws: Floats) -> tuple[Floats, ...]:
        """Each effect's mean and variance (draws, groups), given each draw."""

        def moments(batch: Floats) -> tuple[Floats, Floats]:
            means, variances = self._integrate(batch, self._pack(batch)[0])[1:3]
            return means.T, np.maximum(variances.T, 0.0)

        return self._in_panels(moments, draws)

    def accurate_near(self, frame: Whitening) -> GroupedLikelihood:
        """The likelihood with the fewest nodes that agree with the next larger rule."""
        if self.family == GAUSSIAN:
            return self
        # The quadrature is hardest where the groups' sd is large. Errors there count for less.
        dim, scores = len(frame.mean), np.linspace(-2, 4, PANEL)
        probes = frame.place(scores[:, None] * frame.pull(np.eye(1, dim, dim - 1)) / frame.sd[-1])
        importance = np.exp(-np.maximum(scores - 2, 0))
        coarse = replace(self, n_nodes=NODE_COUNTS[0])
        previous = coarse.evaluate(probes, "values")[0]
        for n_nodes in NODE_COUNTS[1:]:
            fine = replace(self, n_nodes=n_nodes)
            values = fine.evaluate(probes, "values")[0]
            error = float(np.max(importance * np.nan_to_num(np.abs(values - previous))))
            if error < TOLERANCE:
                break
            coarse, previous = fine, values
        return replace(coarse, error=error)

    def _in_panels(self, function: Any, draws: Floats, *arguments: Any) -> tuple[Floats, ...]:
        """`_in_batches`, with draws repeated to fill the last panel."""
        n_draws = len(draws)
        draws = draws.take(np.arange(n_draws + -n_draws % PANEL), axis=0, mode="wrap")
        n_panels = BATCH_CELLS // (len(self.group_sums) * self.n_nodes * PANEL)
        size = min(max(n_panels, 1) * PANEL, MAX_BATCH)
        return tuple(part[:n_draws] for part in self._in_batches(function, draws, size, *arguments))

    def _batch(self, draws: Floats, wanted: Wanted) -> tuple[Floats, ...]:
        panels = self._pack(draws)[0]
        values, means, variances, rule = self._integrate(draws, panels)
        slopes = 0.0
        if self.family == NEGATIVE_BINOMIAL:
            coefficients, slopes = self.rows.sum(dispersion_terms, panels)
            values += coefficients
        if wanted == "values":
            return self._finish(draws, values)
        # The gradient of a log-marginal is the conditional mean of the log-joint's gradient.
        (gradients,) = self.rows.sum(_block_sums, self.family, GRADIENT, panels, *rule)
        gradients[:, -1] += slopes
        values, gradients = self._finish(draws, values, gradients)
        squares = np.sum(means**2 + variances, axis=0) * np.exp(-2 * draws[:, -1])
        return values, np.column_stack([gradients, squares - len(means)])

    def _integrate(self, draws: Floats, panels: Floats) -> tuple[Floats, Floats, Floats, Any]:
        centres, spreads = self._modes(draws, panels)
        nodes, weights = normal_quadrature(self.n_nodes)
        (shares,) = self.rows.sum(
            _block_sums, self.family, NODE_VALUES, panels, centres, spreads, nodes
        )
        values, means, variances = _kernels.elbo.integrate_effects(
            shares, centres, spreads, nodes, np.log(weights) + 0.5 * nodes**2, np.exp(draws[:, -1])
        )
        return values, means, variances, (centres, spreads, nodes, shares)

    def _modes(self, draws: Floats, panels: Floats) -> tuple[Floats, Floats]:
        """Each effect's conditional mode, and the sd of the normal that fits there."""
        prior_precision = np.exp(-2 * draws[:, -1])
        by_draw = panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)
        residuals = self.group_sums[:, :1] - np.einsum(
            "gj,js->gs", self.group_sums[:, 1:], by_draw[:-1]
        )
        noise_precision = np.exp(-2 * by_draw[-1]) if self.family == GAUSSIAN else 1.0
        precision = self.group_sums[:, 1:2] * noise_precision + prior_precision
        modes = residuals * noise_precision / precision
        if self.family == GAUSSIAN:
            return modes, 1 / np.sqrt(precision)

        # Newton's method from the least-squares answer. A long step can overshoot an exponential.
        for _ in range(MAX_NEWTON_STEPS):
            (sums,) = self.rows.sum(
                _block_sums, self.family, CURVATURE, panels, modes, modes, np.zeros(1)
            )
            precision = sums[:, 1] + prior_precision
            step = (sums[:, 0] - modes * prior_precision) / precision
            modes += np.clip(step, -1.5, 1.5)
            # The information's log has a slope of at most 1, so about step^2 / 2 is left to go.
            if not np.any(step * step * np.sqrt(np.maximum(precision, 1.0)) > 1e-3):
                break
        return modes, 1 / np.sqrt(precision)


def _block_sums(block: Block, family: Family, job: int, *arrays: Floats) -> tuple[Floats]:
    rows = block.kernel_arrays()
    return (_kernels.elbo.group_sums(family.kernel, job, rows, block.group, *arrays),)


def working_sums(block: Block, family: Family, rate: float, n_groups: int) -> tuple[Floats]:
    """For each group, the weighted sums of the working response, of 1 and of each column."""
    response, weights = working_response(block, family, rate)
    group: Any = block.group
    columns = [response, np.ones(1), *block.matrix().T]
    return (np.column_stack([np.bincount(group, weights * x, n_groups) for x in columns]),)

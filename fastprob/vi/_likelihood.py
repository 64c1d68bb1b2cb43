"""A regression's log-likelihood and gradient on batches of draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .. import _kernels
from ._checks import Floats
from ._families import GAUSSIAN, NEGATIVE_BINOMIAL, Family
from ._rows import Block, Rows

PANEL = 16  # The kernels take draws in panels of this many.
MAX_BATCH = 128
MIRROR_COLUMNS = 12  # With fewer, the products with X are too small a part to be worth halving.

# Paired gradients have the right mean over the draws, and the right difference within each
# antithetic pair. That is all that the ELBO's gradient uses.
Wanted = Literal["values", "gradients", "paired gradients"]


@dataclass(frozen=True)
class Likelihood:
    """Draws hold any intercept, the coefficients, and the log of any scale of the family's."""

    rows: Rows
    family: Family
    n_columns: int
    intercept: bool
    has_scale: bool
    total_weight: float
    constant: float

    def evaluate(self, draws: Floats, wanted: Wanted) -> tuple[Floats, ...]:
        """The values (n,), and if wanted the gradients (n, dim)."""
        return self._in_batches(lambda batch: self._batch(batch, wanted), draws, self._batch_size)

    @property
    def _batch_size(self) -> int:
        return MAX_BATCH

    def _batch(self, draws: Floats, wanted: Wanted) -> tuple[Floats, ...]:
        if wanted != "gradients" and self.n_columns >= MIRROR_COLUMNS and _are_mirrored(draws):
            return self._mirrored_batch(draws, wanted != "values")
        with_gradient = wanted != "values"
        values, panels, _ = self.rows.sum(
            _block_terms, self.family, self._pack(draws), with_gradient
        )
        return self._finish(draws, values, panels if with_gradient else None)

    def _mirrored_batch(self, draws: Floats, with_gradient: bool) -> tuple[Floats, ...]:
        """A pair's predictors mirror each other too, so one product with X serves both."""
        order = np.arange(len(draws)).reshape(-1, PANEL, 2).transpose(0, 2, 1).reshape(-1)
        draws = draws[order]
        panels = self._pack(draws)
        centre = 0.5 * (panels[0, :, 0] + panels[1, :, 0])
        values, panels, total = self.rows.sum(
            _block_terms, self.family, panels, with_gradient, centre
        )
        mean, half_differences = total[:, None] / len(draws), 0.5 * panels[::2, 1:-1]
        panels[::2, 1:-1], panels[1::2, 1:-1] = mean + half_differences, mean - half_differences
        results = self._finish(draws, values, panels if with_gradient else None)
        return tuple(result[np.argsort(order)] for result in results)

    def _in_batches(
        self, function: Callable[[Floats], tuple[Floats, ...]], draws: Floats, size: int
    ) -> tuple[Floats, ...]:
        """Apply `function` to whole panels of draws, and join the results."""
        n_draws = len(draws)
        if n_draws % PANEL:
            draws = np.concatenate([draws, np.repeat(draws[-1:], -n_draws % PANEL, axis=0)])
        batches = [draws[start : start + size] for start in range(0, n_draws, size)]
        parts = self.rows.over_draws(function, batches)
        return tuple(np.concatenate(results)[:n_draws] for results in zip(*parts, strict=True))

    @property
    def _slots(self) -> slice:
        """The rows of a panel that are parameters."""
        return slice(1 - self.intercept, self.n_columns + 1 + self.has_scale)

    def _pack(self, draws: Floats) -> Floats:
        panels = np.zeros((len(draws) // PANEL, self.n_columns + 2, PANEL))
        used = panels[:, self._slots]
        used[:] = draws.reshape(len(panels), PANEL, -1)[:, :, : used.shape[1]].transpose(0, 2, 1)
        return panels

    def _finish(self, draws: Floats, values: Floats, panels: Floats | None) -> tuple[Floats, ...]:
        """Add the Gaussian's normalising terms, and unpack the gradient."""
        values = values + self.constant
        noise = self.intercept + self.n_columns
        infers_noise = self.has_scale and self.family == GAUSSIAN
        if infers_noise:
            values -= self.total_weight * draws[:, noise]
        if panels is None:
            return (values,)
        gradients = panels[:, self._slots].transpose(0, 2, 1).reshape(len(draws), -1)
        if infers_noise:
            gradients[:, noise] -= self.total_weight
        return values, gradients


def _are_mirrored(draws: Floats) -> bool:
    """Whether whole pairs of panels hold antithetic pairs, all about one centre."""
    sums, sizes = draws[::2] + draws[1::2], np.abs(draws[::2]) + np.abs(draws[1::2])
    rounding = 4.5e-16 * (sizes + np.minimum(sizes[0], 1e3 * sizes))
    return len(draws) % (2 * PANEL) == 0 and bool(np.all(np.abs(sums - sums[0]) <= rounding))


def _block_terms(
    block: Block, family: Family, panels: Floats, with_gradient: bool, centre: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    values, gradients, total = _kernels.elbo.regression(
        family.kernel, block.kernel_arrays(), panels, with_gradient, centre
    )
    if family == NEGATIVE_BINOMIAL:
        coefficients, slopes = dispersion_terms(block, panels)
        values += coefficients
        gradients[:, -1] += slopes
    return values, gradients, total


def dispersion_terms(block: Block, panels: Floats) -> tuple[Floats, Floats]:
    """The negative binomial's coefficients, and by panel their slopes in the log-dispersion."""
    table: Any = block.distinct_counts
    values, slopes = _kernels.elbo.dispersion_terms(*table, panels[:, -1].flatten())
    return values, slopes.reshape(-1, PANEL)

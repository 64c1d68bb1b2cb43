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
        if wanted == "paired gradients" and len(draws) % (2 * PANEL):
            wanted = "gradients"  # The draws that fill a panel would count in the mean.
        return self._in_batches(lambda batch: self._batch(batch, wanted), draws, self._batch_size)

    @property
    def _batch_size(self) -> int:
        return MAX_BATCH

    def _batch(self, draws: Floats, wanted: Wanted) -> tuple[Floats, ...]:
        # A pair's predictors mirror each other too, so one product with X serves both.
        panels, centre = self._pack(
            draws, wanted != "gradients" and self.n_columns >= MIRROR_COLUMNS
        )
        values, gradients, totals = self.rows.sum(
            _block_terms, self.family, panels, wanted != "values", centre
        )
        if wanted == "values":
            return self._finish(draws, values)
        return self._finish(draws, values, gradients, None if centre is None else totals)

    def _in_batches(
        self, function: Callable[[Floats], tuple[Floats, ...]], draws: Floats, size: int
    ) -> tuple[Floats, ...]:
        """Apply `function` to whole panels of draws, and join the results."""
        n_draws = len(draws)
        if n_draws % PANEL or not draws.flags.c_contiguous:
            draws = draws.take(np.arange(n_draws + -n_draws % PANEL), axis=0, mode="wrap")
        if n_draws <= size:
            return tuple([result[:n_draws] for result in function(draws)])
        batches = [draws[start : start + size] for start in range(0, n_draws, size)]
        parts = self.rows.over_draws(function, batches)
        return tuple(np.concatenate(results)[:n_draws] for results in zip(*parts, strict=True))

    @property
    def _slots(self) -> tuple[int, int]:
        """The range of a panel's rows that are parameters."""
        return 1 - self.intercept, self.n_columns + 1 + self.has_scale

    def _pack(self, draws: Floats, may_mirror: bool = False) -> tuple[Floats, Floats | None]:
        return _kernels.elbo.pack_panels(draws, self.n_columns, *self._slots, may_mirror)

    def _finish(
        self, draws: Floats, values: Floats, panels: Floats | None = None, totals: Any = None
    ) -> tuple[Floats, ...]:
        """Add the Gaussian's normalising terms, and unpack the gradient."""
        values = values + self.constant
        noise = self.intercept + self.n_columns
        infers_noise = self.has_scale and self.family == GAUSSIAN
        if infers_noise:
            values -= self.total_weight * draws[:, noise]
        if panels is None:
            return (values,)
        gradients = _kernels.elbo.unpack_gradients(panels, *self._slots, totals)
        if infers_noise:
            gradients[:, noise] -= self.total_weight
        return values, gradients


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
    if centre is not None:  # From the panels' order to the pairs'.
        values = values.reshape(-1, 2, PANEL).transpose(0, 2, 1).ravel()
    return values, gradients, total


def dispersion_terms(block: Block, panels: Floats) -> tuple[Floats, Floats]:
    """The negative binomial's coefficients, and by panel their slopes in the log-dispersion."""
    table: Any = block.distinct_counts
    values, slopes = _kernels.elbo.dispersion_terms(*table, panels[:, -1].flatten())
    return values, slopes.reshape(-1, PANEL)

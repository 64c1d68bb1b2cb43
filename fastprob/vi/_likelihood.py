"""A regression's log-likelihood and gradient on batches of draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .. import _kernels
from .._threads import thread_count
from ._checks import Floats
from ._families import GAUSSIAN, NEGATIVE_BINOMIAL, Family
from ._rows import Block, Rows

PANEL = 16  # The kernels take draws in panels of this many.
MAX_BATCH = 128
MIRRORED_LANES = np.arange(MAX_BATCH).reshape(-1, 2, PANEL).transpose(0, 2, 1).ravel()  # By draw.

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
        return self._in_batches(self._batch, draws, MAX_BATCH, wanted)

    def _batch(self, draws: Floats, wanted: Wanted) -> tuple[Floats, ...]:
        n_draws, with_gradient = len(draws), wanted != "values"
        may_mirror = wanted != "gradients" and _mirroring_pays(n_draws, self.n_columns)
        panels, centre = self._pack(draws, may_mirror)
        sums: tuple[Floats, ...]
        options = panels, n_draws, with_gradient, centre
        if self.rows.in_place and self.family != NEGATIVE_BINOMIAL:
            blocks = [block.kernel_arrays() for block in self.rows.blocks]
            sums = _kernels.elbo.regression(blocks, thread_count(), self.family.kernel, *options)
        else:
            sums = self.rows.sum(_block_terms, self.family, *options)
        values, gradients, totals = sums
        if centre is None:
            values, totals = values[:n_draws], None
        else:
            values = values.take(MIRRORED_LANES[:n_draws])
        return self._finish(draws, values, gradients if with_gradient else None, totals)

    def _in_batches(
        self, function: Callable[..., tuple[Floats, ...]], draws: Floats, size: int, *arguments: Any
    ) -> tuple[Floats, ...]:
        """Apply `function` to `size` draws at a time, and join the results."""
        if len(draws) <= size:
            return function(draws, *arguments)
        batches = [draws[start : start + size] for start in range(0, len(draws), size)]
        parts = self.rows.over_draws(lambda batch: function(batch, *arguments), batches)
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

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
        gradients = _kernels.elbo.unpack_gradients(panels, len(draws), *self._slots, totals)
        if infers_noise:
            gradients[:, noise] -= self.total_weight
        return values, gradients


def _mirroring_pays(n_draws: int, n_columns: int) -> bool:
    """A pair's predictors mirror each other, so one product with X serves both.

    That costs a row about 12 multiplications, and 20 for each further vector of 8 that it fills.
    """
    plain, paired = -(-n_draws // 8), -(-n_draws // 16)
    return n_columns * (plain - paired) >= 12 * paired + 20 * (2 * paired - plain)


def _block_terms(
    block: Block, family: Family, panels: Floats, *options: Any
) -> tuple[Floats, Floats, Floats]:
    values, gradients, total = _kernels.elbo.regression(
        [block.kernel_arrays()], 1, family.kernel, panels, *options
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

"""Normal columns, by maximum likelihood, with missing cells summed out.

The parameters are "means" and "precisions_cholesky", shaped as scikit-learn's.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from .. import _kernels
from .._engine.em import Auto
from .._engine.faults import NO_INFINITY, CellRule, Infeasible
from .._engine.model import Family, Parameters
from .._engine.rows import Block, block_shape, dense_cells, take_rows
from .._threads import map_blocks, split_range
from .gaussian_forms import TINY, TOO_LARGE, Form, Full

if TYPE_CHECKING:
    from .._kernels.sweep import Term

FACTORS = "precisions_cholesky"
DRAWN_AT_ONCE = 1 << 15  # cells, from a generator of their own
SURVEY_ROWS = 1024
SURVEY_CELLS = 32768  # Wide data is surveyed on fewer rows, down to an eighth of them.

# reg_covar="auto" adds USUAL_FLOOR to a variance, or that share of it where the column's variance
# within clusters is under SMALL_VARIANCE. Collinear columns are also set apart, by
# `Form.factorise`, where that floor is lost in their rounding.
USUAL_FLOOR = 1e-6
SMALL_VARIANCE = 1e-3
AT_THE_FLOOR = 1.01  # times the floor
COLLINEAR = 1e-11  # the share of its variance that a column may have left, given the others


def draw_normals(cells: np.ndarray, rng: np.random.Generator) -> None:
    """Fill a matrix with standard normal draws, in a third of NumPy's time."""
    _kernels.diagonal.box_muller(rng.random(out=cells))
    if cells.size % 2:
        cells[-1, -1] = rng.standard_normal()


class Scales(NamedTuple):
    """Roughly where each column lies, and how widely. ``np.array(scales)`` stores it."""

    means: np.ndarray
    variances: np.ndarray
    units: np.ndarray  # about the standard deviation within a cluster
    floors: np.ndarray  # what reg_covar="auto" adds

    @classmethod
    def survey(cls, block: Block, weights: np.ndarray | None = None) -> Self:
        """From a sample of about SURVEY_ROWS rows. Bad cells are left for a pass to report."""
        if weights is not None:
            block = take_rows(block, weights > 0)
        n_rows, n_columns = block_shape(block)
        stride = max(1, min(n_rows * n_columns // SURVEY_CELLS, 8 * n_rows // SURVEY_ROWS))
        columns = np.array(take_rows(block, slice(None, None, stride)).T, np.float64, order="C")
        columns.sort()
        means, variances, units = _kernels.quadratic.describe_columns(columns)
        if not units.all():
            # A constant column must not outweigh the others in a spherical variance.
            units[units == 0] = min(units.max(), 1) or 1
        units = np.maximum(units, 1e-140)
        floors = np.full(len(units), USUAL_FLOOR)
        if (small := units**2 < SMALL_VARIANCE).any():
            # Powers of ten, so that the sample hardly matters.
            floors[small] *= 10 ** np.floor(2 * np.log10(units[small]))
        return cls(means, np.maximum(variances, floors), units, floors)


@dataclass(frozen=True, eq=False)
class Gaussian(Family):
    """`form` is one of FORMS. `reg_covar` is added to every variance."""

    form: Form
    scales: Scales
    reg_covar: float | Auto = "auto"

    moves_row_constants = True  # far rows, under independent columns
    rules = (
        NO_INFINITY,
        CellRule(lambda cells: abs(cells) > 1e150, TOO_LARGE),
    )

    @cached_property
    def floors(self) -> np.ndarray:
        if isinstance(self.reg_covar, str):
            return self.scales.floors
        return np.full(len(self.scales.floors), float(self.reg_covar))

    @cached_property
    def ridge(self) -> np.ndarray:
        return self.form.diagonal(self.floors)

    def term(self, parameters: Parameters, check: bool, constants: bool) -> Term:
        return self.form.term(parameters["means"], parameters[FACTORS])

    def factorise(self, covariances: np.ndarray) -> np.ndarray:
        is_auto = isinstance(self.reg_covar, str)
        factors = self.form.factorise(covariances, self.scales.units if is_auto else None)
        if factors is None:
            raise Infeasible(
                "a component has an ill-defined empirical covariance: it has collapsed onto too "
                "few distinct rows, or columns are constant or collinear. Use fewer components, "
                "or a larger reg_covar, or reg_covar='auto'"
            )
        return factors

    def maximise(
        self, sums: np.ndarray, counts: np.ndarray, current: Parameters, fixed: frozenset[str]
    ) -> Parameters:
        shifts, scatter, divisors = self.form.moments(sums, counts, "means" not in fixed)
        means = current["means"] + shifts
        if FACTORS in fixed:
            return {"means": means, FACTORS: current[FACTORS]}
        if divisors.min() > TINY:
            covariances = scatter / divisors + self.ridge
        else:
            covariances = np.where(
                divisors > TINY,
                scatter / np.maximum(divisors, TINY) + self.ridge,
                self.form.covariances(current[FACTORS]),
            )
        return {"means": means, FACTORS: self.factorise(covariances)}

    def recentre(
        self, sums: np.ndarray, counts: np.ndarray, old: Parameters, new: Parameters
    ) -> np.ndarray:
        """Sums gathered at `old`, as they would be about the means of `new`."""
        return self.form.recentre(sums, counts, old["means"] - new["means"])

    def pack(self, parameters: Parameters) -> np.ndarray:
        units = self.scales.units
        means, factors = parameters["means"] / units, self.form.pack(parameters[FACTORS], units)
        return np.concatenate((means.ravel(), factors))

    def unpack(self, vector: np.ndarray, like: Parameters) -> Parameters:
        if not np.isfinite(vector).all():
            raise Infeasible("the parameters are not finite")
        units, means = self.scales.units, like["means"]
        return {
            "means": vector[: means.size].reshape(means.shape) * units,
            FACTORS: self.form.unpack(vector[means.size :], units, self._least_variances),
        }

    @property
    def _least_variances(self) -> np.ndarray:
        """What no M-step goes below."""
        return self.floors

    def n_free(self, parameters: Parameters) -> dict[str, int]:
        return {"means": parameters["means"].size, FACTORS: self.form.n_free(parameters[FACTORS])}

    def about(self, means: np.ndarray, variances: np.ndarray | None = None) -> Parameters:
        """Components with independent columns, by default as broad as the data."""
        one = self.form.diagonal(self.scales.variances if variances is None else variances)
        factors = np.empty(self.form.shape(*means.shape))
        factors[...] = self.factorise(one)
        return {"means": means, FACTORS: factors}

    def blank(self, n_components: int, block: Block) -> Parameters:
        return self.about(self.scales.means[None].repeat(n_components, axis=0))

    def seed(self, block: Block, pooled: Parameters) -> Parameters:
        cells = dense_cells(block)
        means = np.ascontiguousarray(np.where(np.isnan(cells), pooled["means"], cells))
        return self.about(means, np.minimum(self.scales.variances, 4 * self.scales.units**2))

    def soften(self, parameters: Parameters, pooled: Parameters) -> Parameters:
        # A few rows have next to no variance in some direction, and would admit no others.
        margin = self.form.diagonal(0.01 * self.scales.units**2)
        covariances = self.form.covariances(parameters[FACTORS]) + margin
        return {**parameters, FACTORS: self.factorise(covariances)}

    def is_degenerate(self, parameters: Parameters) -> bool:
        """Whether a component is a point, or lies in a plane that is not the data's own.

        Being constant in some columns only is no collapse: that is usual where they are discrete.
        """
        factors, n_columns = parameters[FACTORS], len(self.floors)
        floors = np.maximum(self.floors, 1e-14 * self.scales.units**2)
        residuals = self.form.pivots(factors, n_columns) ** -2.0
        if not isinstance(self.form, Full):
            return bool((residuals <= AT_THE_FLOOR * self.form.diagonal(floors)).all(axis=1).any())
        if (residuals > 1e-5 * self.scales.variances + 1e3 * floors).all():
            return False
        # A residual variance holds the floors of the columns that predict it, too.
        whitened_floors = np.einsum("...ij,...ij,i->...j", factors, factors, floors)
        variances = self.form.pivots(self.form.covariances(factors), n_columns)
        is_constant = variances <= AT_THE_FLOOR * floors
        is_flat = (whitened_floors * AT_THE_FLOOR >= 1) | (
            residuals <= COLLINEAR * np.maximum(variances, self.scales.units**2)
        )
        is_flat &= ~is_constant & ~(is_flat | is_constant).all(axis=0)
        return bool(is_constant.all(axis=1).any() or is_flat.any())

    def draw(
        self, parameters: Parameters, components: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        means = parameters["means"]
        cells = np.empty((len(components), means.shape[1]))
        colour = self.form.colouring(means, parameters[FACTORS])
        blocks = split_range(len(cells), 1 + cells.size // DRAWN_AT_ONCE)
        seeds = rng.integers(1 << 63, size=len(blocks)) if len(blocks) > 1 else [rng]

        def draw_block(index: int) -> None:
            rows = slice(*blocks[index])
            draw_normals(cells[rows], np.random.default_rng(seeds[index]))
            colour(cells[rows], components[rows])

        map_blocks(draw_block, range(len(blocks)))
        return cells

    def fill(
        self, parameters: Parameters, block: Block, responsibilities: np.ndarray
    ) -> np.ndarray:
        """A new float64 array of the block, with each missing cell at its expectation."""
        cells = np.array(take_rows(block, slice(None)), dtype=np.float64, order="C")
        shares = np.ascontiguousarray(responsibilities, dtype=np.float64)
        self.form.fill(cells, parameters["means"], parameters[FACTORS], shares)
        return cells

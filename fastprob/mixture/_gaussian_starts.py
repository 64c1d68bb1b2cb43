"""scikit-learn's four starts for a Gaussian mixture, found on a sample if the data is large."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from .. import _kernels
from .._engine.model import Model, Point
from .._engine.rows import Data, Rows, dense_cells, join_rows, take_rows
from .._engine.starts import Seeder
from .._engine.sweep import Statistics
from .._families.gaussian import FACTORS, Gaussian
from .._families.variational_weights import StickBreakingWeights
from . import _kmeans

METHODS = ("kmeans", "k-means++", "random", "random_from_data")

# The sample is an eighth of the data within these limits, and has enough rows for each component.
FEWEST_ROWS, MOST_ROWS, ROWS_PER_COMPONENT = 2048, 32768, 32
LLOYD_STEPS = 50
STEPS_OFF_THE_SADDLE = 3
# By chance, the data's inertia exceeds the sample's by up to this share over sqrt(rows sampled).
CHANCE_EXCESS = 5


class GaussianStarts(Seeder):
    """`given` holds the caller's initial values, part by part.

    Random responsibilities put every component at the data's mean, a saddle so flat that EM may
    need more passes than there are rows to leave it. With `leave_saddle` the rows are first
    split between those nearly equal means.
    """

    def __init__(
        self,
        model: Model,
        data: Data,
        n_components: int,
        given: Point,
        rng: np.random.Generator,
        method: str,
        leave_saddle: bool,
    ) -> None:
        super().__init__(model, data, n_components, given, rng)
        self.method, self.leave_saddle = method, leave_saddle
        (family,) = model.families
        assert isinstance(family, Gaussian)
        self.family, self.middle = family, family.scales.means

    @cached_property
    def rows(self) -> Rows:
        n_rows = self.data.n_rows
        size = max(min(n_rows // 8, MOST_ROWS), FEWEST_ROWS, ROWS_PER_COMPONENT * self.n_components)
        return self.data.sample(n_rows if n_rows < 2 * size else size, self.rng)

    def draw(self, index: int) -> Point:
        """Start number `index`. The first is seeded the most greedily; later ones vary more."""
        centres, known = self._known_centres()
        if self.method == "kmeans":
            point = self._k_means(centres, known, index)
        elif self.method == "k-means++":
            point = self._at_points(self._spread(centres, known, index))
        elif self.method == "random_from_data":
            point = self._at_points(np.where(known[:, None], centres, self._random_rows()))
        else:
            centres = np.where(known[:, None], centres, self._random_means())
            if self.leave_saddle:
                point = self._fitted(*self._cluster(centres, known, STEPS_OFF_THE_SADDLE, False))
            else:
                point = self._pooled(centres)
        return [{**drawn, **given} for drawn, given in zip(point, self.given, strict=True)]

    def _spread(self, centres: np.ndarray, known: np.ndarray, index: int) -> np.ndarray:
        if known.all():
            return centres
        n_trials = (2 + int(np.log(self.n_components))) * (1 if index else 2)
        return _kmeans.spread_centres(self.rows, centres, known, n_trials, self.middle, self.rng)

    def _k_means(self, given: np.ndarray, known: np.ndarray, index: int) -> Point:
        def cluster() -> tuple[np.ndarray, Statistics]:
            seeds = self._spread(given, known, index)
            return self._cluster(seeds, known, LLOYD_STEPS, index == 0 and not known.any())

        centres, statistics = cluster()
        if index == 0 and not known.all() and self._add_missed_rows(centres, statistics):
            centres, statistics = cluster()
        return self._fitted(centres, statistics)

    def _cluster(
        self, centres: np.ndarray, known: np.ndarray, n_steps: int, mend: bool
    ) -> tuple[np.ndarray, Statistics]:
        """Centres from the sample, and the statistics of their nearest rows in all the data."""
        centres = _kmeans.lloyd(self.rows, centres, n_steps, self.middle, self.rng)
        if mend:
            centres = _kmeans.mend(self.rows, centres, self.middle, self.rng)
        if isinstance(self.model.mixing, StickBreakingWeights) and not known.any():
            # This prior expects the largest first, and EM cannot reorder them.
            counts = _kmeans.gather(_kernels.sweep.NEAREST, centres, self.rows).counts
            centres = centres[np.argsort(-counts, kind="stable")]
        return centres, self.data.reduce(partial(_gather_nearest, self.family, centres))

    def _add_missed_rows(self, centres: np.ndarray, whole: Statistics) -> bool:
        """Add the rows beyond the sample's furthest, if the centres fit the data much worse.

        A small, distant cluster may have no row in the sample.
        """
        sample = self.rows
        if sample.n_rows == self.data.n_rows or self.n_components == 1:
            return False
        sampled = _kmeans.gather(_kernels.sweep.NEAREST, centres, sample)
        share = sampled.counts.sum() / whole.counts.sum()
        # Each centre has also absorbed about a row's part of the sample's inertia.
        excess = CHANCE_EXCESS / np.sqrt(sample.n_rows) + 4 * self.n_components / sample.n_rows
        if whole.objective * share >= sampled.objective * (1 + excess):
            return False
        furthest = max(squares.max() for _, squares in _kmeans.nearest_squares(centres, sample))
        missed = join_rows(self.data.reduce(partial(_kmeans.rows_beyond, centres, furthest)))
        if missed.n_rows:
            missed = replace(missed, weights=share * missed.row_weights())
            self.rows = join_rows([sample, missed.sample(sample.n_rows, self.rng)])
        return missed.n_rows > 0

    def _known_centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The given means or those of labelled rows, and which components have one."""
        if "means" in self.given[1]:
            return self.given[1]["means"], np.ones(self.n_components, bool)
        centres = self.middle[None].repeat(self.n_components, axis=0)
        if self.rows.labels is None:
            return centres, np.zeros(self.n_components, bool)
        statistics = self.data.reduce(partial(_kmeans.gather, _kernels.sweep.LABELLED, centres))
        return centres + _kmeans.shifts(statistics), statistics.counts > 0

    def _deviations(self, rows: np.ndarray) -> np.ndarray:
        """From the middle, and 0 for a cell that is missing or that a pass will refuse."""
        cells = dense_cells(take_rows(self.rows.blocks[0], rows))
        return np.where(abs(cells) <= 1e150, cells - self.middle, 0)

    def _draw_rows(self, size: int) -> np.ndarray:
        weights = self.rows.row_weights()
        chances = weights / weights.sum()
        return self.rng.choice(len(weights), size, int(np.count_nonzero(chances)) < size, chances)

    def _random_rows(self) -> np.ndarray:
        return self.middle + self._deviations(self._draw_rows(self.n_components))

    def _random_means(self) -> np.ndarray:
        rows = self._draw_rows(min(self.rows.n_rows, FEWEST_ROWS))
        shares = self.rng.random((len(rows), self.n_components))
        shares /= shares.sum(axis=1, keepdims=True)
        return self.middle + (shares / shares.sum(axis=0)).T @ self._deviations(rows)

    def _maximise(self, centres: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> Point:
        fixed = frozenset({FACTORS} & self.given[1].keys())
        parameters = self.family.maximise(sums, counts, self.family.about(centres), fixed)
        if "weights" in self.model.fixed:
            counts = np.ones(len(counts))
        return [self.model.mixing.maximise(counts), parameters]

    def _fitted(self, centres: np.ndarray, statistics: Statistics) -> Point:
        return self._maximise(centres, statistics.counts, statistics.sums[-1])

    def _at_points(self, centres: np.ndarray) -> Point:
        """Components of one row each, so that the first pass takes each row to its nearest."""
        rows = Rows((centres,), labels=np.arange(self.n_components))
        return self._fitted(centres, _gather_nearest(self.family, centres, rows))

    def _pooled(self, centres: np.ndarray) -> Point:
        """Components that each take an equal share of all the data, but about these means."""
        whole = self.data.reduce(partial(_gather_pooled, self.family, self.middle[None]))
        counts = whole.counts.repeat(self.n_components) / self.n_components
        one = self._maximise(self.middle[None], counts[:1], whole.sums[-1] / self.n_components)[1]
        parameters = self.family.about(centres + (one["means"] - self.middle))
        for name in parameters.keys() - {"means"}:
            parameters[name][...] = one[name]
        return [self.model.mixing.maximise(counts), parameters]


def _gather_nearest(family: Gaussian, centres: np.ndarray, rows: Rows) -> Statistics:
    terms = family.form.nearest_terms(
        centres, family.about(centres, family.scales.units**2)[FACTORS]
    )
    return _kmeans.assign(_kernels.sweep.NEAREST, terms, rows)


def _gather_pooled(family: Gaussian, centre: np.ndarray, rows: Rows) -> Statistics:
    return _gather_nearest(family, centre, replace(rows, labels=None))

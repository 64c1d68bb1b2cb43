"""One block's fitted parameters as a flat table, with the derivatives of its log density.

A table has a line of entries for each component. Entries may be bound together, as probabilities
that sum to 1 are, so `directions` lists the ways in which they are free to move.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._engine.rows import Block, dense_cells
from ..._families.categorical import Levels
from ..._families.gaussian import FACTORS
from ..._frames import plain_values

# (component, entry, how far it moves)
Direction: TypeAlias = list[tuple[int, int, float]]


class Entry(NamedTuple):
    parameter: str
    column: Any
    level: Any = None  # a category, or the second column of a covariance


class Estimates(ABC):
    values: np.ndarray  # (components, entries)

    @abstractmethod
    def entries(self) -> dict[int, Entry]:
        """The entries to report, by place."""

    def cells(self, block: Block) -> np.ndarray:
        """Some rows in the form that `scores` and `curvature` take."""
        return dense_cells(block)

    @abstractmethod
    def scores(self, cells: np.ndarray, component: int) -> np.ndarray:
        """The gradient of each row's log density, (rows, entries)."""

    @abstractmethod
    def curvature(self, cells: np.ndarray, shares: np.ndarray, component: int) -> np.ndarray:
        """Minus the Hessian of the log density, summed over rows with weights `shares`."""

    def below(self, floor: float) -> np.ndarray:
        """Which entries are probabilities or rates under `floor`."""
        return np.zeros(self.values.shape, bool)

    @abstractmethod
    def directions(
        self, components: Sequence[int], held: np.ndarray
    ) -> Iterator[tuple[str, Direction]]:
        """Each free direction that moves no `held` entry, with its parameter's name."""


class Answers(Estimates):
    """Probabilities of each column's levels: log density = counts . log(probs)."""

    def __init__(
        self, probs: np.ndarray, names: Sequence[Any], categories: Sequence[np.ndarray]
    ) -> None:
        self.values, self.names, self.categories = probs, names, categories
        self.levels = Levels(np.array([len(labels) for labels in categories]))
        self.inverses = _inverse(probs)

    def entries(self) -> dict[int, Entry]:
        columns = zip(self.names, self.categories, strict=True)
        pairs = [(name, level) for name, labels in columns for level in plain_values(labels)]
        return {place: Entry("probs", *pair) for place, pair in enumerate(pairs)}

    def cells(self, block: Block) -> np.ndarray:
        return self.levels.indicators(dense_cells(block))

    def scores(self, cells: np.ndarray, component: int) -> np.ndarray:
        return cells * self.inverses[component]

    def curvature(self, cells: np.ndarray, shares: np.ndarray, component: int) -> np.ndarray:
        return np.diag(shares @ cells * self.inverses[component] ** 2)

    def below(self, floor: float) -> np.ndarray:
        return self.values < floor

    def directions(
        self, components: Sequence[int], held: np.ndarray
    ) -> Iterator[tuple[str, Direction]]:
        columns = [places for places in self.levels.split(np.arange(held.shape[1])) if places.size]
        for k, places in product(components, columns):
            largest = places[self.values[k, places].argmax()]
            for place in places[~held[k, places] & (places != largest)]:
                yield "probs", [(k, place, 1.0), (k, largest, -1.0)]


class Coins(Answers):
    """Answers of 0 or 1, of which only the probability of 1 is reported."""

    def __init__(self, probs: np.ndarray, names: Sequence[Any]) -> None:
        both = np.stack([1 - probs, probs], axis=2).reshape(len(probs), -1)
        super().__init__(both, names, [np.arange(2)] * len(names))

    def entries(self) -> dict[int, Entry]:
        return {2 * place + 1: Entry("probs", name) for place, name in enumerate(self.names)}


class Outcomes(Answers):
    """A multinomial: one set of levels, with a column that counts each."""

    def __init__(self, probs: np.ndarray, names: Sequence[Any]) -> None:
        super().__init__(probs, names, [np.arange(len(names))])

    def entries(self) -> dict[int, Entry]:
        return {place: Entry("probs", name) for place, name in enumerate(self.names)}

    def cells(self, block: Block) -> np.ndarray:
        return dense_cells(block)


class Rates(Estimates):
    """Poisson rates: log density = x log(rate) - rate."""

    def __init__(self, rates: np.ndarray, names: Sequence[Any]) -> None:
        self.values, self.names, self.inverses = rates, names, _inverse(rates)

    def entries(self) -> dict[int, Entry]:
        return {place: Entry("rates", name) for place, name in enumerate(self.names)}

    def scores(self, cells: np.ndarray, component: int) -> np.ndarray:
        return _zero_gaps(cells * self.inverses[component] - 1)

    def curvature(self, cells: np.ndarray, shares: np.ndarray, component: int) -> np.ndarray:
        return np.diag(shares @ _zero_gaps(cells) * self.inverses[component] ** 2)

    def below(self, floor: float) -> np.ndarray:
        return self.values < floor

    def directions(
        self, components: Sequence[int], held: np.ndarray
    ) -> Iterator[tuple[str, Direction]]:
        for k in components:
            for place in np.flatnonzero(~held[k]).tolist():
                yield "rates", [(k, place, 1.0)]


class Normals(Estimates):
    """Independent normals: the means, then the variances, which are all one if `spherical`."""

    def __init__(
        self, means: np.ndarray, variances: np.ndarray, names: Sequence[Any], spherical: bool
    ) -> None:
        self.means, self.variances, self.names, self.spherical = means, variances, names, spherical
        self.values = np.hstack([means, variances])

    def entries(self) -> dict[int, Entry]:
        spreads = [None] if self.spherical else self.names
        means = [Entry("means", name) for name in self.names]
        return dict(enumerate(means + [Entry("variances", name) for name in spreads]))

    def scores(self, cells: np.ndarray, component: int) -> np.ndarray:
        precisions = 1 / self.variances[component]
        pulls = (cells - self.means[component]) * precisions
        return _zero_gaps(np.hstack([pulls, (pulls**2 - precisions) / 2]))

    def curvature(self, cells: np.ndarray, shares: np.ndarray, component: int) -> np.ndarray:
        precisions = 1 / self.variances[component]
        pulls = _zero_gaps((cells - self.means[component]) * precisions)
        of_means = shares @ ~np.isnan(cells) * precisions
        mixed = np.diag(shares @ pulls * precisions)
        of_variances = (shares @ pulls**2 - of_means / 2) * precisions
        return np.block([[np.diag(of_means), mixed], [mixed, np.diag(of_variances)]])

    def directions(
        self, components: Sequence[int], held: np.ndarray
    ) -> Iterator[tuple[str, Direction]]:
        width = len(self.names)
        for k in components:
            yield from (("means", [(k, place, 1.0)]) for place in range(width))
            moves = [(k, width + place, 1.0) for place in range(width)]
            for direction in [moves] if self.spherical else [[move] for move in moves]:
                yield FACTORS, direction


class JointNormal(Estimates):
    """A multivariate normal: the means, then the covariance matrix, which all share if `tied`."""

    def __init__(
        self, means: np.ndarray, covariances: np.ndarray, names: Sequence[Any], tied: bool
    ) -> None:
        self.means, self.covariances, self.names, self.tied = means, covariances, names, tied
        self.values = np.hstack([means, covariances.reshape(len(means), -1)])

    def _pulls(self, cells: np.ndarray, component: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's precision P of its observed cells, with zeros for gaps, and P (x - mean)."""
        is_seen, covariance = ~np.isnan(cells), self.covariances[component]
        patterns, which = is_seen[:1], np.zeros(len(cells), np.intp)
        if not is_seen.all():
            patterns, which = np.unique(is_seen, axis=0, return_inverse=True)
        both = patterns[:, :, None] & patterns[:, None, :]
        units = np.outer(*[np.sqrt(covariance.diagonal())] * 2)
        inverses = np.linalg.inv(np.where(both, covariance / units, np.eye(len(units))))
        precisions = (inverses * both / units)[which.ravel()]
        deviations = _zero_gaps(cells - self.means[component])
        return precisions, np.einsum("iab,ib->ia", precisions, deviations)

    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.names)), 2))

    def _place(self, row: int, column: int) -> int:
        return (1 + row) * len(self.names) + column

    def entries(self) -> dict[int, Entry]:
        names = self.names
        return {place: Entry("means", name) for place, name in enumerate(names)} | {
            self._place(a, b): Entry("covariances", names[a], names[b]) for a, b in self._pairs()
        }

    def scores(self, cells: np.ndarray, component: int) -> np.ndarray:
        precisions, pulls = self._pulls(cells, component)
        spreads = (pulls[:, :, None] * pulls[:, None, :] - precisions) / 2
        return np.hstack([pulls, spreads.reshape(len(cells), -1)])

    def curvature(self, cells: np.ndarray, shares: np.ndarray, component: int) -> np.ndarray:
        # With pull z = P (x - mean), moves u, v of the mean and E, F of the covariance give
        # u'Pv, u'PEz, and z'EPFz - trace(PEPF) / 2.
        precisions, pulls = self._pulls(cells, component)
        weighted, width = precisions * shares[:, None, None], cells.shape[1]
        mixed = np.tensordot(weighted, pulls, (0, 0)).reshape(width, -1)
        excess = pulls[:, :, None] * pulls[:, None, :] - precisions / 2
        spreads = np.tensordot(weighted, excess, (0, 0)).swapaxes(1, 2).reshape(width**2, -1)
        return np.block([[weighted.sum(axis=0), mixed], [mixed.T, spreads]])

    def directions(
        self, components: Sequence[int], held: np.ndarray
    ) -> Iterator[tuple[str, Direction]]:
        for k, place in product(components, range(len(self.names))):
            yield "means", [(k, place, 1.0)]
        for sharing in [components] if self.tied else [[k] for k in components]:
            for a, b in self._pairs():
                places = {self._place(a, b), self._place(b, a)}
                yield FACTORS, [(k, place, 1.0) for k in sharing for place in places]


def _inverse(values: np.ndarray) -> np.ndarray:
    """1 / values, or 0 for an entry so small that it will be held."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-100)


def _zero_gaps(cells: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(cells), 0, cells)

"""The result of a fit. It holds arrays, numbers and strings: neither the model nor its data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._frames import plain_values
from .._pickling import Versioned
from .._sources import open_source
from .._text import printable
from .._threads import map_blocks, split_range
from ._checks import Floats, Seed, finite, require, whole_number
from ._distributions import Guide
from ._effects import draw_effects
from ._families import check_matrix
from ._inputs import find_groups, read_groups, read_matrix, read_numbers
from ._prediction import MAX_CELLS, Predictor, n_prediction_draws
from ._rows import ROW_WORK, dense_floats
from ._smoothing import resample

MAX_DRAWS = 4000
PREDICTION_CELLS = 1 << 16  # Of X, in a block.


class Summary(str):
    """Text that shows as itself at a prompt."""

    __repr__ = str.__str__


@dataclass(eq=False, repr=False, kw_only=True)
class Posterior(Versioned):
    """A posterior from `fit`.

    Attributes
    ----------
    names : list of str
        For a `GLM`: the intercept, the coefficients, "noise_sd" or "dispersion", "group_sd", and
        then "group[label]" for each group's departure from the intercept.
    mean, sd : ndarray
        Corrected by importance weights, with each parameter on its own scale.
    q : Normal or MultivariateNormal
        The fitted guide, uncorrected, over the model's unconstrained coordinates.
    elbo, log_evidence : float
        The ELBO of `q`, and the importance-weighted estimate of log p(x).
    k_hat, effective_sample_size : float
        The shape of the weights' tail, or 0 where they are too even to have one, and the number
        of equal draws that they are worth.
    converged : bool
    n_iter : int
    reliable : bool
        Whether every check passed.
    problems : list of str
        The checks that failed.

    Examples
    --------
    >>> from fastprob import vi
    >>> model = vi.GLM({"x": [-1, 0, 1]}, [1, 2, 3], "gaussian", noise_sd=1, prior_sd=float("inf"))
    >>> posterior = vi.fit(model, seed=0)
    >>> posterior.names, posterior.mean, posterior.predict({"x": [10]})
    (['intercept', 'x'], array([2., 1.]), array([12.]))
    """

    names: list[str]
    mean: Floats
    sd: Floats
    q: Guide
    elbo: float
    log_evidence: float
    k_hat: float
    effective_sample_size: float
    converged: bool
    n_iter: int
    problems: list[str]
    _draws: Floats
    _weights: Floats
    _design: dict[str, Any] | None = None
    _effects: dict[str, Floats] | None = None

    _caches = ("_cumulative", "_predictor")

    @property
    def reliable(self) -> bool:
        """Whether the fit passed every check. If not, `problems` says why."""
        return not self.problems

    def __repr__(self) -> str:
        verdict = "reliable" if self.reliable else "NOT reliable"
        return f"<Posterior: {len(self.names)} parameters, ELBO {self.elbo:.6g}, {verdict}>"

    def sample(self, n: int = 1000, seed: Seed = None) -> Floats:
        """Return draws (n, parameters), in the order of `names`.

        They are resampled from the fit's weighted draws, so a large sample repeats some.
        """
        n, rng = whole_number(n, "n", 0), np.random.default_rng(seed)
        chosen = resample(self._cumulative, n, rng)
        rng.shuffle(chosen)
        draws = self._draws.take(chosen, axis=0)
        if self._effects is None:
            return draws
        return np.hstack([draws, draw_effects(self._effects, chosen, rng)])

    def interval(self, mass: float = 0.95) -> Floats:
        """Return central intervals (parameters, 2) that hold `mass` of the posterior."""
        if not 0 < mass < 1:
            raise ValueError(f"mass must lie between 0 and 1, not {mass!r}")
        tails = [(1 - mass) / 2, (1 + mass) / 2]
        columns = self._draws.T.copy()  # Sorting along rows is much the faster.
        order = columns.argsort()
        cumulative = self._weights[order].cumsum(axis=1)
        ranks = np.array([row[:-1].searchsorted(tails) for row in cumulative])
        limits = np.take_along_axis(columns, np.take_along_axis(order, ranks, 1), 1).T
        if self._effects is None:
            return limits.T
        effects = slice(limits.shape[1], None)
        if len(self.names) * MAX_DRAWS <= MAX_CELLS:
            more = np.quantile(self.sample(MAX_DRAWS, seed=0)[:, effects], tails, axis=0)
        else:  # So many groups fix the other parameters, and each effect's samples are normal.
            scores = np.array([[NormalDist().inv_cdf(tail)] for tail in tails])
            more = self.mean[effects] + scores * self.sd[effects]
        return np.hstack([limits, more]).T

    def summary(self, mass: float = 0.95) -> str:
        """Return a table of means, sds and central intervals, with the checks beneath it."""
        shown = [printable(name) for name in self.names]
        width = max(map(len, shown))
        headings = ["mean", "sd", f"{50 - 50 * mass:.4g}%", f"{50 + 50 * mass:.4g}%"]
        lines = [" " * width + "".join(f"{heading:>14}" for heading in headings)]
        for name, mean, sd, limits in zip(
            shown, self.mean, self.sd, self.interval(mass), strict=True
        ):
            # Enough digits to tell the limits from the mean.
            ratio = abs(mean) / sd if 0 < sd < abs(mean) < np.inf else 1.0
            digits = min(3 + int(np.log10(ratio)), 17)
            cells = [f"{mean:.{digits}g}", f"{sd:.3g}", *(f"{x:.{digits}g}" for x in limits)]
            lines.append(name.ljust(width) + "".join(f" {cell:>13}" for cell in cells))
        lines.append(
            f"ELBO {self.elbo:.2f}, log-evidence {self.log_evidence:.2f}, k-hat {self.k_hat:.2f}, "
            f"effective sample size {self.effective_sample_size:.0f}"
        )
        lines.append("reliable" if self.reliable else "NOT reliable: " + "; ".join(self.problems))
        return Summary("\n".join(lines))

    def predict(
        self,
        X: Any = None,
        *,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> Floats:
        """Return a GLM's expected response for new rows, averaged over the posterior.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame
            Named columns are matched by name. None for a model without columns.
        groups : array_like, optional
            A label that the fit did not see, or no labels at all, means a new group.
        offset : array_like, optional
        trials : array_like, optional
            With it, a binomial model predicts counts; without, probabilities.
        """
        design = self._design
        if design is None:
            raise TypeError("only a GLM's posterior can predict; for a Model, use sample()")
        if (source := open_source(X, groups=groups, offset=offset, trials=trials)) is not None:
            return source.lines(self.predict, np.empty(0))
        matrix = self._new_rows(X, design, groups, offset, trials)
        n_rows, n_columns = matrix.shape
        codes = np.full(n_rows, -1) if groups is None else _codes(groups, n_rows, design["labels"])
        offsets = np.zeros(n_rows)
        if offset is not None:
            offsets = finite(read_numbers(offset, "offset", n_rows), "offset")
        if trials is not None:
            if design["family"] != "binomial":
                raise ValueError(f"trials is for the binomial family, not {design['family']!r}")
            counts = finite(read_numbers(trials, "trials", n_rows), "trials")
            require(counts >= 0, counts, "trials", "counts")
        predictor, expected = self._predictor, np.empty(n_rows)

        def predict_block(bounds: tuple[int, int]) -> None:
            part = slice(*bounds)
            rows = dense_floats(matrix[part])
            check_matrix(rows, design["columns"] or range(n_columns), part.start)
            expected[part] = predictor.mean(rows, offsets[part], codes[part])

        n_cells = n_rows * (n_columns + ROW_WORK) * (1 if design["link"] == "identity" else 32)
        map_blocks(predict_block, split_range(n_rows, n_cells // PREDICTION_CELLS))
        return expected if trials is None else expected * counts

    def _new_rows(self, X: Any, design: dict[str, Any], *vectors: Any) -> Any:
        if X is None and not design["n_columns"]:
            lengths = [len(vector) for vector in vectors if np.ndim(vector)]
            return np.empty((max(lengths, default=1), 0))
        if X is None:
            raise ValueError(
                "X is needed: a posterior does not keep the rows that it was fitted to"
            )
        matrix = read_matrix(X, design["columns"])[0]
        if matrix.shape[1] != design["n_columns"]:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but the model has {design['n_columns']}. One "
                "row must be given with shape (1, columns)"
            )
        return matrix

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self._weights)

    @cached_property
    def _predictor(self) -> Predictor:
        """Its draws average to `mean`, which for a linear response is enough."""
        design: Any = self._design
        draws, dim = self.mean[None], self._draws.shape[1]
        if design["link"] != "identity":
            draws = self.sample(n_prediction_draws(len(self.names)), seed=0)
            shifts = self.mean - draws.mean(axis=0)
            shifts[design["intercept"] + design["n_columns"] : dim] = 0.0  # Scales stay positive.
            draws += shifts
        return Predictor(draws, dim, design)


def _codes(groups: Any, n_rows: int, labels: list[Any] | None) -> Any:
    """Each row's position among the fitted labels, or -1."""
    if labels is None:
        raise ValueError("groups were given, but the model has none")
    codes = read_groups(groups, n_rows, labels)[0]
    if (is_new := codes < 0).any():
        known, spellings = set(labels), {str(label): label for label in labels}
        for label in plain_values(find_groups(groups)):
            if label not in known and str(label) in spellings:
                raise ValueError(
                    f"groups has {label!r}, but the model was fitted to {spellings[str(label)]!r}. "
                    "Give the labels the type that they had in the fit"
                )
    return np.where(is_new, -1, codes)

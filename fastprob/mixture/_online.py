"""`partial_fit`: stepwise EM (Cappe and Moulines, 2009), which under variational Bayes is
stochastic variational inference (Hoffman, Blei, Wang and Paisley, 2013).

Running statistics, per unit of weight, move a step towards each batch's. Scaled to the size of the
data, they go to the same M-step as in `fit`. For a conjugate posterior that is a step along the
natural gradient.

No later step can undo a bad start, and a few rows give one. So the first rows are kept and fitted
exactly, until there are enough.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._checks import as_generator, check_number
from .._engine.model import Model, Point
from .._engine.rows import NO_WEIGHT, Rows, join_rows
from .._engine.starts import SAMPLE_ROWS
from .._engine.sweep import Statistics
from .._families.gaussian import Gaussian
from .._families.gaussian_variational import VariationalGaussian
from .._sources import open_source
from ._online_state import expected_statistics, pack_rows, regroup, unpack_rows, widen
from ._reading import PAIRED, read_rows, refuse_y
from ._report.fitted import point_estimates

if TYPE_CHECKING:
    from ._base import BaseMixture

# A batch with a share s of all the weight seen takes a step of min(s^DECAY, PACE * s). The first
# forgets a start quickly. The second keeps about 2 / PACE of the rows in the average, however
# small the batches are.
DECAY, PACE = 0.6, 8.0
# The first rows are kept until they number ROWS_PER_PARAMETER for each, within these limits.
ROWS_PER_PARAMETER, FEWEST_FIRST_ROWS, MOST_FIRST_ROWS, MOST_FIRST_CELLS = 10, 1000, 5000, 1 << 20
# In place of one start, which on so few rows often ends at a poorer optimum than `fit` would.
FIRST_STARTS = 8
# `Family.soften` mixes in a thousandth of a broad fit. Cut to this many rows' worth, that is a row.
SOFTENED_ROWS = 1000

OTHER_SETTINGS = "partial_fit cannot continue a fit that had other settings"


@dataclass
class Running:
    """The state between batches. It is stored as ``vars(state)``, which is plain."""

    seen: float = 0.0  # the total weight
    n_updates: int = 0
    total_samples: float | None = None
    # Averages over a unit of weight. Gaussian sums are about their `centres`.
    objective: float = 0.0
    counts: Any = None
    sums: Any = None
    centres: Any = None
    first_rows: dict[str, Any] | None = None
    n_searched: int = 0  # how many of those the last search for a start had


def partial_fit(
    mixture: BaseMixture,
    X: Any,
    sample_weight: Any,
    labels: Any,
    total_samples: float | None,
    step_size: float | None,
) -> None:
    mixture._check_settings()
    check_number("total_samples", total_samples, 0, most=1e100, exclusive=True, others=(None,))
    check_number("step_size", step_size, 0, most=1, exclusive=True, others=(None,))
    update = partial(_update, mixture, total_samples, step_size)
    source = open_source(X, PAIRED, sample_weight=sample_weight, labels=labels)
    if source is not None:
        for chunk in source.batches():
            refuse_y(chunk)
            chunk.apply(update)
    elif getattr(X, "shape", ())[:1] != (0,) or not hasattr(mixture, "converged_"):
        update(X, sample_weight, labels)
    if not hasattr(mixture, "converged_"):
        raise ValueError(NO_WEIGHT)


def _update(
    mixture: BaseMixture,
    total_samples: float | None,
    step_size: float | None,
    X: Any,
    sample_weight: Any = None,
    labels: Any = None,
) -> None:
    is_first = not hasattr(mixture, "converged_")
    state, point = Running(), None
    if not is_first:
        point = _current_point(mixture)
        state = _resume(mixture, point)
        point = _admit_categories(mixture, state, point, X)
    state.total_samples = total_samples or state.total_samples
    rows = read_rows(mixture, X, sample_weight, labels, reset=is_first)
    weight = rows.n_rows if rows.weights is None else float(rows.weights.sum())
    if not weight and is_first:
        return
    state.seen += weight
    share = weight / state.seen
    step = min(share**DECAY, PACE * share) if step_size is None or not weight else step_size

    keeps_rows = is_first or state.first_rows is not None
    if keeps_rows:
        rows, point = _begin(mixture, state, rows, point)
        step, state.counts = 1.0, None
    assert point is not None
    model = mixture._make_model()
    if mixture._is_variational and not _suits(model, point, rows, mixture.n_components):
        raise ValueError(f"{OTHER_SETTINGS}: fixed or weight_concentration_prior_type has changed")
    point = _step(model, point, state, rows, step)
    if keeps_rows:
        wanted = np.clip(
            ROWS_PER_PARAMETER * model.n_free(point), FEWEST_FIRST_ROWS, MOST_FIRST_ROWS
        )
        has_enough = rows.n_rows >= wanted or rows.n_cells >= MOST_FIRST_CELLS
        if has_enough or step_size is not None:
            state.first_rows = None
        else:
            state.first_rows = pack_rows(rows)
    _record(mixture, model, point, state)


def _current_point(mixture: BaseMixture) -> Point:
    if len(mixture.weights_) != mixture.n_components:
        raise ValueError(
            f"partial_fit continues a fit with {len(mixture.weights_)} components, but "
            f"n_components is {mixture.n_components}"
        )
    settings = vars(mixture)
    for name, stated in settings.items():
        if name.endswith("_prior") and not _agrees(stated, settings.get(f"{name}_")):
            raise ValueError(f"{OTHER_SETTINGS}: {name} has changed")
    try:
        return mixture._load()
    except ValueError as error:
        raise ValueError(f"{OTHER_SETTINGS}, or whose attributes are invalid: {error}") from error


def _agrees(stated: Any, in_use: Any) -> bool:
    """Whether a prior that was settled at the start is still the one that the settings state."""
    if stated is None or in_use is None:
        return True
    if isinstance(in_use, tuple):
        return np.iterable(stated) and all(map(_agrees, stated, in_use))
    return np.shape(stated) in ((), np.shape(in_use)) and bool(np.all(np.equal(stated, in_use)))


def _suits(model: Model, point: Point, rows: Rows, n_components: int) -> bool:
    """Whether a stored posterior has the parameters that the model now asks for."""
    mixing = model.mixing.maximise(np.ones(n_components))
    if any(np.shape(point[0].get(name, 0)) != np.shape(values) for name, values in mixing.items()):
        return False
    parts = zip(model.families, point[1:], rows.blocks, strict=True)
    return all(family.blank(1, block).keys() <= known.keys() for family, known, block in parts)


def _resume(mixture: BaseMixture, point: Point) -> Running:
    if "_running" in vars(mixture):
        return Running(**mixture._running)
    # `fit` keeps no statistics, but at its fixed point they are those that the model expects.
    model, point = point_estimates(mixture._make_model(), point)
    counts, sums = expected_statistics(model, point, mixture._design)
    seen = mixture._design["n_rows"]
    return Running(
        seen, 0, None, mixture.log_likelihood_ / seen, counts, sums, _centres(model, point)
    )


def _admit_categories(mixture: BaseMixture, state: Running, point: Point, X: Any) -> Point | None:
    """The point, with room for the batch's new categories; None to start afresh."""
    schemas = mixture._grow(X, settled=state.first_rows is None)
    if schemas is None:
        return point
    old, new = schemas
    if state.first_rows is not None:
        state.first_rows = pack_rows(regroup(unpack_rows(state.first_rows), old, new))
        return None
    index = [group.family for group in new.groups].index("categorical")
    point, state.sums = list(point), list(state.sums)
    state.sums[index] = widen(state.sums[index], old, new)
    point[index + 1] = {
        name: widen(table, old, new, is_distribution=name == "probs")
        for name, table in point[index + 1].items()
    }
    return point


def _begin(
    mixture: BaseMixture, state: Running, batch: Rows, point: Point | None
) -> tuple[Rows, Point]:
    """All the rows so far, and a point for them: a new fit each time that their number doubles."""
    rows = batch
    if state.first_rows is not None:
        earlier = unpack_rows(state.first_rows)
        # Numbered backwards from the batch, which is what a message about a bad cell must name.
        rows = join_rows([replace(earlier, places=-earlier.n_rows), batch])
        rows = replace(rows, column_names=batch.column_names)
    is_last = state.n_searched < FEWEST_FIRST_ROWS <= rows.n_rows
    if point is not None and rows.n_rows < 2 * state.n_searched and not is_last:
        return rows, point
    mixture._require_fixed_values()
    state.n_searched = rows.n_rows
    copies = -(-max(mixture.n_components, 2) // rows.n_rows)
    data = rows
    if copies > 1:  # Every component needs a row to start from.
        data = rows.take(np.arange(rows.n_rows).repeat(copies))
        data = replace(data, weights=data.row_weights() / copies)
    n_init = mixture.n_init
    if n_init == 1 and mixture.tol == "auto" and FEWEST_FIRST_ROWS <= rows.n_rows <= SAMPLE_ROWS:
        mixture.n_init = FIRST_STARTS
    climb = mixture._climb(data, as_generator(mixture.random_state), False)[1]
    mixture.n_init = n_init  # If that failed, `partial_fit` puts it back.
    return rows, climb.point


def _step(model: Model, point: Point, state: Running, rows: Rows, step: float) -> Point:
    """Move the running statistics towards those of `rows`, and return the point that they give."""
    point = _softened(model, point, rows, state.seen)
    batch = model.gather(_kernels.sweep.EXPECTED, point, rows)
    scale = step / (float(batch.counts.sum()) or 1.0)
    objective, counts = scale * batch.log_likelihood, scale * batch.counts
    sums = [scale * totals for totals in batch.sums]
    if state.counts is not None:
        objective += (1 - step) * state.objective
        counts += (1 - step) * state.counts
        for index, family in enumerate(model.families):
            earlier = state.sums[index]
            if earlier.shape != sums[index].shape:
                raise ValueError(OTHER_SETTINGS)
            if isinstance(family, Gaussian):
                centres = {"means": state.centres[index]}
                earlier = family.recentre(earlier, state.counts, centres, point[index + 1])
            sums[index] += (1 - step) * earlier
    state.objective, state.counts, state.sums = objective, counts, sums
    state.centres = _centres(model, point)
    state.n_updates += 1

    size = state.total_samples or state.seen
    whole = Statistics(0.0, 0.0, size * counts, [size * totals for totals in sums])
    return _softened(model, model.maximise(whole, point), rows, state.seen)


def _centres(model: Model, point: Point) -> list[np.ndarray | None]:
    pairs = zip(model.families, point[1:], strict=True)
    return [p["means"].copy() if isinstance(family, Gaussian) else None for family, p in pairs]


def _softened(model: Model, point: Point, rows: Rows, seen: float) -> Point:
    """The point with no outcome impossible. EM never leaves a probability of 0."""
    share, result = min(1.0, SOFTENED_ROWS / seen), [point[0]]
    for family, parameters, block in zip(model.families, point[1:], rows.blocks, strict=True):
        if not parameters.keys().isdisjoint({"probs", "rates"}):
            soft = family.soften(parameters, family.blank(1, block))
            parameters = {name: v + share * (soft[name] - v) for name, v in parameters.items()}
        result.append(parameters)
    return model.holding_fixed(result, point)


def _record(mixture: BaseMixture, model: Model, point: Point, state: Running) -> None:
    """Set the attributes. The objectives are running estimates: no pass sees all the data."""
    mixture._store(point)
    size = state.total_samples or state.seen
    mixture._running, mixture.n_samples_seen_ = vars(state), state.seen
    mixture.converged_, mixture.n_iter_ = False, state.n_updates
    mixture.log_likelihood_ = objective = size * state.objective
    objective += model.mixing.penalty(point[0])
    for family, parameters in zip(model.families, point[1:], strict=True):
        if isinstance(family, VariationalGaussian):
            exact = replace(family, as_wishart=False)
            changes = exact.offsets(parameters) - family.offsets(parameters)
            objective, family = objective + size * float(state.counts @ changes), exact
        objective += family.penalty(parameters)
    if mixture._is_variational:
        mixture.elbo_ = objective
    mixture.history_, mixture.lower_bound_ = np.array([objective]), objective / size
    mixture.lower_bounds_, mixture._recent_objectives = [mixture.lower_bound_], []
    for name in ("_design", "start_objectives_"):
        mixture.__dict__.pop(name, None)

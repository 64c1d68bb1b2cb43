from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
# X, y, offset, weight, trials, log_constant
_Rows = tuple[_Floats, _Floats, _Floats | None, _Floats | None, _Floats | None, _Floats | None]

def regression(
    blocks: list[_Rows],
    n_threads: int,
    family: int,
    panels: _Floats,
    n_draws: int,
    with_gradient: bool,
    centre: _Floats | None,
) -> tuple[_Floats, _Floats, _Floats]: ...
def group_sums(
    family: int,
    job: int,
    arrays: _Rows,
    group: NDArray[np.intp] | None,
    panels: _Floats,
    centres: _Floats,
    spreads: _Floats,
    nodes: _Floats,
    shares: _Floats | None = None,
) -> _Floats: ...
def integrate_effects(
    node_values: _Floats,
    centres: _Floats,
    spreads: _Floats,
    nodes: _Floats,
    log_node_weights: _Floats,
    group_sds: _Floats,
) -> tuple[_Floats, _Floats, _Floats]: ...
def dispersion_terms(
    counts: _Floats, weights: _Floats, log_factorials: _Floats, log_dispersions: _Floats
) -> tuple[_Floats, _Floats]: ...
def antithetic_draws(
    means: _Floats, scales: _Floats, noises: _Floats
) -> tuple[_Floats, _Floats]: ...
def mean_of_pairs(values: _Floats) -> tuple[float, float]: ...
def prior_squares(
    points: _Floats,
    means: _Floats,
    inverse_sds: _Floats,
    centres: _Floats,
    gradients: _Floats | None,
) -> _Floats: ...
def squared_distances(points: NDArray[Any], means: _Floats, scales: _Floats) -> _Floats: ...
def row_sums(term: int, arrays: tuple[Any, ...]) -> _Floats: ...
def pack_panels(
    points: _Floats, n_columns: int, first: int, stop: int, may_mirror: bool
) -> tuple[_Floats, _Floats | None]: ...
def unpack_gradients(
    gradients: _Floats, n_draws: int, first: int, stop: int, totals: _Floats | None
) -> _Floats: ...
def mean_responses(
    is_logit: bool,
    X: _Floats,
    offset: _Floats,
    panels: _Floats,
    effects: _Floats | None = None,
    group: NDArray[np.intp] | None = None,
) -> _Floats: ...

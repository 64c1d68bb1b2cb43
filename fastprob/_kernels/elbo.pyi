import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
# X, y, offset, weight, trials, log_constant
_Rows = tuple[_Floats, _Floats, _Floats | None, _Floats | None, _Floats | None, _Floats | None]

def regression(
    family: int, arrays: _Rows, panels: _Floats, with_gradient: bool, centre: _Floats | None = None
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
def encoded_draws(means: _Floats, sds: _Floats, noises: _Floats) -> tuple[_Floats, _Floats]: ...
def bernoulli_reconstruction(observations: _Floats, logits: _Floats) -> _Floats: ...
def gaussian_reconstruction(observations: _Floats, means: _Floats, sds: _Floats) -> _Floats: ...

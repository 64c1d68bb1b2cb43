"""Annealed importance sampling (Neal, 2001), for where plain weights are too uneven.

In many dimensions, small departures from q multiply until a few draws hold all the weight. Here
each draw is carried from q to the posterior by Hamiltonian moves, through the densities
q^(1 - t) p^t, and gathers its weight on the way.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ._checks import Floats
from ._distributions import LOG_2PI
from ._target import Target
from ._whitening import Whitening

N_PATHS = 1024
N_KEPT = 12  # Draws from the end of each path, which share its weight.
DURATION = 1.8  # Of a move, in q's sds. A normal forgets its start after pi / 2.
MAX_LEAPS = 12
MAX_MEMORY = 0.25  # The correlation between a path's first and last kept draws.
MAX_WORK = 3e11  # Multiplications.


class _State(NamedTuple):
    x: Floats
    excess: Floats  # log p - log q
    slopes: Floats  # Its gradient.


def can_anneal(model: Target) -> bool:
    """In few dimensions, weights that fail point to a shape on which the moves would fail too."""
    return model.dim > 10 and model._has_gradient and _most_stages(model) >= 16


def _most_stages(model: Target) -> int:
    return min(int(MAX_WORK / (4 * N_PATHS * (model._cost + model.dim**2))), 192)


def anneal(
    model: Target, frame: Whitening, rng: np.random.Generator
) -> tuple[Floats, Floats] | None:
    """Whitened draws, path by path, and each path's log-weight. None if the moves do not mix."""
    state = _visit(model, frame, rng.standard_normal((N_PATHS, model.dim)))
    if not np.isfinite(state.excess).all():
        return None
    # The log-weights' variance is about that of the excess, over the number of stages.
    n_stages = int(min(max(6 * state.excess.var(), 32), _most_stages(model)))
    log_weights, step = np.zeros(N_PATHS), model.dim**-0.25
    for stage in range(1, n_stages + 1):
        log_weights += state.excess / n_stages
        state, accepted = _move(model, frame, state, stage / n_stages, step, rng)
        step *= math.exp(accepted - 0.8)
    kept = [state]
    for _ in range(N_KEPT):
        kept.append(_move(model, frame, kept[-1], 1.0, step, rng)[0])
    # A funnel's scale, for one, moves so slowly that no path reaches its neck.
    first, last = (np.column_stack([end.x, end.excess]) for end in (state, kept[-1]))
    first, last = ((end - end.mean(axis=0)) / end.std(axis=0) for end in (first, last))
    if not np.mean(first * last, axis=0).max() < MAX_MEMORY:
        return None
    return np.stack([end.x for end in kept[1:]], axis=1).reshape(-1, model.dim), log_weights


def _visit(model: Target, frame: Whitening, x: Floats) -> _State:
    values, slopes = model._slopes(frame.place(x), frame)
    log_q = -0.5 * (_squares(x) + model.dim * LOG_2PI) - frame.log_determinant
    return _State(x, values - log_q, slopes + x)


def _move(
    model: Target,
    frame: Whitening,
    start: _State,
    power: float,
    step: float,
    rng: np.random.Generator,
) -> tuple[_State, float]:
    """One Metropolis-adjusted move of every path, and the share that were accepted."""
    steps = step * rng.uniform(0.5, 1.5, (N_PATHS, 1))
    cosines, sines, kicks = np.cos(steps), np.sin(steps), 0.5 * power * steps

    def energy(state: _State, momenta: Floats) -> Floats:
        return 0.5 * (_squares(state.x) + _squares(momenta)) - power * state.excess

    state, momenta = start, rng.standard_normal(start.x.shape)
    before = energy(state, momenta)
    for _ in range(min(math.ceil(DURATION / step), MAX_LEAPS)):
        # Under q alone the motion is a rotation, so only the excess is approximated.
        momenta += kicks * state.slopes
        x, momenta = cosines * state.x + sines * momenta, cosines * momenta - sines * state.x
        state = _visit(model, frame, x)
        momenta += kicks * state.slopes
    rise = energy(state, momenta) - before
    refused = ~(np.isfinite(rise) & (rise < rng.standard_exponential(N_PATHS)))
    for new, old in zip(state, start, strict=True):
        new[refused] = old[refused]
    return state, 1 - float(refused.mean())


def _squares(x: Floats) -> Floats:
    return np.einsum("ij,ij->i", x, x)

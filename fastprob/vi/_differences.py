"""Finite differences of a batched log-density: its scales, its gradient, and a check of one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ._checks import Floats
from ._whitening import Whitening

Density = Callable[[Floats], Floats]

AXES_AT_ONCE = 256
HUGE_GAIN = 1e4  # Nats.


def rounding_error(values: Floats) -> float:
    """About the error in the values. JAX and PyTorch compute in single precision by default."""
    usable = values[np.isfinite(values)]
    if not usable.size:
        return np.inf
    single = np.array_equal(usable.astype(np.float32), usable) and np.any(usable != usable.round())
    return (1.2e-7 if single else 2.3e-16) * (1 + float(np.median(np.abs(usable))))


def find_scales(density: Density, point: Floats, value: float) -> Floats:
    """For each axis, the step, to within a factor of 4, over which the density bends by a nat."""
    dim = len(point)

    def bends(steps: Floats, axes: np.ndarray) -> Floats:
        result = np.empty(len(axes), bool)
        for start in range(0, len(axes), AXES_AT_ONCE):
            part = axes[start : start + AXES_AT_ONCE]
            moves = np.zeros((len(part), dim))
            moves[np.arange(len(part)), part] = steps[part]
            up, down = density(np.vstack([point + moves, point - moves])).reshape(2, -1)
            # Far from the posterior the values are huge, and a nat is lost in their rounding.
            gentle = np.abs(up + down - 2 * value) < max(1.0, 1e-6 * abs(value))
            result[start : start + AXES_AT_ONCE] = ~gentle
        return result

    steps, axes = np.ones(dim), np.arange(dim)
    shrinking = bends(steps, axes)
    for _ in range(50):
        steps[axes] *= np.where(shrinking[axes], 0.25, 4.0)
        axes = axes[bends(steps, axes) == shrinking[axes]]
        if not len(axes):
            break
    steps = np.where(shrinking, steps, steps / 4)
    steps[axes] = 1.0  # The density is straight along these, or the point is on an edge.
    return steps


def approach(density: Density, point: Floats, value: float) -> tuple[Floats, Floats]:
    """Leap along one axis at a time while that gains hugely. Returns the point and its scales.

    From a start many orders of magnitude out, the values are too large for differences.
    """
    dim = len(point)
    lengths = np.outer([1.0, -1.0], 2.0 ** np.arange(-1, 15)).reshape(-1, 1, 1)
    scales = find_scales(density, point, value)
    for _ in range(50 if dim <= AXES_AT_ONCE and value < -HUGE_GAIN else 0):
        trials = point + (lengths * np.diag(scales)).reshape(-1, dim)
        values = np.nan_to_num(density(trials), nan=-np.inf, posinf=-np.inf)
        if values.max() < value + max(HUGE_GAIN, abs(value) / 10):
            break
        point, value = trials[values.argmax()], values.max()
        scales = find_scales(density, point, value)
    return point, scales


def numerical_slopes(density: Density, draws: Floats, values: Floats, frame: Whitening) -> Floats:
    """Central differences along the whitened axes, where one step suits every direction."""
    dim = draws.shape[1]
    axes = frame.steps(np.eye(dim))
    # The step must outweigh the rounding of the values, and of the draws themselves.
    coarseness = 2.3e-16 * np.max(np.abs(frame.mean) / frame.sd)
    step = np.clip(max(rounding_error(values), coarseness) ** (1 / 3), 1e-5, 1.0)
    slopes = np.empty_like(draws)
    for j, axis in enumerate(step * axes):
        up, down = density(np.vstack([draws + axis, draws - axis])).reshape(2, -1)
        slopes[:, j] = (up - down) / (2 * step)
    return slopes


def check_gradient(
    density: Density,
    draws: Floats,
    values: Floats,
    gradients: Floats,
    frame: Whitening,
    names: list[str],
) -> None:
    """Raise if a gradient disagrees with central differences at most of a few draws."""
    chosen = np.flatnonzero(np.isfinite(values))[:6:2]  # Skips the antithetic twins.
    if not len(chosen):
        return
    dim = len(names)
    # In many dimensions, each direction covers a run of axes.
    runs = np.array_split(np.arange(dim), min(dim, 64))
    directions = np.zeros((len(runs), dim))
    for direction, run in zip(directions, runs, strict=True):
        direction[run] = frame.sd[run] * (1 + np.sin(run) / 2 * (len(run) > 1))
    steps = 10.0 ** -np.arange(6.0)
    moves = (steps[:, None, None] * directions).reshape(-1, dim)
    claimed = gradients[chosen] @ directions.T
    found, wrong = np.empty_like(claimed), np.empty(claimed.shape, bool)
    for i, draw in enumerate(draws[chosen]):
        ends = density(np.vstack([draw + moves, draw - moves]))
        up, down = ends.reshape(2, len(steps), -1)
        slopes = (up - down) / (2 * steps[:, None])
        # Neighbouring steps differ by about their errors. Trust the pair that differs least.
        errors = np.abs(np.diff(slopes, axis=0)) + rounding_error(ends) / steps[1:, None]
        errors = np.nan_to_num(errors, nan=np.inf)
        best = errors.argmin(axis=0), np.arange(len(runs))
        found[i] = slopes[1:][best]
        allowed = 10 * errors[best] + 1e-3 * np.abs(found[i]) + 1e-6
        agrees = np.abs(slopes - claimed[i]) <= 1e-3 * np.abs(claimed[i])
        close = np.abs(found[i] - claimed[i]) <= allowed
        wrong[i] = np.isfinite(allowed) & ~close & ~agrees.any(axis=0)
    if (failed := wrong.mean(axis=0) > 0.5).any():
        j = int(failed.argmax())
        i, run = int(wrong[:, j].argmax()), runs[j]
        where = repr(names[run[0]]) + (f" to {names[run[-1]]!r}" if len(run) > 1 else "")
        unit = frame.sd[run[0]]
        raise ValueError(
            f"gradient does not match log_joint in {where}: on the unconstrained scale it gives "
            f"{claimed[i, j] / unit:.6g} where finite differences give {found[i, j] / unit:.6g}"
        )

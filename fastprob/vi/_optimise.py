"""Maximising the ELBO on fixed draws, which makes it an ordinary smooth function.

Fixing the draws is from Giordano, Ingram and Broderick (arXiv 2304.05527).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ._checks import Floats
from ._target import Target
from ._whitening import Whitening

MAX_ITERATIONS = 300
TOLERANCE = 0.003  # The last step, in sds.
STALL_TOLERANCE = 0.1  # Enough where kinks or rounding stop the line search.
MAX_GROWTH = 100.0  # Of an sd, in one step.


class Optimum(NamedTuple):
    frame: Whitening
    objective: float  # The ELBO on the fixed draws, less a constant.
    converged: bool
    n_iter: int


class _Point(NamedTuple):
    frame: Whitening
    objective: float
    slopes: Floats  # The log-density's gradients at the draws, in whitened coordinates.


def _visit(model: Target, frame: Whitening, noise: Floats) -> _Point:
    values, slopes = model._slopes(frame.place(noise), frame)
    objective = float(values.mean()) + frame.log_determinant
    usable = math.isfinite(objective) and np.abs(slopes).max() < 1e150 and frame.sd.max() < 1e150
    return _Point(frame, objective if usable else -math.inf, slopes)


def _narrow_until_finite(model: Target, frame: Whitening, noise: Floats) -> _Point:
    for _ in range(20):
        point = _visit(model, frame, noise)
        if point.objective > -math.inf:
            break
        frame = frame.moved(frame.mean, 0.2)
    return point


def maximise_fullrank(model: Target, start: Whitening, noise: Floats) -> Optimum:
    """Natural-gradient ascent with a line search.

    In whitened coordinates, Stein's identity gives the expected negative Hessian from gradients
    alone: A = -E[gradient noise']. At the optimum A = I and E[gradient] = 0. The full step moves
    the mean by A^-1 E[gradient] and sets the covariance to A^-1, which for a normal is exact.
    """
    if not start.dense:
        start = start._replace(root=np.diag(start.root))
    point = _narrow_until_finite(model, start, noise)
    if point.objective == -math.inf:
        return Optimum(start, -math.inf, False, 0)
    fraction, idle, n_iter, damped = 1.0, 0, 0, 0
    while n_iter < MAX_ITERATIONS:
        n_iter += 1
        step = _NaturalStep(point, noise)
        if step.size < TOLERANCE:
            return Optimum(step.take(1.0), point.objective, True, n_iter)
        better, fraction = _line_search(model, point, step, noise, min(1.0, 4 * fraction))
        # Beside a steep wall the mean and the spread must move together, and these steps crawl.
        damped += fraction < 0.3 and better.objective - point.objective < 1
        if damped == 3:
            better, n_more = _quasi_newton(model, better, better.frame, noise, 20)
            n_iter, damped = n_iter + n_more, 0
        idle = idle + 1 if better.objective - point.objective < 1e-4 else 0
        if better is point or idle >= 5:
            return Optimum(better.frame, better.objective, step.size < STALL_TOLERANCE, n_iter)
        point = better
    return Optimum(point.frame, point.objective, False, n_iter)


class _NaturalStep:
    def __init__(self, point: _Point, noise: Floats) -> None:
        self.frame = point.frame
        gradient = point.slopes.mean(axis=0)
        curvature = -(point.slopes - gradient).T @ noise / len(noise)
        curvatures, self.axes = np.linalg.eigh(0.5 * (curvature + curvature.T))
        gradient = gradient @ self.axes
        # Where the density curves upwards, go downhill no less surely, and widen gently.
        sizes = np.maximum(np.abs(curvatures), max(MAX_GROWTH**-2, 1e-14 * curvatures.max()))
        self.shift = gradient / sizes
        self.log_stretch = -0.5 * np.log(np.where(curvatures > -1e-4, sizes, 0.25))
        self.mean_gain = float(gradient @ self.shift)
        self.size = max(float(np.linalg.norm(self.shift)), np.abs(self.log_stretch).max())
        self._curvatures = curvatures

    def take(self, fraction: float, reach: float = 1.0) -> Whitening:
        frame, log_stretch = self.frame, self._log_stretch(fraction)
        stretch = (self.axes * np.exp(log_stretch)) @ self.axes.T
        mean = frame.place(self.axes @ (fraction * reach * self.shift))
        return Whitening(mean, frame.root @ stretch, frame.log_determinant + log_stretch.sum())

    def expected_gain(self, fraction: float) -> float:
        """What the step would gain if the log-density were quadratic."""
        log_stretch = self._log_stretch(fraction)
        bent = 0.5 * np.maximum(self._curvatures, 0) * np.expm1(2 * log_stretch)
        return self.mean_gain * fraction * (1 - fraction / 2) + float(np.sum(log_stretch - bent))

    def _log_stretch(self, fraction: float) -> Floats:
        # A factor is formed to 16 digits, so one step cannot shrink an axis without limit.
        return fraction * np.maximum(self.log_stretch, self.log_stretch.max() - 20)


def _line_search(
    model: Target, point: _Point, step: _NaturalStep, noise: Floats, fraction: float
) -> tuple[_Point, float]:
    """A point that gains a fair share of what was expected; failing that, the same point."""
    for _ in range(60):
        trial = _visit(model, step.take(fraction), noise)
        gain, expected = trial.objective - point.objective, step.expected_gain(fraction)
        if gain > 0 and gain >= 0.25 * expected:
            break
        if fraction * step.size < 1e-4:
            return point, fraction
        fraction *= 0.5 if gain > -10 * abs(expected) else 0.2
    else:
        return point, fraction
    # Down an exponential's steep side, Newton's steps are too short.
    reach = 1.0
    while fraction == 1 and gain > 1.2 * expected > 20 and reach < 64:
        reach *= 2
        further = _visit(model, step.take(1.0, reach), noise)
        if further.objective <= trial.objective:
            break
        trial = further
    return trial, fraction


def maximise_meanfield(model: Target, start: Whitening, noise: Floats) -> Optimum:
    """L-BFGS over means and log-sds. A dense `start`, the full-rank optimum, whitens the means."""
    sd = start.root
    if start.dense:  # For a normal, the best sds are the conditional ones.
        sd = 1 / np.linalg.norm(start.guide()._standardise(np.eye(model.dim)), axis=1)
    point = _narrow_until_finite(model, Whitening.diagonal(start.mean, sd), noise)
    n_iter, size, gain = 0, math.inf, math.inf
    # Each run starts afresh in the units that the last one found.
    while point.objective > -math.inf and gain > 1e-6 and n_iter < 5 * MAX_ITERATIONS:
        metric = start if start.dense else point.frame
        better, n_more = _quasi_newton(model, point, metric, noise, 50)
        n_iter, gain, point = n_iter + max(n_more, 10), better.objective - point.objective, better
        size = float(np.abs(_diagonal_gradient(point, metric, noise)).max())
    return Optimum(point.frame, point.objective, size < STALL_TOLERANCE, n_iter)


def _diagonal_gradient(point: _Point, metric: Whitening, noise: Floats) -> Floats:
    d_mean = metric.pull(point.slopes.mean(axis=0) / point.frame.root)
    return np.r_[d_mean, (np.mean(point.slopes * noise, axis=0) + 1) / math.sqrt(2)]


def _quasi_newton(
    model: Target, origin: _Point, metric: Whitening, noise: Floats, max_iter: int
) -> tuple[_Point, int]:
    """L-BFGS over a shift, in the units of `metric`, and a symmetric stretch of the frame.

    Stretches are in units of 1 / sqrt(2), which give a normal's ELBO a curvature of 1.
    """
    from scipy.optimize import minimize

    dim, base, best = model.dim, origin.frame, origin

    def diagonal(mean: Floats, change: Floats) -> tuple[_Point, Floats]:
        point = _visit(model, Whitening.diagonal(mean, base.root * np.exp(change)), noise)
        return point, _diagonal_gradient(point, metric, noise)

    def dense(mean: Floats, change: Floats) -> tuple[_Point, Floats]:
        stretches, axes = np.linalg.eigh(np.eye(dim) + change.reshape(dim, dim))
        root = base.root @ (axes * stretches) @ axes.T
        log_determinant = base.log_determinant + np.log(stretches).sum()
        point = _visit(model, Whitening(mean, root, log_determinant), noise)
        inverse = (axes / stretches) @ axes.T
        slopes = point.slopes @ inverse
        d_stretch = slopes.T @ noise / len(noise) + inverse
        return point, np.r_[slopes.mean(axis=0), (d_stretch + d_stretch.T).ravel() / math.sqrt(8)]

    def loss(x: Floats) -> tuple[float, Floats]:
        nonlocal best
        mean = base.mean + metric.steps(x[:dim])
        point, gradient = (dense if base.dense else diagonal)(mean, x[dim:] / math.sqrt(2))
        if point.objective > best.objective:
            best = point
        if not point.objective > origin.objective - 10:  # A wall, from which the search turns back.
            return 10 + float(x @ x), 2 * x
        return origin.objective - point.objective, -gradient

    options = {"maxiter": max_iter, "maxfun": 2 * max_iter, "gtol": TOLERANCE / 3, "ftol": 0.0}
    start = np.zeros(dim + base.root.size)
    n_iter = minimize(loss, start, method="L-BFGS-B", jac=True, options=options).nit
    return best, n_iter

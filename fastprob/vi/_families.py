"""The five families: what each accepts, its constants, and a rough response on the link's scale.

Every function that takes a block is pure, and runs through `Rows`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ._checks import Floats, require
from ._distributions import LOG_2PI
from ._rows import Block, Moments


class Family(NamedTuple):
    name: str
    kernel: int
    link: str


GAUSSIAN = Family("gaussian", 0, "identity")
BERNOULLI = Family("bernoulli", 1, "logit")
BINOMIAL = Family("binomial", 1, "logit")
POISSON = Family("poisson", 2, "log")
NEGATIVE_BINOMIAL = Family("negative_binomial", 3, "log")

FAMILIES = {
    family.name: family for family in (GAUSSIAN, BERNOULLI, BINOMIAL, POISSON, NEGATIVE_BINOMIAL)
} | {"normal": GAUSSIAN, "logistic": BERNOULLI}


def prepare(block: Block, family: Family, column_names: list[Any]) -> Block:
    """Check a block's values, and add what the kernels need."""
    _check_values(block, family, column_names)
    y, trials = block.y, block.trials
    block = replace(block, kernel_weight=block.weight)
    if block.noise_sd is not None:
        return replace(block, kernel_weight=block.weights() / block.noise_sd**2)
    if family in (GAUSSIAN, BERNOULLI):
        return block
    from scipy.special import betaln, gammaln

    if trials is not None:
        return replace(block, log_constant=-betaln(y + 1, trials - y + 1) - np.log1p(trials))
    if family == POISSON:
        return replace(block, log_constant=-gammaln(y + 1))
    counts, which = np.unique(y, return_inverse=True)
    table = counts, np.bincount(which, block.weights()), gammaln(counts + 1)
    return replace(block, distinct_counts=table)


def check_matrix(X: Floats, column_names: Sequence[Any], first_row: int = 0) -> None:
    if not np.abs(X).max(initial=0) < 1e150:
        row, column = np.argwhere(~(np.abs(X) < 1e150))[0]
        raise ValueError(
            f"X must be finite and under 1e150, with no missing values, but column "
            f"{column_names[column]!r} is {X[row, column]} in row {first_row + row}"
        )


def _check_values(block: Block, family: Family, column_names: list[Any]) -> None:
    def check(holds: Any, values: Floats, name: str, rule: str) -> None:
        require(holds, values, name, rule, block.first_row)

    def is_count(values: Floats) -> Any:
        return (values >= 0) & (values == np.floor(values)) & (values <= 2.0**53)

    check_matrix(block.matrix(), column_names, block.first_row)
    y = block.y
    check(np.abs(y) < 1e150, y, "y", "finite and under 1e150, with no missing values")
    if family == BERNOULLI:
        check((y == 0) | (y == 1), y, "y", "0 or 1 (counts take family='binomial' and trials)")
    elif family != GAUSSIAN:
        check(is_count(y), y, "y", f"whole counts from 0 to 2**53 for the {family.name} family")
    if (trials := block.trials) is not None:
        check(is_count(trials), trials, "trials", "whole counts from 0 to 2**53")
        check(y <= trials, y, "y", "no more than trials")
    if block.offset is not None:
        check(np.isfinite(block.offset), block.offset, "offset", "finite")
    if (weight := block.weight) is not None:
        check((weight >= 0) & (weight < np.inf), weight, "sample_weight", "finite and not negative")
    if (sd := block.noise_sd) is not None:
        check((sd > 1e-150) & (sd < 1e150), sd, "noise_sd", "positive, from 1e-150 to 1e150")


def describe(block: Block, family: Family) -> tuple[Moments, Moments, float]:
    """The moments of X; those of y, y less the offset, the offset, trials and noise variance.

    Last comes the part of the Gaussian's log-likelihood that no parameter enters.
    """
    weights, ones = block.weights(), np.ones(len(block.y))
    offset = 0 * ones if block.offset is None else block.offset
    trials = ones if block.trials is None else block.trials
    noise_sd = ones if block.noise_sd is None else block.noise_sd
    responses = np.column_stack([block.y, block.y - offset, offset, trials, noise_sd**2])
    constant = -np.sum(weights * (np.log(noise_sd) + 0.5 * LOG_2PI)) if family == GAUSSIAN else 0.0
    return Moments.of(block.matrix(), weights), Moments.of(responses, weights), float(constant)


class Response(NamedTuple):
    """What is typical of y."""

    rate: float  # The mean count, or share of successes, kept off its limits.
    level: float  # The linear predictor's typical value, less the offset.
    spread: float  # How far it may range.

    @classmethod
    def of(cls, family: Family, moments: Moments, noise_is_known: bool) -> Response:
        y, adjusted, offset, trials, noise_variance = map(float, moments.mean)
        if family == GAUSSIAN:
            floor = np.sqrt(noise_variance) if noise_is_known else 0.0
            return cls(y, adjusted, float(max(moments.sd[1], floor)))
        half = 0.5 / moments.weight
        if family.link == "log":
            return cls(y + half, float(np.log(y + half) - offset), 1.0)
        share = (y + half) / (trials + 2 * half)
        return cls(share, float(np.log((y + half) / (trials - y + half)) - offset), 1.0)


def working_response(block: Block, family: Family, rate: float) -> tuple[Floats, Floats]:
    """y on the link's scale, less the offset, and its weights: a least-squares stand-in."""
    y = block.y
    weights = np.ones(len(y)) if block.kernel_weight is None else block.kernel_weight
    if family == GAUSSIAN:
        response = y
    elif family.link == "log":
        response, weights = np.log(y + min(rate, 0.5)), weights * rate
    else:
        trials = 1.0 if block.trials is None else block.trials
        response = np.log((y + rate) / (trials - y + (1 - rate)))
        weights = weights * trials * rate * (1 - rate)
    return response if block.offset is None else response - block.offset, weights

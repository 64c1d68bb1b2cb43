"""The report of one fitted mixture."""

from __future__ import annotations

import math
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from scipy.special import chdtrc, entr

from ... import _kernels
from ..._engine.model import Model, Point
from ..._engine.rows import Data, Rows
from .estimates import Entry
from .information import MOST_ENTRIES, Errors, Information
from .render import MOST_LINES, Grid, as_html, as_text, label

SAME_OPTIMUM = 0.01  # starts whose objectives differ by less have reached the same optimum

PARAMETER_FIELDS = [
    ("parameter", "U11"),
    ("column", object),
    ("level", object),
    ("component", np.intp),
    ("estimate", np.float64),
    ("standard_error", np.float64),
    ("note", "U12"),
]
TITLES = {
    "weights": "Weights",
    "means": "Means",
    "variances": "Variances",
    "covariances": "Covariances",
    "rates": "Rates",
    "probs": "Probabilities",
}
STATISTICS = {
    "n_rows": ("rows", ".10g"),
    "n_parameters": ("free parameters", "d"),
    "log_likelihood": ("log-likelihood", ".3f"),
    "elbo": ("ELBO", ".3f"),
    "aic": ("AIC", ".3f"),
    "bic": ("BIC", ".3f"),
    "icl": ("ICL", ".3f"),
    "entropy": ("relative entropy", ".3f"),
    "g_squared": ("G-squared", ".3f"),
    "pearson": ("Pearson chi-squared", ".3f"),
    "degrees_of_freedom": ("degrees of freedom", ".10g"),
    "p_value": ("p-value of G-squared", ".3g"),
}
SOURCES = {
    "observed": "Standard errors, in brackets, are from the observed information.",
    "expected": "Standard errors, in brackets, are from the expected information.",
    "simulated": "Standard errors, in brackets, are from the expected information, by simulation.",
    "": f"There are no standard errors for a model of over {MOST_ENTRIES:,} estimates.",
}
CAUSES = {
    "boundary": "On the boundary (0 or 1), and taken as known for the standard errors: {}.",
    "rare": "Too rare to simulate, so that only summary(X) has a standard error: {}.",
    "unidentified": "The model is not identified, or not at a maximum: the information is "
    "singular, and the data do not determine {}.",
}


class Summary(str):
    """The text of a mixture's report, which a notebook shows as tables.

    Attributes
    ----------
    parameters : structured ndarray
        A record for each estimate: its ``parameter``, ``column``, ``level`` (a category, or the
        second column of a covariance), ``component``, ``estimate`` and ``standard_error``. Where
        that is NaN, ``note`` says why. `pandas.DataFrame` takes it as it is.
    statistics : dict
        The numbers at the head of the report.
    notes : list of str
        The remarks at its foot.

    Examples
    --------
    >>> from fastprob import PoissonMixture
    >>> report = PoissonMixture(1).fit([[0], [1], [9], [11]]).summary()
    >>> report.parameters["estimate"].round(2).tolist(), report.statistics["n_parameters"]
    ([1.0, 5.25], 1)
    """

    parameters: np.ndarray
    statistics: dict[str, Any]
    notes: list[str]
    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def criteria(
    log_likelihood: float,
    n_parameters: int,
    n_rows: float,
    n_components: int,
    entropy: float | None,
) -> dict[str, Any]:
    """AIC and BIC; and ICL and the relative entropy, given the responsibilities' total entropy."""
    found = {
        "n_parameters": n_parameters,
        "log_likelihood": log_likelihood,
        "aic": -2 * log_likelihood + 2 * n_parameters,
        "bic": -2 * log_likelihood + math.log(n_rows) * n_parameters,
    }
    if entropy is not None:
        found["icl"] = found["bic"] + 2 * entropy
        most = n_rows * math.log(n_components)
        found["entropy"] = 1 - entropy / most if most else math.nan
    return found


def total_entropy(model: Model, point: Point, data: Data) -> float:
    return data.reduce(partial(_entropy_of_rows, model, point))


def _entropy_of_rows(model: Model, point: Point, rows: Rows) -> float:
    if rows.weights is not None and not rows.weights.all():
        rows = rows.take(np.flatnonzero(rows.weights))
    unweighted = rows.annotated(None, rows.labels)
    posterior = model.make_pass(_kernels.sweep.RESPONSIBILITIES, point, unweighted).lines()
    return float(rows.row_weights() @ entr(posterior, out=posterior).sum(axis=1))


def table_statistics(table: dict[str, float], n_parameters: int) -> dict[str, float]:
    freedom = table["n_cells"] - 1 - n_parameters
    found = {name: table[name] for name in ("g_squared", "pearson")}
    found["degrees_of_freedom"] = freedom
    # Below one row a cell, the chi-squared distribution is no guide at all.
    if freedom > 0 and table["n_complete"] >= table["n_cells"]:
        found["p_value"] = float(chdtrc(freedom, table["g_squared"]))
    return found


def table_notes(table: dict[str, float], statistics: dict[str, Any]) -> list[str]:
    notes = []
    if table["n_complete"] < statistics["n_rows"] * (1 - 1e-9):
        notes.append(f"G-squared is for the {table['n_complete']:.10g} complete rows.")
    if statistics["degrees_of_freedom"] < 0:
        notes.append("The model is not identified: it has more parameters than free cells.")
    elif table["n_complete"] < 5 * table["n_cells"]:
        notes.append(
            "The table is sparse, so G-squared does not follow a chi-squared distribution."
        )
    return notes


def start_statistics(objectives: np.ndarray) -> dict[str, int]:
    at_best = np.count_nonzero(objectives >= objectives.max() - SAME_OPTIMUM)
    return {"n_starts": len(objectives), "n_starts_at_best": int(at_best)}


def summarise(
    title: str,
    information: Information,
    data: Data | None,
    statistics: dict[str, Any],
    notes: list[str],
) -> Summary:
    errors = information.errors(data)
    parameters = _tabulate(information, errors)
    by_entry = parameters.reshape(-1, len(information.weights))
    shown = information.occupied
    notes = [SOURCES[errors.source], *notes]
    for note, cause in CAUSES.items():
        if count := np.count_nonzero(parameters["note"] == note):
            notes.append(cause.format(f"{count} estimate{'s' if count > 1 else ''}"))
    if empty := [k for k in range(by_entry.shape[1]) if k not in shown]:
        notes.append(f"Empty components are not shown: {', '.join(map(str, empty))}.")
    if len(by_entry) > MOST_LINES:
        notes.append(f"{len(by_entry) - MOST_LINES:,} more lines are in this summary's parameters.")

    grids = [Grid(title, (), _head(statistics))]
    for name, group in groupby(by_entry[:MOST_LINES, shown], lambda line: line["parameter"][0]):
        lines = [
            [label(line["column"][0]), label(line["level"][0]), *_cells(line)] for line in group
        ]
        grids.append(Grid(TITLES[name], ["", "", *(f"component {k}" for k in shown)], lines, 2))
    summary = Summary(as_text(grids, notes))
    summary.parameters, summary.statistics, summary.notes = parameters, statistics, notes
    summary._html = as_html(grids, notes)
    return summary


def _tabulate(information: Information, errors: Errors) -> np.ndarray:
    entries, start = {0: Entry("weights", None)}, 1
    for block in information.blocks:
        entries |= {start + place: entry for place, entry in block.entries().items()}
        start += block.values.shape[1]
    table = np.empty((len(entries), len(information.weights)), PARAMETER_FIELDS)
    for field, cells in zip(Entry._fields, zip(*entries.values(), strict=True), strict=True):
        table[field] = np.fromiter(cells, object, len(cells))[:, None]
    table["component"] = np.arange(table.shape[1])
    places = list(entries)
    table["estimate"] = information.values[:, places].T
    table["standard_error"] = errors.standard_errors[:, places].T
    table["note"] = errors.notes[:, places].T
    return table.ravel()


def _head(statistics: dict[str, Any]) -> list[list[str]]:
    lines = [
        [name, format(statistics[key], style)]
        for key, (name, style) in STATISTICS.items()
        if key in statistics and statistics[key] == statistics[key]
    ]
    if "n_starts" in statistics:
        reached = f"{statistics['n_starts_at_best']} of {statistics['n_starts']}"
        lines.append(["starts at the best optimum", reached])
    return lines


def _cells(line: np.ndarray) -> list[str]:
    """Each estimate with its standard error, to enough decimals for two digits of that."""
    errors, largest = line["standard_error"], abs(line["estimate"]).max()
    fallback = 1e-2 if line["parameter"][0] in ("weights", "probs") else largest / 1000 or 1
    finest = errors[errors > 0].min(initial=np.inf if (errors > 0).any() else fallback)
    decimals = 1 - math.floor(math.log10(finest))
    style = f".{max(decimals, 3 if largest <= 1 else 0)}f" if -6 <= decimals <= 7 else ".4e"
    return [
        format(estimate, style) + (f" ({note or format(error, style)})" * bool(note or error >= 0))
        for estimate, error, note in zip(line["estimate"], errors, line["note"], strict=True)
    ]

"""Files and clusters, against the same fit in memory. It needs 4 GB of disk and 9 GB of memory."""

import pickle
import shutil
import tempfile
import time
import tracemalloc
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from fastprob._engine import spread
from fastprob._engine.em import Climb
from fastprob._sources import cluster
from fastprob.mixture import GaussianMixture
from fastprob.naive_bayes import GaussianNB

FILE_CELLS = 1 << 29
BLOCK_ROWS = 5_000_000


def mixture(n_components, width, form="full", max_iter=1):
    """A fit takes `max_iter` passes, and one more to score its result."""
    precisions = np.eye(width) if form == "full" else np.ones(width)
    return GaussianMixture(
        n_components,
        covariance_type=form,
        tol=0,
        max_iter=max_iter,
        means_init=np.random.default_rng(0).normal(size=(n_components, width)),
        precisions_init=np.array([precisions] * n_components),
    )


def seconds(call, repeats=2):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture
def say(capsys):
    def write(line):
        with capsys.disabled():
            print(f"\n{line}", end=" ")

    return write


@pytest.fixture(scope="module")
def file():
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < 2 * 8 * FILE_CELLS:
            pytest.skip("there is no room for a 4 GB file")
        path, cells = Path(folder, "cells"), np.random.default_rng(0).normal(size=1 << 22)
        with path.open("wb") as stream:
            for _ in range(FILE_CELLS // len(cells)):
                stream.write(cells)
        yield np.memmap(path, np.float64, "r")


@pytest.fixture(scope="module")
def loaded(file):
    return np.array(file)


@pytest.mark.parametrize("job", ["full", "diag", "naive Bayes"])
def test_a_file(job, file, loaded, say):
    width = 4 if job == "full" else 32
    y = np.resize(np.arange(10, dtype=np.int8), FILE_CELLS // width) if "Bayes" in job else None
    model = mixture(4, width, job) if y is None else GaussianNB()
    ours, theirs = (
        seconds(lambda cells=cells: model.fit(cells.reshape(-1, width), y))
        for cells in (file, loaded)
    )
    tracemalloc.start()
    model.fit(file.reshape(-1, width), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    say(
        f"4 GB, {width} columns, {job}: file {ours:.2f} s, memory {theirs:.2f} s, "
        f"{theirs / ours:.0%} of its rate, {peak / 1e6:.1f} MB allocated"
    )


def test_time_is_linear(file, say):
    for n_rows in (10**6, 10**7, 10**8):
        X = file[: 4 * n_rows].reshape(-1, 4)
        spent = seconds(lambda X=X: mixture(4, 4).fit(X), 1 if n_rows > 10**7 else 5)
        say(f"{n_rows:>11,} rows: {spent / n_rows / 2 * 1e9:.2f} ns a row and pass")


def blocks(n_blocks, n_rows, width):
    da = pytest.importorskip("dask.array")
    return da.random.default_rng(0).normal(size=(n_blocks * n_rows, width), chunks=(n_rows, width))


def two_workers():
    distributed = pytest.importorskip("distributed")
    return distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


def evenly(client, X):
    """X in the workers' memory, half on each. Dask alone may deal so few blocks unevenly."""
    import dask.array as da

    parts, workers = [X.blocks[index] for index in range(X.npartitions)], cycle(client.nthreads())
    X = da.concatenate([client.persist(part, workers=next(workers)) for part in parts])
    X[::BLOCK_ROWS].compute()
    return X


def time_fit(X, n_components, max_iter):
    """The seconds of a whole fit, and the median of its iterations."""
    model, steps, step = mixture(n_components, X.shape[1], max_iter=max_iter), [], Climb._take_pass
    with patch.object(Climb, "_take_pass", lambda c: steps.append(seconds(lambda: step(c), 1))):
        return seconds(lambda: model.fit(X)), np.median(steps)


def test_two_workers(say, monkeypatch):
    shapes = [(2, 2, 4), (4, 2, 4), (2, 4, 4), (2, 8, 8)]  # blocks, columns and components
    # These come first, since a scheduler in this process would slow them down.
    alone = [time_fit(blocks(n, BLOCK_ROWS, d).compute(), k, 10) for n, d, k in shapes]
    with two_workers() as client:
        mixture(2, 2).fit(blocks(4, 100, 2))  # The workers import fastprob.
        for (n_blocks, width, size), (whole, step) in zip(shapes, alone, strict=True):
            ours = time_fit(evenly(client, blocks(n_blocks, BLOCK_ROWS, width)), size, 10)
            say(
                f"{n_blocks} blocks of {BLOCK_ROWS:,} x {width}, K {size}: a pass takes "
                f"{ours[1] * 1e3:.0f} ms on two workers and {step * 1e3:.0f} in process, "
                f"{step / ours[1]:.0%} of its rate; {whole / ours[0]:.0%} over a fit of 10"
            )

        # With hardly any rows, all that is left is the cost of Dask.
        monkeypatch.setattr(spread, "MOST_HELD_CELLS", 1)
        few, many = (time_fit(blocks(n, 100, 8).persist(), 8, 5)[1] for n in (2, 100))
        say(f"overhead: {few * 1e3:.1f} ms a pass, and {(many - few) / 98 * 1e3:.2f} ms a block")
        sizes, total = [], cluster.Collection._total

        def measure(source, steps, parts):
            outcome = total(source, steps, parts)
            sizes.append([len(pickle.dumps(item)) for item in (cluster.Sealed(steps), outcome)])
            return outcome

        monkeypatch.setattr(cluster.Collection, "_total", measure)
        mixture(8, 8, max_iter=5).fit(blocks(2, 1000, 8))
        say("8 columns, K 8: {:,} bytes to each block, and {:,} back".format(*sizes[-3]))

"""Times fastprob beside its peers in one run, and prints the ratios and the machine's limits.

A benchmark is parametrised by contender, and hands its call to the `race` fixture.
"""

import os
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import fastprob
from fastprob._threads import map_blocks, thread_count

SECONDS_PER_CONTENDER = 0.5
RESULTS = defaultdict(dict)
TARGETS = {}


def pytest_addoption(parser):
    parser.addoption("--no-limits", action="store_true", help="skip timing the machine's limits")


@pytest.fixture
def race(benchmark):
    """``race(job, contender, call, target=2, per=1)`` records the median time of `call`.

    `per` is the number of iterations or rows that one call does. The first call is not timed.
    """

    def run(job, contender, call, target=2, per=1):
        time.sleep(0.15)  # BLAS and OpenMP threads spin for a while after the last contender.
        result = call()
        once = seconds(call)
        repeats = max(1, int(1e-3 / once))
        rounds = int(np.clip(SECONDS_PER_CONTENDER / (once * repeats), 3, 200))
        benchmark.group = job
        benchmark.pedantic(call, rounds=rounds, iterations=repeats)
        RESULTS[job][contender] = benchmark.stats.stats.median / per
        TARGETS[job] = target
        return result

    return run


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("FASTPROB_TEST_DATA"):
        pytest.skip("FASTPROB_TEST_DATA is not set")
    return Path(os.environ["FASTPROB_TEST_DATA"])


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def machine_limits():
    parts = np.array_split(np.ones(40_000_000), thread_count())
    read = min(seconds(lambda: map_blocks(np.max, parts)) for _ in range(7))
    square = np.ones((1500, 1500))
    multiply = min(seconds(lambda: square @ square) for _ in range(5))
    return f"memory read {0.32 / read:.0f} GB/s, dgemm {2 * 1.5**3 / multiply:.0f} GFLOP/s"


def ratio_rows():
    yield "| job | fastprob, ms | peers, ms | ratio to fastest | target |"
    yield "|---|---|---|---|---|"
    for job, times in RESULTS.items():
        peers = sorted((spent, name) for name, spent in times.items() if name != "fastprob")
        if "fastprob" not in times:
            continue
        ours = f"| {job} | {milliseconds(times['fastprob'])} |"
        if not peers:
            yield f"{ours} | | |"
            continue
        ratio = peers[0][0] / times["fastprob"]
        listed = ", ".join(f"{name} {milliseconds(spent)}" for spent, name in peers)
        missed = "" if ratio >= TARGETS[job] else ", missed"
        yield f"{ours} {listed} | {ratio:.1f}x | {TARGETS[job]}x{missed} |"


def milliseconds(spent):
    return np.format_float_positional(spent * 1e3, 3, fractional=False, trim="-")


def pytest_terminal_summary(terminalreporter, config):
    if not RESULTS:
        return
    terminalreporter.section("ratios")
    for row in ratio_rows():
        terminalreporter.write_line(row)
    if not config.getoption("--no-limits"):
        terminalreporter.write_line(f"\n{machine_limits()}")
        fastprob.show_config()

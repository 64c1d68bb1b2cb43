"""Time every public function that has a peer, on random shapes and in every form of input.

python bench/wide                        all groups, in about three minutes
python bench/wide special bayes --seed 1
python bench/wide naive_bayes -k 'fit.*DataFrame'
python bench/wide gaussian --record runs.jsonl    adds to the file, and reports on all of it
"""

import argparse
import json
import re
import time
import warnings
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np
from drawing import draws

GROUPS = [
    "special", "bayes", "conjugate", "trials", "naive_bayes", "gaussian", "counts", "latent", "vi",
    "networks",
]  # fmt: skip
SECONDS_PER_CONTENDER = 0.02
LONG_CALL = 0.1  # seconds; beside this, warming up is lost in the noise
SPINNING = 0.1  # seconds for which BLAS and OpenMP threads stay busy after their last job


def seconds(call, compiles=False):
    """The median time of a call."""
    if compiles:
        call()
    first = mean_seconds(call, 1)
    if first > LONG_CALL:
        return first
    once = mean_seconds(call, 1)
    repeats = max(1, int(5e-4 / once))
    rounds = max(2, int(SECONDS_PER_CONTENDER / (once * repeats)))
    return median([once, *(mean_seconds(call, repeats) for _ in range(rounds))])


def mean_seconds(call, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def measure(group, seed, pattern):
    module = import_module(f"{group}_cases")
    for draw in draws([seed, GROUPS.index(group)], module.FORMS, module.DRAWS_PER_SIZE):
        cases = [c for c in module.cases(draw) if re.search(pattern, f"{c.function} {c.inputs}")]
        if cases and draw.is_threaded:
            time.sleep(SPINNING)
        for case, ours in [(case, seconds(case.ours)) for case in cases]:
            times = {name: seconds(call, name == "JAX") for name, call in case.peers.items()}
            peer = min(times, key=times.get)
            yield {
                "function": case.function,
                "inputs": case.inputs,
                "ours": ours,
                "peer": peer,
                "theirs": times[peer],
                "ratio": times[peer] / ours,
            }


def describe(row):
    return (
        f"{row['inputs']} | {digits(row['ours'] * 1e3)} "
        f"| {row['peer']} {digits(row['theirs'] * 1e3)} | {digits(row['ratio'], 2)}x"
    )


def report(rows):
    yield "| function | input | fastprob, ms | fastest peer, ms | ratio |"
    yield "|---|---|---|---|---|"
    by_function = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["ratio"]):
        by_function[row["function"]].append(row)
        yield f"| `{row['function']}` | {describe(row)} |"
    yield "\n| function | cases | under 2x | median | worst input | ms | peer, ms | ratio |"
    yield "|---|---|---|---|---|---|---|---|"
    for function, found in by_function.items():
        ratios = [row["ratio"] for row in found]
        counts = f"{len(ratios)} | {sum(ratio < 2 for ratio in ratios)}"
        yield f"| `{function}` | {counts} | {digits(median(ratios), 2)}x | {describe(found[0])} |"


def digits(number, count=3):
    return np.format_float_positional(number, count, fractional=False, trim="-")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="group", help=", ".join(GROUPS))
    parser.add_argument("-k", default="", help="a regular expression for the function and input")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--record", type=Path, help="a file of JSON lines that gathers runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no group is named {unknown.pop()}")

    warnings.simplefilter("ignore")  # Fits are stopped early on purpose.
    rows = []
    for group in arguments.groups or GROUPS:
        found = list(measure(group, arguments.seed, arguments.k))
        rows += found
        if arguments.record:
            with arguments.record.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in found)
    if arguments.record:
        rows = map(json.loads, arguments.record.read_text().splitlines())
    print(*report(rows), sep="\n")


if __name__ == "__main__":
    main()

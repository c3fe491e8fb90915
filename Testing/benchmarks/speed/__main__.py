import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks import speed
from benchmarks.speed.cases import FACTOR, MARK, USUAL, Case
from benchmarks.speed.features import FEATURES
from support import REPOSITORY
from support.desktop import SLICER, run_slicer

INTERFACES = {"python": "Python", "command": "Command line", "slicer": "Slicer"}
TESTING = REPOSITORY / "Testing"
SAMPLING_SECONDS = 0.04


@contextmanager
def memory_samples():
    """A growing list of times, each with the megabytes that all this process's descendants then held."""
    samples, ended = [], threading.Event()

    def watch():
        while not ended.wait(SAMPLING_SECONDS):
            with suppress(psutil.Error):
                # A set, since a child that is being started shares its parent's memory and reports the same.
                usages = {each.memory_info() for each in psutil.Process().children(recursive=True)}
                samples.append((time.time(), sum(usage.rss for usage in usages) / 2**20))

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    ended.set()


def run_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def calling(function, *arguments):
    """Code that calls a function of `cases`. Run as a script instead, it would be imported by each batch worker."""
    setup = f"import sys; sys.path.append({str(TESTING)!r}); from benchmarks.speed.cases import {function}"
    return f"{setup}; {function}(*{arguments!r})"


def reported(run, expected):
    """Each case that a process timed, with its beginning and end. The output is shown if one is missing."""
    lines = [line.removeprefix(MARK) for line in run.stdout.splitlines() if line.startswith(MARK)]
    if len(lines) < expected:
        print(run.stdout, file=sys.stderr)
    return [(Case(*case), began, ended) for case, began, ended in map(json.loads, lines)]


def through_python(cases):
    for case in cases:
        yield from reported(run_python("-c", calling("in_python", *case)), 1)


def through_command(cases):
    for case in cases:
        with tempfile.TemporaryDirectory() as out:
            began, run = time.time(), run_python("-m", "spssm", *case.feature(out).command())
            if run.returncode:
                print(run.stdout, file=sys.stderr)
            else:
                yield case, began, time.time()


def through_slicer(cases):
    yield from reported(run_slicer("--python-code", calling("in_slicer", list(map(tuple, cases)))), len(cases))


def cells(interface, cases):
    """By case: its seconds and peak megabytes as text. Slicer's own memory before the case is left out."""
    offered = [case for case in cases if hasattr(FEATURES[case.name], interface)]
    found = dict.fromkeys(cases, "-") | dict.fromkeys(offered, "failed")
    runner = {"python": through_python, "command": through_command, "slicer": through_slicer}[interface]
    with memory_samples() as samples:
        for case, began, ended in runner(offered) if offered else ():
            before = [held for at, held in samples if at <= began][-1] if interface == "slicer" else 0
            peak = max([before, *(held for at, held in samples if began <= at <= ended)])
            found[case] = f"{ended - began:.2f} s, {peak - before:.0f} MB"
            print(f"{interface} {case.name} {case.size}: {found[case]}", file=sys.stderr, flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=speed.__doc__)
    sizes = [USUAL, *sorted({dimension for feature in FEATURES.values() for dimension in feature.dimensions})]
    available = [name for name in INTERFACES if SLICER or name != "slicer"]
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--interfaces", nargs="+", choices=available, default=available)
    parser.add_argument("--sizes", nargs="+", choices=sizes, default=sizes)
    parser.add_argument("--cache", default=str(REPOSITORY / "out" / "speed"), help="keeps the inputs")
    options = parser.parse_args()
    cases = [
        Case(name, size, str(Path(options.cache).resolve()))
        for name in options.features
        for size in (USUAL, *FEATURES[name].dimensions)
        if size in options.sizes
    ]
    for case in cases:
        case.make_inputs()
    columns = [cells(interface, cases) for interface in options.interfaces]
    print("| Feature | Size |", " | ".join(INTERFACES[name] for name in options.interfaces), "|")
    print("|---" * (2 + len(columns)) + "|")
    for previous, case in itertools.pairwise([None, *cases]):
        title = "" if previous and previous.name == case.name else FEATURES[case.name].__doc__
        size = USUAL if case.size == USUAL else f"{case.size} ×{FACTOR}"
        print(f"| {title} | {size} |", " | ".join(column[case] for column in columns), "|")
    return any("failed" in column.values() for column in columns)


if __name__ == "__main__":
    sys.exit(main())

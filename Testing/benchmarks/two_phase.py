"""The default method beside the two-phase one, on bare images: `python -m benchmarks.two_phase [SUITE [CASES]]`.

Both times include reading the study, the automatic start and the verdict.
"""

import argparse
import time

import numpy as np

from spssm import reconstruct
from support import DATA
from support.truths import errors_against_truth

METHODS = ("default", "two-phase")


def measured(study, method):
    """Each bone's error, the CPU seconds and the wall seconds, by name."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = reconstruct(study, method=method)
    times = {"CPU s": time.process_time() - cpu, "wall s": time.perf_counter() - wall}
    surfaces = {name: bone.surface for name, bone in result.bones.items()}
    errors = {f"{part} mm": error for part, error in errors_against_truth(study, surfaces).items()}
    return errors | times


def show(name, method, figures):
    print(f"{name:<16}{method:<11}", *(f"{value:6.2f} {key}" for key, value in figures.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", default="knee-1-pair")
    parser.add_argument("cases", nargs="?", type=int, help="how many (default: all)")
    options = parser.parse_args()
    studies = sorted((DATA / "studies" / options.suite).glob("*.study.json"))[: options.cases]
    if not studies:
        parser.error(f"no studies in {DATA / 'studies' / options.suite}")
    rows = {method: [] for method in METHODS}
    for study in studies:
        for method in METHODS:
            rows[method].append(measured(study, method))
            show(study.name.split(".")[0], method, rows[method][-1])
    means = {method: {key: np.mean([row[key] for row in own]) for key in own[0]} for method, own in rows.items()}
    for method in METHODS:
        show("mean", method, means[method])
    cpu, wall = (means["two-phase"][key] / means["default"][key] for key in ("CPU s", "wall s"))
    print(f"The default is {cpu:.1f} times as fast by CPU time, and {wall:.1f} times by wall time.")


if __name__ == "__main__":
    main()

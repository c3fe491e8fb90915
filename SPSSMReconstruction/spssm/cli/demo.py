"""Reconstruct a simulated, twisted femur by three methods, and print their errors. Needs no download."""

import argparse
import sys
from pathlib import Path

from spssm.cli import NOT_TRUSTED, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the study and the results")


def run(options: argparse.Namespace) -> int:
    from spssm.analysis.demo import BARE_STUDY, MODEL, TRUTH, run_demo
    from spssm.analysis.examples import EXTRA_ANTEVERSION_DEG

    out = options.out
    demo = run_demo(out, show_progress)
    print(f"A femur that its model has not seen, with {EXTRA_ANTEVERSION_DEG:.0f} degrees of extra anteversion.\n")
    print(f"{'Method':<9}{'Given':<13}{'RMS error':>10}{'Anteversion':>14}")
    for each in demo.outcomes:
        given = "exact masks" if each.masks else "bare images"
        print(f"{each.method:<9}{given:<13}{each.error_mm:7.2f} mm{each.anteversion_deg:10.1f} deg")
    print(f"{'truth':<32}{demo.true_anteversion_deg:10.1f} deg\n")
    print(f"Open {out / 'default' / 'report.html'}. The true surface is {out / TRUTH}. To run it yourself:")
    print(f'spssm reconstruct "{out / BARE_STUDY}" --model "femur={out / MODEL}" --out "{out / "mine"}"')
    if all(each.trusted for each in demo.outcomes if each.method == "default"):
        return 0
    print("spssm: the default method does not trust its fit: see its report", file=sys.stderr)
    return NOT_TRUSTED

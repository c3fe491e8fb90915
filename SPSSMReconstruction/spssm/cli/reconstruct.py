"""Reconstruct the bones of a study."""

import argparse
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from spssm.cli import NOT_TRUSTED, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY", help="the study's JSON file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for the results")
    add_fit_arguments(parser)


def add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=_bone_and_file,
        action="append",
        default=[],
        metavar="BONE=FILE",
        help="a model to use instead of the shipped one",
    )
    parser.add_argument(
        "--partition", metavar="NAME_OR_FILE", help="default, anatomical, halves, head, none, or a partition file"
    )
    parser.add_argument(
        "--method",
        default="default",
        metavar="NAME",
        help="default, or a published one: ssm, spssm, two-phase, two-phase-1",
    )


def fit_choices(options: argparse.Namespace) -> dict[str, Any]:
    return {"models": dict(options.model), "partition": options.partition, "method": options.method}


def run(options: argparse.Namespace) -> int:
    from spssm import reconstruct
    from spssm.analysis.inputs import protect_inputs
    from spssm.storage import output_folder

    protect_inputs(options.study, fit_choices(options), output_folder(options.out))
    with ThreadPoolExecutor(1) as helper:
        # VTK loads while the fit runs.
        output = helper.submit(importlib.import_module, "spssm.analysis.results.output")
        result = reconstruct(options.study, progress=show_progress, **fit_choices(options))
    report = output.result().write_results(result, options.out)
    print(f"Wrote the {result.study.side} {' and '.join(result.bones)} to {options.out}", *result.notes, sep="\n")
    if report["set_aside"]:
        print("Moved earlier files to", *report["set_aside"])
    if result.trusted:
        return 0
    print("spssm: do not trust this fit:", "; ".join(result.reasons), file=sys.stderr)
    return NOT_TRUSTED


def _bone_and_file(text: str) -> tuple[str, Path]:
    bone, equals, file = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write it as femur={text} or tibia={text}")
    return bone.lower(), Path(file)

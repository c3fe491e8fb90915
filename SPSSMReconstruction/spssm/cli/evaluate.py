"""Repeat the papers' experiments on a folder of femurs or tibias, leaving one out. Run it again to resume."""

import argparse
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from spssm.cli import NOT_TRUSTED, show_progress
from spssm.cli.batch import add_worker_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("surfaces", nargs="+", type=Path, metavar="SURFACES", help="files or folders of one bone, as for build")
    add("--out", required=True, type=Path, metavar="DIR", help="gets the tables and plots")
    add("--also-train", nargs="+", type=Path, default=(), metavar="SURFACES", help="in every model, and never tested")
    add("--experiment", choices=("deformities", "pairs"), help="the first paper's or the second's (default: both)")
    add("--methods", nargs="+", default=(), metavar="NAME", help="default: each paper's own two, and our default")
    add("--subjects", type=int, metavar="N", help="test only this many bones, drawn with a fixed seed")
    add("--masks", action="store_true", help="give every method exact masks; ssm and spssm always get them")
    add("--label", type=int, help="the bone's value in label maps that have several")
    add_worker_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from spssm.analysis.cohorts.evaluation import Plan, evaluate
    from spssm.analysis.cohorts.jobs import Workers

    workers = Workers(options.workers, options.scheduler)
    plan = Plan(**{field.name: getattr(options, field.name) for field in fields(Plan)})
    result = evaluate(plan, options.out, workers, show_progress)
    for name, fault in result.unused.items():
        print(f"Did not use {name}: {fault}.")
    print(f"{'condition':<18}{'method':<13}{'fits':>4}  {'not trusted':>11}  {result.bone + ' error, mm':<17}paper")
    for row in result.summary:
        ours, paper = (_mean_and_spread(row, source) for source in ("", "paper_"))
        print(f"{row['condition']:<18}{row['method']:<13}{row['fits']:4}  {row['not_trusted']:11}  {ours:<17}{paper}")
    print(f"Wrote the tables and plots to {options.out}")
    if failures := [fit["failure"] for fit in result.fits if "failure" in fit]:
        print(f"spssm: {len(failures)} of {len(result.fits)} fits failed; the first: {failures[0]}", file=sys.stderr)
        return NOT_TRUSTED
    return 0


def _mean_and_spread(row: dict[str, Any], source: str) -> str:
    values = row[f"{source}mean_mm"], row[f"{source}sd_mm"]
    return " ± ".join(f"{value:.2f}" for value in values if value is not None)

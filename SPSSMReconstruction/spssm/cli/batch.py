"""Reconstruct every study in a folder, into one table. Run it again to resume."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from spssm.cli import BAD_INPUT, NOT_TRUSTED
from spssm.cli.reconstruct import add_fit_arguments, fit_choices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="searched for studies, with its subfolders")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="gets results.csv and a folder per study"
    )
    parser.add_argument("--pattern", default="*.json", help="the studies' file names (default: *.json)")
    add_fit_arguments(parser)
    add_worker_arguments(parser)


def add_worker_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--workers", type=int, metavar="N", help="local processes (default: one per core)")
    either.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")


def run(options: argparse.Namespace) -> int:
    from spssm.analysis.cohorts import batch
    from spssm.analysis.cohorts.jobs import Workers

    def show(row: dict[str, Any], done: int, total: int) -> None:
        print(f"{done}/{total} {row['study']}: {row['status']}", row["reasons"] and f"({row['reasons']})", flush=True)

    workers = Workers(options.workers, options.scheduler)
    rows = batch.run_batch(options.folder, options.out, fit_choices(options), workers, options.pattern, show)
    counts = Counter(row["status"] for row in rows)
    print(f"Wrote {options.out / batch.TABLE}:", ", ".join(f"{count} {status}" for status, count in counts.items()))
    if counts[batch.FAILED]:
        print(f"spssm: {counts[batch.FAILED]} of {len(rows)} studies failed; the table says why", file=sys.stderr)
        return BAD_INPUT
    return NOT_TRUSTED if counts[batch.NOT_TRUSTED] else 0

"""Error, verdict, time and memory of `spssm reconstruct` on folders of studies with a truth.

`python -m benchmarks.accuracy FOLDER... --out DIR [--masked] [-- OPTIONS]` leaves each result in DIR/<folder>/<case>.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from spssm.rigid import rotation_vector, transform_points
from spssm.shape.surface_files import read_surface
from spssm.storage import read_json
from support.truths import errors_against_truth, read_truth


def run(study, out, extra):
    """The exit status, the seconds and the peak megabytes of one whole process."""
    models = [f"--model={bone}={study.parent / file}" for bone, file in read_truth(study).get("models", {}).items()]
    command = [sys.executable, "-m", "spssm", "reconstruct", study, "--out", out, *models, *extra]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss / 1024


def fracture_errors(truth, out):
    found = np.array(read_json(out / "report.json", "report")["bones"]["femur"]["fracture"]["transform"])
    true, centre = np.array(truth["displacement"]), np.array(truth["break"]["centre"])
    return {
        "rotation°": np.degrees(np.linalg.norm(rotation_vector(found @ np.linalg.inv(true)))),
        "shift": np.linalg.norm(transform_points(found, centre) - transform_points(true, centre)),
    }


def measured(study, out, extra):
    status, seconds, megabytes = run(study, out, extra)
    truth = read_truth(study)
    errors = dict.fromkeys(truth["surfaces"], np.inf)
    if status in (0, 3):
        errors = errors_against_truth(study, {bone: read_surface(out / f"{bone}.ply") for bone in errors})
    worst = max(errors[bone] for bone in truth["surfaces"])
    if status in (0, 3) and "displacement" in truth:
        errors |= fracture_errors(truth, out)
    print(
        f"  {study.name}: exit {status}", *(f"{k} {v:.2f}" for k, v in errors.items()), f"{seconds:.1f} s", flush=True
    )
    return {"status": status, "seconds": seconds, "megabytes": megabytes, "errors": errors, "worst": worst}


def summary(name, rows):
    parts = {part for row in rows for part in row["errors"]}
    by_part = {part: [row["errors"][part] for row in rows if part in row["errors"]] for part in sorted(parts)}
    return (
        f"{name}: {', '.join(f'{part} {np.mean(e):.2f} (worst {max(e):.2f})' for part, e in by_part.items())}; "
        f"{sum(row['worst'] <= 2 for row in rows)} of {len(rows)} within 2 mm, "
        f"{sum(row['status'] == 0 for row in rows)} trusted, "
        f"{sum(row['status'] == 0 and row['worst'] > 3 for row in rows)} of them above 3 mm; "
        f"median {np.median([row['seconds'] for row in rows]):.1f} s, {max(row['megabytes'] for row in rows):.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--masked", action="store_true")
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options, lines = parser.parse_args(sys.argv[1:cut]), []
    for folder in options.folders:
        studies = sorted(folder.glob("*.masked.json" if options.masked else "*.study.json"))
        out = options.out / folder.name
        lines.append(
            summary(folder.name, [measured(s, out / s.name.split(".")[0], sys.argv[cut + 1 :]) for s in studies])
        )
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()

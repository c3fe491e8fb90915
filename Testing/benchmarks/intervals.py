"""Errors of the measurements, and how often 95% intervals hold the truth: `python -m benchmarks.intervals RESULTS`.

RESULTS/<suite>/<case>/ are folders that `spssm reconstruct` wrote. Nothing is fitted here.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from spssm.analysis.confidence.uncertainty import MEASUREMENT_WIDENING, SURFACE_WIDENING
from spssm.analysis.measurements import measure_surface
from spssm.shape.distance import Locator, even_samples
from spssm.shape.surface_files import from_polydata, read_surface
from support import DATA

SAMPLES = 2000
HEADLINES = ("anteversion_deg", "neck_shaft_angle_deg", "head_diameter_mm")


def surface_ratios(result_map, truth):
    """Each point's distance to the truth over its margin, for imaged and for predicted surface."""
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(result_map))
    reader.Update()
    samples, arrays = even_samples(from_polydata(reader.GetOutput()), SAMPLES), reader.GetOutput().GetPointData()
    margins, predicted = (
        samples.interpolation @ vtk_to_numpy(arrays.GetArray(name)) for name in ("uncertainty_mm", "predicted")
    )
    ratios = Locator(truth).distances(samples.points) / margins
    return {"imaged surface": ratios[predicted < 0.5], "predicted surface": ratios[predicted >= 0.5]}


def true_values(file, truth, bone, cache):
    """As `spssm measure` gives them. They take longer than all the rest, so they are kept beside the result."""
    if not cache.is_file():
        measured = measure_surface(truth, bone, name=str(file)).measurements
        cache.write_text(json.dumps({key: each.value for key, each in measured.items() if np.ndim(each.value) == 0}))
    return json.loads(cache.read_text())


def score(folder, report, truth_file, errors, ratios):
    for bone, name in json.loads(truth_file.read_text())["surfaces"].items():
        truth = read_surface(truth_file.parent / name)
        whole = "length_mm" in (true := true_values(name, truth, bone, folder / f"true-{bone}.json"))
        for kind, values in surface_ratios(folder / f"{bone}-uncertainty.vtp", truth).items():
            # Where the true bone is cut short, predicted surface has nothing to be held against.
            if whole or kind == "imaged surface":
                ratios[kind] += values.tolist()
        for key, value in report["measurements"][bone].items():
            if value is not None and key in true:
                errors[key].append(value - true[key])
                ratio = abs(value - true[key]) / (report["intervals"][bone][key][1] - value)
                ratios["angles" if key.endswith("_deg") else "lengths"].append(ratio)
                ratios[f"{bone} {key}"].append(ratio)


def line(name, errors, ratios):
    cells = [f"{np.mean(np.abs(errors[key])):.2f}" if errors[key] else "" for key in HEADLINES]
    kinds = ("imaged surface", "predicted surface", "angles", "lengths")
    cells += [f"{np.mean(np.array(ratios[kind]) <= 1):.1%}" if ratios[kind] else "" for kind in kinds]
    return f"| {name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--cases", nargs="+", type=Path, default=[], help="more folders with truth files")
    options = parser.parse_args()
    truths = [file for folder in (DATA / "studies", *options.cases) for file in folder.rglob("*.truth.json")]
    suites, untrusted = defaultdict(lambda: (defaultdict(list), defaultdict(list))), 0
    for file in sorted(options.results.glob("*/*/report.json")):
        folder, report = file.parent, json.loads(file.read_text(encoding="utf-8"))
        named = [truth for truth in truths if truth.name.split(".")[0] == folder.name.split(".")[0]]
        truth = max(named, key=lambda truth: folder.parent.name.startswith(truth.parent.name))
        errors, ratios = suites[folder.parent.name]
        # A fit that is not trusted has an error, but makes no claim for its intervals.
        score(folder, report, truth, errors, ratios if report["trusted"] else defaultdict(list))
        untrusted += not report["trusted"]
    total = defaultdict(list), defaultdict(list)
    print("| Suite | Anteversion, ° | Neck-shaft, ° | Head, mm | Imaged | Predicted | Angles | Lengths |")
    print("|---" * 8 + "|")
    for name, own in suites.items():
        print(line(name, *own))
        for sums, lists in zip(total, own, strict=True):
            for key, values in lists.items():
                sums[key] += values
    print(line("all", *total), f"\nNot trusted, and so left out of the shares: {untrusted}\n", sep="\n")
    for kind, ratios in sorted(total[1].items()):
        if ratios:
            widening = SURFACE_WIDENING if "surface" in kind else MEASUREMENT_WIDENING
            print(
                f"{kind}: {np.mean(np.array(ratios) <= 1):.1%} of {len(ratios)}; "
                f"95% at a widening of {widening * np.percentile(ratios, 95):.2f}"
            )


if __name__ == "__main__":
    main()

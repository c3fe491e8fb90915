"""Measure a femur or tibia: anteversion, neck-shaft angle, head size, slope and more."""

import argparse
import json
from pathlib import Path

from spssm.cli import BONE_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("surface", type=Path, metavar="SURFACE", help="a mesh or a label map, in mm, in any pose")
    parser.add_argument("--bone", choices=BONE_NAMES, type=str.lower, help="checked against the shape")
    parser.add_argument("--side", choices=("left", "right"), type=str.lower, help="checked against the shape")
    parser.add_argument("--label", type=int, help="the bone's value in a label map that has several")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: argparse.Namespace) -> int:
    import numpy as np

    from spssm.analysis.measurements import DEFINITIONS, measure_surface
    from spssm.shape.surface_files import read_surface

    surface = read_surface(options.surface, options.label)
    result = measure_surface(surface, options.bone, options.side, str(options.surface))
    if options.json:
        values = {key: np.round(each.value, 2).tolist() for key, each in result.measurements.items()}
        print(json.dumps({"bone": result.bone, "side": result.side, **values, "withheld": result.withheld}, indent=1))
        return 0
    print(f"A {result.side} {result.bone}, by its shape.")
    for each in DEFINITIONS[result.bone]:
        if each.key in result.withheld:
            print(f"{each.label:<28}withheld: {result.withheld[each.key]}")
        else:
            numbers = ", ".join(f"{number:.1f}" for number in np.ravel(result.measurements[each.key].value))
            print(f"{each.label:<28}{numbers} {each.unit.replace('°', 'degrees')}")
    return 0

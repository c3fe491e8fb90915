"""Calibrate cameras from shots of a bead phantom, or distortion from a shot of a grid."""

import argparse
import sys
from pathlib import Path

from spssm.cli import BAD_INPUT, show_progress
from spssm.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGES", help="image files, or folders of them")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--phantom", metavar="BEADS.csv", help="x, y, z of each bead in mm; or 'cage' or 'cradle'")
    target.add_argument(
        "--grid", action="store_true", help="the images show a square or hexagonal grid on the detector"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--replace", action="store_true", help="overwrite calibrations of other images of these names")
    parser.add_argument("--pitch", type=float, metavar="MM", help="between the grid's holes; gives the pixel size")
    parser.add_argument("--intrinsics", type=Path, metavar="FILE", help="an earlier calibration of this device")
    parser.add_argument("--points", type=Path, metavar="CSV", help="identified beads: image, bead, column, row")
    parser.add_argument("--frames", metavar="N|N-M", help="the frame of each run, or frames to average, from 0")


def run(options: argparse.Namespace) -> int:
    from spssm.imaging.calibration.grid import calibrate_grid
    from spssm.imaging.calibration.intrinsics import read_intrinsics
    from spssm.imaging.calibration.matching import read_shots
    from spssm.imaging.calibration.phantom import read_identified, read_phantom
    from spssm.imaging.calibration.phantom_fit import calibrate
    from spssm.imaging.calibration.results import write_calibrations
    from spssm.imaging.radiograph import parse_frames
    from spssm.storage import output_folder

    output_folder(options.out)
    if (options.intrinsics or options.points) if options.grid else options.pitch is not None:
        raise InputError("--pitch goes with --grid; --intrinsics and --points go with --phantom")
    shots = read_shots(options.images, parse_frames(options.frames) if options.frames else None)
    if options.grid:
        grids = [calibrate_grid(shot, options.pitch) for shot in shots]
        write_calibrations(options.out, grids, options.replace)
        for grid in grids:
            print(f"{grid.shot.name}: {grid.kind} grid of {len(grid.pixels)}, {grid.rms_px:.2f} px RMS when left out")
        return 0

    beads = read_phantom(options.phantom)
    identified = read_identified(options.points, [shot.name for shot in shots]) if options.points else {}
    for shot in shots:
        shot.identified = identified.get(shot.name, {})
    known = read_intrinsics(options.intrinsics) if options.intrinsics else None
    calibrations, refused = calibrate(shots, beads, known, show_progress)
    for name, reason in refused.items():
        print(f"spssm: refused {name}: {reason}", file=sys.stderr)
    if not calibrations:
        return BAD_INPUT
    write_calibrations(options.out, calibrations, options.replace)
    for each in calibrations:
        print(
            f"{each.shot.name}: {each.matched} of {len(beads)} beads, {each.rms_px:.2f} px RMS, "
            f"focal length {each.camera.focal_px:.0f} ± {each.deviations.focal_px:.0f} px"
        )
    if calibrations[0].pose_known:
        return BAD_INPUT if refused else 0
    print("A flat phantom fixes no pose: give any of these files as --intrinsics.")
    return 0

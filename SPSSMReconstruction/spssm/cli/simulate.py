"""Make a study, with radiographs and cameras, from a CT or from bone surfaces."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from spssm.cli import BONE_NAMES
from spssm.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from spssm.analysis.setups import Shot
    from spssm.shape.surface import Surface

MAX_IMAGE_SIDE = 4096
MAX_STUDY_PIXELS = 2**26
LEAST_BONE_MM = 60
"""The longest femur or tibia is shorter than this many centimetres."""
PLACEMENT = ("angles", "target", "field", "distance", "size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="a CT (DICOM folder, NRRD, NIfTI, MHA) or a surface per bone",
    )
    add("--side", required=True, type=str.lower, choices=("left", "right"))
    add("--bones", required=True, nargs="+", type=str.lower, choices=BONE_NAMES, help="in the surfaces' order")
    add("--out", required=True, type=Path, metavar="DIR", help="gets study.json and its images")
    add("--angles", nargs="+", type=float, metavar="DEG", help="about the limb; 0 is front to back (default: 0 90)")
    add("--target", nargs=3, type=float, metavar=("X", "Y", "Z"), help="in LPS (default: the middle of the bone)")
    add("--field", type=float, metavar="MM", help="the image's height at the target (default: all the bone)")
    add("--distance", type=float, metavar="MM", help="from the source to the target (default: 800)")
    add("--size", nargs=2, type=int, metavar=("WIDTH", "HEIGHT"), help="in pixels (default: 512 512)")
    add("--cameras", type=Path, metavar="STUDY", help="use this study's cameras and image sizes")
    add("--masks", action="store_true", help="also write each surface's exact masks")
    add("--photons", type=float, default=200_000, help="per pixel in the open beam; fewer give more noise")
    add("--seed", type=int, default=0, help="of the noise")


def run(options: argparse.Namespace) -> int:
    import numpy as np

    from spssm.analysis.setups import UP, ct_study, long_axis, simulated_study
    from spssm.imaging.ct import is_ct_path, read_ct
    from spssm.imaging.exposure import Exposure
    from spssm.imaging.study_files import write_study

    _check(options)
    exposure = Exposure(photons=options.photons, scatter=0.01)
    if any(map(is_ct_path, options.sources)):
        if len(options.sources) > 1 or options.masks:
            raise InputError("a CT is the only source of a study, and gives no masks")
        ct = read_ct(options.sources[0])
        shots = _shots(options, ct.bone_points(), UP)
        study = ct_study(ct, options.side, options.bones, shots, exposure, options.seed)
    else:
        if len(options.sources) != len(options.bones):
            raise InputError("give one surface file for each of --bones, in the same order")
        bones = {bone: _read_bone(file) for bone, file in zip(options.bones, options.sources, strict=True)}
        points = np.vstack([bone.vertices for bone in bones.values()])
        shots = _shots(options, points, long_axis(points))
        study = simulated_study(bones, options.side, shots, options.masks, exposure, options.seed)
    write_study(options.out / "study.json", study)
    print(f"Wrote {len(study.views)} views to {options.out / 'study.json'}")
    return 0


def _check(options: argparse.Namespace) -> None:
    from spssm.imaging.study import MAX_VIEWS
    from spssm.storage import output_folder

    if options.cameras and any(getattr(options, name) is not None for name in PLACEMENT):
        raise InputError(f"--cameras leaves no room for --{', --'.join(PLACEMENT)}")
    if len(set(options.bones)) < len(options.bones):
        raise InputError("--bones must name each bone once")
    limits = {
        "angles": (-360, 360),
        "target": (-100_000, 100_000),
        "field": (10, 2000),
        "distance": (100, 10_000),
        "size": (32, MAX_IMAGE_SIDE),
        "photons": (10, 10**9),
        "seed": (0, 2**32),
    }
    for name, (low, high) in limits.items():
        given = getattr(options, name)
        if given is not None and not all(
            low <= each <= high for each in (given if isinstance(given, list) else [given])
        ):
            raise InputError(f"--{name} must be between {low} and {high}")
    if options.angles and not 2 <= len(options.angles) <= MAX_VIEWS:
        raise InputError(f"--angles takes 2 to {MAX_VIEWS} angles")
    if options.angles and options.size:
        _check_pixels([options.size] * len(options.angles))
    out = output_folder(options.out)
    for taken in (*out.glob("study.json"), *out.glob("study-[0-9]*.png")):
        raise InputError(f"{out} already holds {taken.name}: choose another folder")


def _check_pixels(sizes: list[tuple[int, int]]) -> None:
    if max(map(max, sizes)) > MAX_IMAGE_SIDE or sum(width * height for width, height in sizes) > MAX_STUDY_PIXELS:
        raise InputError(f"images may have {MAX_IMAGE_SIDE} pixels a side, and {MAX_STUDY_PIXELS:,} together")


def _read_bone(file: Path) -> "Surface":
    import numpy as np

    from spssm.analysis.setups import long_axis
    from spssm.shape.surface_files import read_surface

    bone = read_surface(file)
    length = np.ptp(bone.vertices @ long_axis(bone.vertices))
    if length < LEAST_BONE_MM:
        raise InputError(f"{file} is {length:.3g} units long, perhaps centimetres or inches: save it in millimetres")
    return bone


def _shots(options: argparse.Namespace, bone_points: "np.ndarray", limb_axis: "np.ndarray") -> list["Shot"]:
    from spssm.analysis.setups import Shot, framing_shots
    from spssm.imaging.study_files import read_study

    if options.cameras:
        shots = [Shot(view.name, view.camera, view.size) for view in read_study(options.cameras).views]
        _check_pixels([shot.size for shot in shots])
        return shots
    width, height = options.size or (512, 512)
    angles, distance = options.angles or (0, 90), options.distance or 800
    return framing_shots(bone_points, limb_axis, angles, (width, height), distance, options.target, options.field)

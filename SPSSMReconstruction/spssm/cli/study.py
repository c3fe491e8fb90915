"""Write a study from images and their cameras, fiducials, DICOM tags or nominal angles."""

import argparse
import filecmp
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from spssm.cli import BONE_NAMES, show_progress
from spssm.errors import InputError

if TYPE_CHECKING:
    from spssm.imaging.study import Study
    from spssm.imaging.study_assembly import ViewSource

PER_VIEW = (
    *("frames", "moments", "cameras", "camera_index", "intrinsics", "detector_distance", "patient_distance"),
    *("pixel_size", "angle", "tilt", "orientation", "centre", "ball_at"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Name the images first. An option with several values takes one for all images, or one for each."
    add = parser.add_argument
    add("images", nargs="+", type=Path, metavar="IMAGES", help="files or folders; with --frames a folder is one run")
    add("--side", required=True, type=str.lower, choices=("left", "right"))
    add("--bones", required=True, nargs="+", type=str.lower, choices=BONE_NAMES, help="one or both")
    add("--out", required=True, type=Path, metavar="STUDY.json")
    add("--replace", action="store_true", help="overwrite an earlier study of this name, with any edits to it")
    add("--frames", nargs="+", metavar="N|N-M", help="the frame of a run, or frames to average, counted from 0")
    add("--pair", action="store_true", help="each two images are a biplane run; --frames are the first plane's")
    add("--moments", nargs="+", type=int, metavar="N", help="equal for views taken while the limb was still")
    add("--markers", action="store_true", help="join the moments through radio-opaque markers on the limb")
    add("--mayacam", type=Path, metavar="DIR", help="also write each view as MayaCam 2.0")

    add = parser.add_argument_group("cameras from files").add_argument
    add("--cameras", nargs="+", type=Path, metavar="FILE", help="ours, MayaCam, DLT, 3×4 matrix, RTK or Plastimatch")
    add("--camera-index", nargs="+", type=int, metavar="N", help="which camera of a file with several, from 0")
    add("--units", metavar="mm|cm|m|in", help="of other programs' files")
    add("--dlt-origin", metavar="CORNER", help="top-left-0, top-left-1, bottom-left-0 or bottom-left-1")
    add("--detector-origin", nargs=2, type=float, metavar="MM", help="RTK: the projection image's origin")

    add = parser.add_argument_group("cameras from fiducials in the images").add_argument
    add("--fiducials", metavar="BEADS.csv", help="x, y, z of each bead in mm; or 'cradle' or 'cage'")
    add("--points", type=Path, metavar="CSV", help="identified beads: image, bead, column, row")
    add("--intrinsics", nargs="+", type=Path, metavar="FILE", help="from `spssm calibrate`; serves rough cameras too")

    add = parser.add_argument_group("rough cameras: values that DICOM tags lack, or to use instead").add_argument
    add("--detector-distance", nargs="+", type=float, metavar="MM", help="from the source")
    add("--patient-distance", nargs="+", type=float, metavar="MM", help="from the source to the bone")
    add("--pixel-size", nargs="+", metavar="MM", help="on the detector; or WIDTHxHEIGHT")
    add("--angle", nargs="+", metavar="DEG", help="of the detector: 0 in front, 90 at the left; or AP, PA, LL, RL")
    add("--tilt", nargs="+", type=float, metavar="DEG", help="of the detector, towards the head")
    add("--orientation", nargs="+", metavar="R,D", help="where right and down point, such as L,F; or 'detector'")
    add("--centre", nargs="+", type=float, metavar="MM", help="where each view aims, towards the head")
    add("--ball", type=float, metavar="MM", help="the diameter of a metal ball in the images")
    add("--ball-at", nargs="+", metavar="COLUMN,ROW", help="a pixel on the ball; '-' to search")


def run(options: argparse.Namespace) -> int:
    from spssm.imaging.calibration.matching import shot_name
    from spssm.imaging.calibration.phantom import read_identified, read_phantom
    from spssm.imaging.radiograph import image_files
    from spssm.imaging.study_assembly import assemble_study

    paths = [file for path in options.images for file in ([path] if options.frames else image_files(path))]
    _check_output(options.out, options.mayacam)
    if options.pair and options.frames and len(options.frames) == len(paths) // 2:
        options.frames = [frames for frames in options.frames for _ in range(2)]
    if options.pair and not options.moments:
        options.moments = [number // 2 for number in range(len(paths))]
    if (options.points and not options.fiducials) or (options.ball_at and options.ball is None):
        raise InputError("--points goes with --fiducials, and --ball-at with --ball")
    identified = read_identified(options.points, list(map(shot_name, paths))) if options.points else {}
    sources = [
        replace(_source(path, given), identified=identified.get(shot_name(path), {}))
        for path, given in zip(paths, _per_view(options, len(paths)), strict=True)
    ]
    study = assemble_study(
        sources,
        options.side,
        options.bones,
        fiducials=read_phantom(options.fiducials) if options.fiducials else None,
        ball_mm=options.ball,
        markers=options.markers,
        paired=options.pair,
        progress=show_progress,
    )
    _write(study, options, paths)
    print(*study.notes, f"Wrote {options.out} with {len(study.views)} views.", sep="\n")
    return 0


def _per_view(options: argparse.Namespace, count: int) -> list[argparse.Namespace]:
    views = [argparse.Namespace(**vars(options)) for _ in range(count)]
    for name in PER_VIEW:
        values = getattr(options, name) or [None]
        if len(values) not in (1, count):
            raise InputError(f"--{name.replace('_', '-')} has {len(values)} values for {count} images")
        for number, view in enumerate(views):
            setattr(view, name, values[number % len(values)])
    return views


def _source(path: Path, given: argparse.Namespace) -> "ViewSource":
    from spssm.imaging.acquisition import Acquisition
    from spssm.imaging.calibration.intrinsics import read_intrinsics
    from spssm.imaging.camera_files import Conventions
    from spssm.imaging.radiograph import parse_frames
    from spssm.imaging.study_assembly import ViewSource

    pixel_mm = _two_numbers(given.pixel_size, "x", "--pixel-size") if given.pixel_size else None
    angle = given.angle
    with suppress(TypeError, ValueError):
        angle = float(angle)
    typed = Acquisition(
        given.detector_distance,
        given.patient_distance,
        None if given.cameras else pixel_mm,
        angle,
        given.tilt,
        given.orientation,
        centre_mm=None if given.centre is None else (0, 0, given.centre),
    )
    return ViewSource(
        path,
        parse_frames(given.frames) if given.frames else None,
        given.moments or 0,
        given.cameras,
        Conventions(given.units, given.camera_index, given.dlt_origin, pixel_mm, given.detector_origin),
        typed,
        read_intrinsics(given.intrinsics) if given.intrinsics else None,
        ball_at=None if given.ball_at in (None, "-") else _two_numbers(given.ball_at, ",", "--ball-at"),
    )


def _two_numbers(text: str, separator: str, option: str) -> tuple[float, float]:
    """One number stands for both."""
    first, _, second = text.lower().partition(separator)
    try:
        return float(first), float(second or first)
    except ValueError as error:
        raise InputError(f"{option} takes numbers such as 1.5 or 1.5{separator}2, not {text!r}") from error


def _check_output(study: Path, mayacam: Path | None) -> None:
    from spssm.storage import output_folder

    for folder in filter(None, (study.parent, mayacam)):
        output_folder(folder)
    if study.is_dir() or study.suffix.lower() != ".json":
        raise InputError(f"--out names the study's file, such as study.json, not {study}")


def _write(study: "Study", options: argparse.Namespace, images: list[Path]) -> None:
    """Any file of an earlier study may have been edited, so none changes unless the user says so; nor does an input."""
    from spssm.imaging.camera_files import write_mayacam
    from spssm.imaging.study_files import write_study
    from spssm.storage import refuse_replacing, staged_folder

    with ExitStack() as stages:
        scratch = {
            each: stages.enter_context(staged_folder(each)) for each in (options.out.parent, options.mayacam) if each
        }
        write_study(scratch[options.out.parent] / options.out.name, study)
        for view in study.views if options.mayacam else ():
            write_mayacam(scratch[options.mayacam], view.name, view.camera, view.image)
        written = {folder / file.name: file for folder in scratch for file in sorted(scratch[folder].iterdir())}
        inputs = [file for path in images for file in (path.rglob("*") if path.is_dir() else [path])]
        refuse_replacing([*inputs, *(options.cameras or []), *(options.intrinsics or [])], written)
        for target, file in written.items():
            if target.is_file() and not options.replace and not filecmp.cmp(target, file, shallow=False):
                raise InputError(f"{target} exists and would be lost: choose another name, or give --replace")

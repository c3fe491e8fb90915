"""Calibrations as files: per image a JSON file and a picture of the residuals."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spssm.errors import InputError
from spssm.imaging.calibration.grid import GridCalibration
from spssm.imaging.calibration.intrinsics import CALIBRATION_VERSION
from spssm.imaging.calibration.matching import PICTURE_SUFFIX, Shot, found
from spssm.imaging.calibration.phantom_fit import Calibration
from spssm.imaging.camera_files import is_own_camera
from spssm.imaging.radiograph import write_png
from spssm.storage import json_or_empty, read_json, staged_folder, write_json

PICTURE_WIDTH = 1024
RESIDUAL_GAIN = 30
MATCHED, RESIDUAL, MISSING, STRAY = "#00c853", "#ff1744", "#ff9100", "#2979ff"


def write_calibrations(
    folder: Path | str, calibrations: Sequence[Calibration | GridCalibration], replace: bool = False
) -> None:
    for each in calibrations:
        _check_replaceable(Path(folder), each.shot, replace)
    with staged_folder(folder) as scratch:
        for each in calibrations:
            write_json(scratch / f"{each.shot.name}.json", calibration_json(each))
            write_png(scratch / f"{each.shot.name}{PICTURE_SUFFIX}", residual_picture(each))


def calibration_json(calibration: Calibration | GridCalibration) -> dict[str, Any]:
    common = {
        "version": CALIBRATION_VERSION,
        "image_size": calibration.shot.size,
        "image_sha256": _digest(calibration.shot),
        "rms_px": calibration.rms_px,
    }
    if isinstance(calibration, GridCalibration):
        grid = {"pose_known": False, "grid": calibration.kind, "holes": len(calibration.pixels)}
        scale = {"pixel_mm": calibration.pixel_mm} if calibration.pixel_mm else {}
        return common | grid | scale | {"distortion": calibration.distortion.to_json()}
    camera, deviations, residuals = calibration.camera, asdict(calibration.deviations), calibration.residuals
    keys = {
        "pose_known": calibration.pose_known,
        "focal_px": camera.focal_px,
        "principal_point_px": camera.intrinsics[:2, 2],
    }
    if calibration.pose_known:
        keys |= {"source_mm": camera.source, "mirrored": camera.mirrored}
    else:
        del deviations["source_mm"], deviations["rotation_deg"]
    beads = [
        {"bead": bead + 1, "pixel": calibration.pixels[bead].round(3), "residual_px": residuals[bead].round(3)}
        for bead in np.flatnonzero(found(calibration.pixels))
    ]
    seen = {"beads": beads, "discs": calibration.discs.round(1)}
    return common | keys | {"standard_deviations": deviations} | camera.to_json() | seen


def read_bead_discs(path: Path) -> np.ndarray:
    """Column, row and radius of the beads in the image that a camera file was calibrated on, if it is one of ours."""
    ours = is_own_camera(path)
    try:
        discs = np.array(read_json(path, "camera file").get("discs", []) if ours else [], float).reshape(-1, 3)
    except (TypeError, ValueError) as error:
        raise InputError(f"camera file {path}: 'discs' must be rows of three numbers") from error
    return discs[(np.abs(discs) < 1e5).all(axis=1)]


def residual_picture(calibration: Calibration | GridCalibration) -> np.ndarray:
    """RGB: the shot with its matched beads, their magnified residuals, missing beads and stray spots."""
    shot = calibration.shot
    canvas, zoom = _backdrop(shot)
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(13)

    def place(pixel: np.ndarray) -> np.ndarray:
        return (pixel + 0.5) * zoom - 0.5

    def ring(pixel: np.ndarray, colour: str) -> None:
        pen.ellipse([*(place(pixel) - reach), *(place(pixel) + reach)], outline=colour)

    reach = 2 + zoom * (np.median(shot.spots.radii) if len(shot.spots) else 4)
    for pixel in shot.spots.pixels:
        ring(pixel, STRAY)
    matched = found(calibration.pixels)
    for pixel, residual in zip(calibration.pixels[matched], calibration.residuals[matched], strict=True):
        ring(pixel, MATCHED)
        pen.line([*place(pixel), *place(pixel + RESIDUAL_GAIN * residual)], RESIDUAL, 2)
    if isinstance(calibration, Calibration):
        for bead, pixel in enumerate(calibration.camera.project(calibration.beads).clip(-1e4, 1e5)):
            if not matched[bead]:
                ring(pixel, MISSING)
            pen.text(tuple(place(pixel) + 0.8 * reach), str(bead + 1), MATCHED if matched[bead] else MISSING, font)
    legend = (
        (f"{calibration.rms_px:.2f} px RMS", "white"),
        (f"{matched.sum()} matched", MATCHED),
        (f"residual x {RESIDUAL_GAIN}", RESIDUAL),
        ("not found", MISSING),
        ("stray spot", STRAY),
    )
    pen.rectangle((0, 0, 105, 17 * len(legend) + 6), "black")
    for line, (text, colour) in enumerate(legend):
        pen.text((5, 4 + 17 * line), text, colour, font)
    return np.asarray(canvas)


def _digest(shot: Shot) -> str:
    return hashlib.sha256(shot.image.astype("<f4").tobytes()).hexdigest()


def _check_replaceable(folder: Path, shot: Shot, replace: bool) -> None:
    """The same shot may be calibrated again. Studies may still name the calibration of another."""
    file, picture = folder / f"{shot.name}.json", folder / f"{shot.name}{PICTURE_SUFFIX}"
    if file.exists() or picture.exists():
        earlier = json_or_empty(file)
        if file.exists() and "rms_px" not in earlier:
            raise InputError(f"the output would overwrite {file}, which is not a calibration: choose another folder")
        if not replace and earlier.get("image_sha256") != _digest(shot):
            taken = file if earlier else picture
            raise InputError(f"{taken} is of another image: choose another folder, or give --replace")


def _backdrop(shot: Shot) -> tuple[Image.Image, float]:
    low, high = np.percentile(shot.image[::4, ::4], [0.1, 99.5])
    grey = Image.fromarray((255 * np.clip((shot.image - low) / (high - low + 1e-12), 0, 1)).astype(np.uint8))
    zoom = PICTURE_WIDTH / max(shot.size)
    return grey.resize((max(1, round(shot.size[0] * zoom)), max(1, round(shot.size[1] * zoom)))).convert("RGB"), zoom

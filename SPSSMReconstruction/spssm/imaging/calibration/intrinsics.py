"""What is known of an X-ray device apart from where it stood."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spssm.errors import InputError
from spssm.imaging.camera import Camera
from spssm.imaging.distortion import Distortion
from spssm.storage import check_version, read_json

CALIBRATION_VERSION = 1


@dataclass(frozen=True, eq=False)
class Intrinsics:
    size: tuple[int, int]
    matrix: np.ndarray | None = None
    """K with positive focal lengths, so it says nothing of mirroring. A grid shot gives none."""
    distortion: Distortion | None = None
    focal_sd: float = 0.0
    """As a fraction of the focal length."""
    principal_point_sd_px: float = 0.0
    pixel_mm: float | None = None

    def check_size(self, size: tuple[int, int]) -> None:
        if size != self.size:
            raise InputError(
                f"the image is {size[0]}×{size[1]} but the calibration is for {self.size[0]}×{self.size[1]}"
            )


def unmirrored(matrix: np.ndarray) -> np.ndarray:
    return matrix * [np.sign(matrix[0, 0]), 1, 1]


def read_intrinsics(path: Path | str) -> Intrinsics:
    """From any file that `spssm calibrate` wrote."""
    content = read_json(path, "calibration")
    check_version(content, CALIBRATION_VERSION, f"calibration {path}")
    try:
        width, height = map(int, content["image_size"])
        deviations = content.get("standard_deviations", {})
        camera = Camera(content["projection"]) if "projection" in content else None
        intrinsics = Intrinsics(
            (width, height),
            unmirrored(camera.intrinsics) if camera else None,
            Distortion.from_json(content["distortion"]) if content.get("distortion") else None,
            float(deviations.get("focal_px", 0)) / camera.focal_px if camera else 0.0,
            float(deviations.get("principal_point_px", 0)),
            float(content["pixel_mm"]) if "pixel_mm" in content else None,
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not a file from `spssm calibrate`: {error}") from error
    if not np.isfinite([intrinsics.focal_sd, intrinsics.principal_point_sd_px]).all():
        raise InputError(f"calibration {path} has standard deviations that are not finite")
    return intrinsics

"""The one camera convention.

`projection` takes world (x, y, z, 1) in mm to (column, row, 1) times a positive depth. (0, 0) is the centre of the
top-left pixel. The image may be mirrored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spssm.errors import InputError
from spssm.imaging.distortion import Distortion
from spssm.rigid import unit

LEAST_DEPTH_MM = 200.0
"""From the source to what it images. A mini C-arm has more millimetres than this, and few rooms as many centimetres."""


@dataclass(frozen=True)
class CameraUncertainty:
    """Standard deviations, per axis, of a rough camera's pose about the imaged anatomy."""

    rotation_deg: float
    translation_mm: float

    def __post_init__(self) -> None:
        if not (0 < self.rotation_deg <= 180 and 0 < self.translation_mm < np.inf):
            raise InputError("a camera's 'uncertainty' needs a positive 'rotation_deg' and 'translation_mm'")


@dataclass(frozen=True, eq=False)
class Camera:
    projection: np.ndarray
    """(3, 4), scaled on creation so that depth is in mm. It gives undistorted pixels."""
    uncertainty: CameraUncertainty | None = None
    distortion: Distortion | None = None

    def __post_init__(self) -> None:
        try:
            matrix = np.array(self.projection, float)
        except (TypeError, ValueError):
            matrix = np.empty(0)
        if matrix.shape != (3, 4) or not (np.abs(matrix) < 1e30).all():
            raise InputError("a camera's projection must be 3 rows of 4 finite numbers")
        if np.linalg.norm(matrix[2, :3]) < 1e-30 or abs(np.linalg.det(unit(matrix[:, :3]))) < 1e-6:
            raise InputError("the camera is singular: its projection has no X-ray source")
        object.__setattr__(self, "projection", matrix / np.linalg.norm(matrix[2, :3]))

    @cached_property
    def source(self) -> np.ndarray:
        return -np.linalg.solve(self.projection[:, :3], self.projection[:, 3])

    @property
    def axis(self) -> np.ndarray:
        """The unit vector from the source, square onto the detector."""
        return self.projection[2, :3]

    @cached_property
    def focal_px(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.projection[:, :3]))))

    @property
    def mirrored(self) -> bool:
        """Whether the image is as seen from the detector, and not from the source."""
        return bool(np.linalg.det(self.projection[:, :3]) < 0)

    @property
    def intrinsics(self) -> np.ndarray:
        """K in projection = K [R | t], where R is a rotation. K[0, 0] is negative if the image is mirrored."""
        inverse = np.linalg.inv(self.projection[:, :3])
        upper = np.linalg.inv(np.linalg.cholesky(inverse.T @ inverse).T)
        return np.triu(upper) * [-1 if self.mirrored else 1, 1, 1]

    def depth(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axis + self.projection[2, 3]

    def project(self, points: np.ndarray) -> np.ndarray:
        """World points (..., 3) to pixels (..., 2) of the stored image."""
        scaled = points @ self.projection[:, :3].T + self.projection[:, 3]
        return self.distort(scaled[..., :2] / scaled[..., 2:])

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Unit directions (..., 3) from the source through pixels (..., 2) of the stored image."""
        inverse = np.linalg.inv(self.projection[:, :3])
        return unit(self.undistort(pixels) @ inverse[:, :2].T + inverse[:, 2])

    def distort(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels of `projection` to pixels of the stored image."""
        return self.distortion.distort(pixels) if self.distortion else pixels

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels of the stored image to pixels of `projection`."""
        return self.distortion.undistort(pixels) if self.distortion else pixels

    def transformed(self, pose: np.ndarray) -> "Camera":
        """The camera carried along by `pose`: it sees `pose @ x` where this one sees `x`."""
        return replace(self, projection=self.projection @ np.linalg.inv(pose))

    def to_json(self) -> dict[str, Any]:
        """The keys that a study's view or a camera file holds."""
        keys: dict[str, Any] = {"projection": self.projection.tolist()}
        if self.distortion:
            keys["distortion"] = self.distortion.to_json()
        if self.uncertainty:
            keys["uncertainty"] = vars(self.uncertainty)
        return keys

    @classmethod
    def from_json(cls, keys: Mapping[str, Any]) -> "Camera":
        if keys.get("pose_known") is False:
            raise InputError(
                "this calibration is from a flat phantom or a grid, which fixes neither pose nor mirroring: "
                "give it as --intrinsics, with fiducials or with the C-arm's angles"
            )
        if "projection" not in keys:
            raise InputError("the camera has no 'projection'")
        uncertainty = CameraUncertainty(**keys["uncertainty"]) if keys.get("uncertainty") else None
        distortion = Distortion.from_json(keys["distortion"]) if keys.get("distortion") else None
        return cls(keys["projection"], uncertainty, distortion)


def look_at(
    target: ArrayLike, direction: ArrayLike, up: ArrayLike, distance_mm: float, focal_px: float, size: tuple[int, int]
) -> Camera:
    """A camera whose beam runs along `direction` and meets `target` in the middle of a (width, height) image."""
    forward = unit(np.asarray(direction, float))
    right = unit(np.cross(forward, np.asarray(up, float)))
    rotation = np.array([right, np.cross(forward, right), forward])
    intrinsics = np.array([[focal_px, 0, (size[0] - 1) / 2], [0, focal_px, (size[1] - 1) / 2], [0, 0, 1]])
    source = np.asarray(target, float) - distance_mm * forward
    return Camera(intrinsics @ np.column_stack([rotation, -rotation @ source]))


def nearest_point(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The point nearest to lines given by origins (N, 3) and unit directions (N, 3)."""
    across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    return np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, origins), rcond=None)[0]


def triangulate(cameras: list[Camera], pixels: np.ndarray) -> np.ndarray:
    """The world point that each camera sees at its row of `pixels` (N, 2)."""
    rays = [camera.rays(pixel) for camera, pixel in zip(cameras, pixels, strict=True)]
    return nearest_point(np.array([camera.source for camera in cameras]), np.array(rays))

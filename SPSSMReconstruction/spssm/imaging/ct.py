"""CT volumes in any orientation, and their files."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from spssm.errors import InputError, about
from spssm.isolation import read_isolated
from spssm.rigid import transform_points, unit
from spssm.shape.volume_files import VOLUME_TYPES, check_voxel_count
from spssm.storage import existing_file

MIN_SLICES = 4
MIN_VOXEL_MM, MAX_VOXEL_MM = 0.01, 50.0
BONE_HU = 200
WATER_PER_MM = 0.02


@dataclass(frozen=True, eq=False)
class CT:
    hounsfield: np.ndarray
    """Indexed [k, j, i], as SimpleITK and `slicer.util.arrayFromVolume` give it."""
    index_to_lps: np.ndarray
    """(4, 4): takes (i, j, k, 1) to mm. It may mirror and shear."""

    def __post_init__(self) -> None:
        if self.hounsfield.ndim != 3 or min(self.hounsfield.shape) < MIN_SLICES:
            raise InputError(f"a CT is one grey 3D volume, at least {MIN_SLICES} voxels each way")
        check_voxel_count(self.hounsfield.shape, "the CT")
        matrix = self.index_to_lps
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or abs(np.linalg.det(unit(matrix[:3, :3].T))) < 0.1:
            raise InputError("the CT's index-to-LPS matrix must be 4×4, finite and not singular")
        if not all(MIN_VOXEL_MM <= math.hypot(*axis) <= MAX_VOXEL_MM for axis in matrix[:3, :3].T):
            raise InputError(
                f"the CT's voxels are not {MIN_VOXEL_MM} to {MAX_VOXEL_MM:.0f} wide: save it in millimetres"
            )
        lowest, highest = self.hounsfield.min(), self.hounsfield.max()
        if not np.isfinite([lowest, highest]).all():
            raise InputError("the CT has voxels that are not finite")
        if highest < BONE_HU or lowest >= 0:
            raise InputError(
                f"the CT is not in Hounsfield units: it needs values below 0 and, for bone, above {BONE_HU}"
            )

    @cached_property
    def attenuation(self) -> np.ndarray:
        """Per mm. Mineral counts twice as much as in the CT, because a radiograph's beam is softer."""
        relative = self.hounsfield.astype(np.float32)
        for one_slice in relative:
            one_slice += np.maximum(one_slice - 100, 0) + 1000
        relative *= WATER_PER_MM / 1000
        return np.maximum(relative, 0, out=relative)

    def bone_points(self) -> np.ndarray:
        """(N, 3): an even sample of the voxels that are as dense as bone, leaving out the table where possible."""
        found = np.flatnonzero(self.hounsfield >= BONE_HU)
        indices = np.column_stack(np.unravel_index(found[:: len(found) // 50_000 + 1], self.hounsfield.shape))
        # The table's shell is thin and has air beside it.
        steps = np.diag(np.ceil(4 / np.linalg.norm(self.index_to_lps[:3, 2::-1], axis=0))).astype(int)
        around = (indices + np.vstack([steps, -steps])[:, None]).clip(0, np.subtract(self.hounsfield.shape, 1))
        in_flesh = self.hounsfield[tuple(around.T)].min(axis=1) > -400
        return transform_points(self.index_to_lps, indices[in_flesh | ~in_flesh.any(), ::-1])

    def contains(self, points: np.ndarray, margin_mm: float = 0.0) -> np.ndarray:
        """Whether points (..., 3) lie at least this far inside the volume."""
        to_index = np.linalg.inv(self.index_to_lps)
        indices, margin = transform_points(to_index, points), margin_mm * np.linalg.norm(to_index[:3, :3], axis=1)
        return ((indices >= margin - 0.5) & (indices <= self.hounsfield.shape[::-1] - margin - 0.5)).all(axis=-1)


def is_ct_path(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(VOLUME_TYPES)


def read_ct(path: Path | str) -> CT:
    """From a folder that holds one DICOM series, or a NRRD, NIfTI or MetaImage file."""
    if Path(path).is_dir():
        volume = read_isolated("spssm.imaging.ct_series:read_series", Path(path), MIN_SLICES)
    else:
        volume = read_isolated("spssm.shape.volume_files:read_volume", existing_file(path, "CT"))
    with about(path):
        return CT(*volume)

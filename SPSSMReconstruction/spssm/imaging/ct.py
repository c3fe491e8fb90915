"""CT volumes in any orientation, and their files."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spssm.errors import InputError
from spssm.rigid import make_pose, transform_points, unit
from spssm.storage import existing_file

MAX_VOXELS = 2**28
MIN_SLICES = 4
BONE_HU = 200
WATER_PER_MM = 0.02


@dataclass(frozen=True, eq=False)
class CT:
    hounsfield: np.ndarray
    """Indexed [k, j, i], as SimpleITK and `slicer.util.arrayFromVolume` give it."""
    index_to_lps: np.ndarray
    """(4, 4): takes (i, j, k, 1) to mm. It may mirror and shear."""

    def __post_init__(self) -> None:
        _check_shape(self.hounsfield.shape)
        matrix = self.index_to_lps
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or abs(np.linalg.det(unit(matrix[:3, :3].T))) < 0.1:
            raise InputError("the CT's index-to-LPS matrix must be 4×4, finite and not singular")
        if not np.isfinite(self.hounsfield).all():
            raise InputError("the CT has voxels that are not finite")
        if self.hounsfield.max() < BONE_HU or self.hounsfield.min() >= 0:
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
    return path.is_dir() or path.name.lower().endswith((".nrrd", ".nhdr", ".nii", ".nii.gz"))


def read_ct(path: Path | str) -> CT:
    """From a folder that holds one DICOM series, or a NRRD or NIfTI file."""
    import SimpleITK as sitk

    path = Path(path)
    with _quiet_itk(path):
        image, index_to_lps = _read_series(path) if path.is_dir() else _read_file(existing_file(path, "CT"))
    return CT(sitk.GetArrayFromImage(image), index_to_lps)


def _read_file(path: Path) -> tuple[Any, np.ndarray]:
    from spssm.shape.label_maps import check_length

    header = _header(path)
    _check_shape(header.GetSize())
    keys = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()}
    if "NRRD_space" not in keys and keys.get("qform_code", "0") == keys.get("sform_code", "0") == "0":
        raise InputError(f"{path} does not state its orientation in the patient, so left and right are unknown")
    check_length(path, header)
    return header.Execute(), _geometry(header)


def _read_series(folder: Path) -> tuple[Any, np.ndarray]:
    import SimpleITK as sitk

    reader = sitk.ImageSeriesReader()
    every_series = [reader.GetGDCMSeriesFileNames(str(folder), uid) for uid in reader.GetGDCMSeriesIDs(str(folder))]
    stacks = [files for files in every_series if len(files) >= MIN_SLICES]
    if len(stacks) != 1:
        raise InputError(f"{folder} must hold one DICOM series of slices, but holds {len(stacks)}")
    files, first = stacks[0], _header(stacks[0][0])
    _check_shape((*first.GetSize()[:2], len(files)))
    if not all(map(first.HasMetaDataKey, ("0008|0060", "0020|0032", "0020|0037", "0028|0030"))):
        raise InputError(f"the slices in {folder} do not state their modality, position, orientation and pixel size")
    if first.GetMetaData("0008|0060").strip() != "CT":
        raise InputError(f"the series in {folder} is not a CT")
    # ITK would space the slices evenly and square to each other, which hides a lost slice or a tilted gantry.
    positions = np.array([_header(file).GetOrigin() for file in files])
    step = (positions[-1] - positions[0]) / (len(files) - 1)
    if np.abs(np.diff(positions, axis=0) - step).max() >= 0.1 * np.linalg.norm(step):
        raise InputError(f"the slices in {folder} are not evenly spaced: one may be missing, damaged or there twice")
    index_to_lps = _geometry(first)
    index_to_lps[:3, 2] = step
    reader.SetFileNames(files)
    reader.SetOutputPixelType(sitk.sitkFloat32)
    return reader.Execute(), index_to_lps


def _header(path: Path | str) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _geometry(header: Any) -> np.ndarray:
    return make_pose(np.reshape(header.GetDirection(), (3, 3)) * header.GetSpacing(), header.GetOrigin())


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or min(shape) < MIN_SLICES:
        raise InputError(f"a CT is one grey 3D volume, at least {MIN_SLICES} voxels each way")
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"the CT has more than {MAX_VOXELS:,} voxels: crop it to the limb")


@contextmanager
def _quiet_itk(path: Path) -> Iterator[None]:
    import SimpleITK as sitk

    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except (RuntimeError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read the CT {path}: it is cut short, damaged, or not DICOM, NRRD or NIfTI") from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)

"""A folder of DICOM slices. GDCM may crash on a damaged one, so call this through `read_isolated`."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from spssm.errors import InputError
from spssm.shape.volume_files import check_voxel_count, index_to_lps, itk_failures, volume_header

MAX_SERIES_FILES = 20_000
_MODALITY, _GEOMETRY = "0008|0060", ("0020|0032", "0020|0037", "0028|0030")


def read_series(folder: Path, least_slices: int) -> tuple[np.ndarray, np.ndarray]:
    """Voxels [k, j, i] of the one series that has enough slices, and the matrix (4, 4) from (i, j, k, 1) to LPS."""
    if sum(1 for _ in folder.iterdir()) > MAX_SERIES_FILES:
        raise InputError(f"{folder} holds more than {MAX_SERIES_FILES:,} files")
    with itk_failures(folder):
        reader = sitk.ImageSeriesReader()
        series = [reader.GetGDCMSeriesFileNames(str(folder), uid) for uid in reader.GetGDCMSeriesIDs(str(folder))]
        stacks = [files for files in series if len(files) >= least_slices]
        if len(stacks) != 1:
            raise InputError(f"{folder} must hold one DICOM series of slices, but holds {len(stacks)}")
        (files,) = stacks
        matrix = _stack_to_lps(folder, files)
        reader.SetFileNames(files)
        reader.SetOutputPixelType(sitk.sitkFloat32)
        return sitk.GetArrayFromImage(reader.Execute()), matrix


def _stack_to_lps(folder: Path, files: tuple[str, ...]) -> np.ndarray:
    """ITK would space the slices evenly and square to each other, which hides a lost slice or a tilted gantry."""
    first = volume_header(files[0])
    check_voxel_count((*first.GetSize(), len(files)), folder)
    if not all(map(first.HasMetaDataKey, (_MODALITY, *_GEOMETRY))):
        raise InputError(f"the slices in {folder} do not state their modality, position, orientation and pixel size")
    if first.GetMetaData(_MODALITY).strip() != "CT":
        raise InputError(f"the series in {folder} is not a CT")
    matrices = np.array([index_to_lps(volume_header(file)) for file in files])
    if not np.allclose(matrices[:, :3, :2], matrices[0, :3, :2], atol=1e-3):
        raise InputError(f"the slices in {folder} differ in orientation or pixel size")
    positions = matrices[:, :3, 3]
    step = (positions[-1] - positions[0]) / (len(files) - 1)
    if np.abs(np.diff(positions, axis=0) - step).max() >= 0.1 * np.linalg.norm(step):
        raise InputError(f"the slices in {folder} are not evenly spaced: one may be missing, damaged or there twice")
    matrices[0, :3, 2] = step
    return matrices[0]

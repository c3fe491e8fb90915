"""The surface of a bone that was segmented in a CT volume. Call this through `read_isolated`."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from spssm.errors import InputError
from spssm.shape.mesh_headers import check_counts
from spssm.shape.polydata import triangle_arrays
from spssm.shape.volume_files import read_volume

_MOST_LABELS = 200


def read_label_map(path: Path, label: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Vertices in LPS and triangles round the voxels of `label`, which may be left out if there is only one."""
    voxels, index_to_lps = read_volume(path)
    inside = _chosen_voxels(voxels, label, path)
    used = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in used)
    # The margin closes a bone that leaves the volume.
    padded = np.pad(inside[box], 1).view(np.uint8)
    voxel_faces = sum(int(np.count_nonzero(np.diff(padded, axis=axis))) for axis in range(3))
    check_counts(path, voxel_faces, 2 * voxel_faces)
    grid = vtkImageData()
    grid.SetDimensions(padded.shape[::-1])
    grid.GetPointData().SetScalars(numpy_to_vtk(padded.ravel(), deep=True))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(grid)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    smooth = vtkWindowedSincPolyDataFilter()
    smooth.SetInputConnection(contour.GetOutputPort())
    smooth.SetNumberOfIterations(30)
    smooth.SetPassBand(0.03)
    smooth.NormalizeCoordinatesOn()
    smooth.Update()
    points, triangles = triangle_arrays(smooth.GetOutput())
    indices = points + [extent.start - 1 for extent in box[::-1]]
    return indices @ index_to_lps[:3, :3].T + index_to_lps[:3, 3], triangles


def _chosen_voxels(voxels: np.ndarray, label: int | None, path: Path) -> np.ndarray:
    labels = np.zeros(0, voxels.dtype)
    for one_slice in voxels:
        labels = np.union1d(labels, one_slice[one_slice != 0])
        if len(labels) > _MOST_LABELS or not np.isfinite(labels).all() or (labels != np.round(labels)).any():
            raise InputError(f"{path} is an image, not a label map: segment the bone first")
    if not len(labels):
        raise InputError(f"{path} is empty: no voxel has a label")
    listed = ", ".join(str(int(value)) for value in labels[:20])
    if label is None and len(labels) > 1:
        raise InputError(f"{path} has several labels ({listed}): choose the bone's with --label")
    if label is not None and label not in labels:
        raise InputError(f"{path} has no label {label}, only {listed}")
    return voxels == (labels[0] if label is None else label)

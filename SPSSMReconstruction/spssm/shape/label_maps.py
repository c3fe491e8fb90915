"""The surface of a bone that was segmented in a CT volume."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from spssm.errors import InputError

MAX_VOXELS = 2**30
_MOST_LABELS = 200


def read_label_map(path: Path, label: int | None) -> vtkPolyData:
    """Triangles in LPS round the voxels of `label`, which may be left out if there is only one."""
    image = _read_volume(path)
    inside = _chosen_voxels(sitk.GetArrayViewFromImage(image), label, path)
    box = ndimage.find_objects(inside.view(np.uint8))[0]
    # The margin closes a bone that leaves the volume.
    padded = np.pad(inside[box], 1).astype(np.uint8)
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
    points = vtk_to_numpy(smooth.GetOutput().GetPoints().GetData())
    indices = points + [extent.start - 1 for extent in box[::-1]]
    points[:] = (indices * image.GetSpacing()) @ np.reshape(image.GetDirection(), (3, 3)).T + image.GetOrigin()
    return smooth.GetOutput()


def _read_volume(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if np.prod(reader.GetSize(), dtype=float) > MAX_VOXELS:
            raise InputError(f"{path} has more than {MAX_VOXELS:,} voxels")
        if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
            raise InputError(f"{path} is not a 3D label map with one layer: export the bone's segment alone")
        return reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{path} is cut short, damaged or not a label map") from error


def _chosen_voxels(voxels: np.ndarray, label: int | None, path: Path) -> np.ndarray:
    labels = np.unique(voxels[voxels != 0])
    if not len(labels):
        raise InputError(f"{path} is empty: no voxel has a label")
    if len(labels) > _MOST_LABELS or (labels != np.round(labels)).any():
        raise InputError(f"{path} is an image, not a label map: segment the bone first")
    listed = ", ".join(str(int(value)) for value in labels[:20])
    if label is None and len(labels) > 1:
        raise InputError(f"{path} has several labels ({listed}): choose the bone's with --label")
    if label is not None and label not in labels:
        raise InputError(f"{path} has no label {label}, only {listed}")
    return voxels == (labels[0] if label is None else label)

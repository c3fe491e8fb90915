"""The surface of a bone that was segmented in a CT volume."""

import gzip
import math
import re
import zlib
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
        if math.prod(reader.GetSize()) > MAX_VOXELS:
            raise InputError(f"{path} has more than {MAX_VOXELS:,} voxels")
        if reader.GetDimension() != 3 or reader.GetNumberOfComponents() != 1:
            raise InputError(f"{path} is not a 3D label map with one layer: export the bone's segment alone")
        codes = [reader.GetMetaData(key) for key in ("qform_code", "sform_code") if reader.HasMetaDataKey(key)]
        if codes == ["0", "0"]:
            raise InputError(f"{path} does not state its orientation, so a left bone could be read as a right one")
        check_length(path, reader)
        return reader.Execute()
    except (RuntimeError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is cut short, damaged or not a label map") from error


def check_length(path: Path, header: sitk.ImageFileReader) -> None:
    """Raises EOFError for a NIfTI or MetaImage file that is cut short, whose missing end ITK may fill with zeros."""
    length = math.prod(header.GetSize()) * sitk.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        if header.HasMetaDataKey("vox_offset"):
            length = math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
            length += int(float(header.GetMetaData("vox_offset")))
        elif local := re.match(rb"(?s).*?ElementDataFile = LOCAL\r?\n", stream.read(2**16)):
            packed = re.search(rb"CompressedDataSize = (\d+)", local[0])
            length = local.end() + (int(packed[1]) if packed else 0 if b"CompressedData = True" in local[0] else length)
        else:
            return
        stream.seek(length - 1)
        if not stream.read(1):
            raise EOFError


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

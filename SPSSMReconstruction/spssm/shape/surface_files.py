"""Surfaces to and from VTK and files."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkIOPLY import vtkPLYReader, vtkPLYWriter

from spssm.shape.surface import Surface
from spssm.storage import existing_file, staged_file


def to_polydata(surface: Surface) -> vtkPolyData:
    points, cells, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(surface.vertices, deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(surface.triangles.astype(np.int64).ravel(), deep=True))
    polydata.SetPoints(points)
    polydata.SetPolys(cells)
    return polydata


def from_polydata(polydata: vtkPolyData) -> Surface:
    """`polydata` must hold only triangles."""
    triangles = vtk_to_numpy(polydata.GetPolys().GetConnectivityArray()).astype(np.int64).reshape(-1, 3)
    return Surface(vtk_to_numpy(polydata.GetPoints().GetData()).astype(float), triangles)


def read_surface(path: Path | str) -> Surface:
    reader = vtkPLYReader()
    reader.SetFileName(str(existing_file(path, "surface")))
    reader.Update()
    return from_polydata(reader.GetOutput())


def write_surface(path: Path | str, surface: Surface) -> None:
    """Binary PLY, marked as LPS the way Slicer marks its own."""
    writer = vtkPLYWriter()
    writer.SetInputData(to_polydata(surface))
    writer.AddComment("SPACE=LPS")
    writer.SetFileTypeToBinary()
    with staged_file(path) as scratch:
        writer.SetFileName(str(scratch))
        if not writer.Write() or writer.GetErrorCode():
            raise OSError(f"could not write {path}")

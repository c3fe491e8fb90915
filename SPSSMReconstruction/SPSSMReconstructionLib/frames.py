"""The one place where the engine's LPS meets the scene's RAS."""

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersCore import vtkTriangleFilter

from spssm.errors import InputError
from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata, to_polydata

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""LPS to RAS, and back."""


def flipped(points: np.ndarray) -> np.ndarray:
    """Points or directions (..., 3) from LPS to RAS, or back."""
    return np.asarray(points) * FLIP.diagonal()[:3]


def flipped_pose(pose: np.ndarray) -> np.ndarray:
    """A pose within LPS as one within RAS, or back."""
    return FLIP @ pose @ FLIP


def world_pose(node: slicer.vtkMRMLTransformableNode) -> np.ndarray:
    """What the node's parent transforms do, in LPS."""
    matrix = vtkMatrix4x4()
    if parent := node.GetParentTransformNode():
        if not parent.IsTransformToWorldLinear():
            raise InputError(f"{node.GetName()} is under a warping transform: harden it in the Data module first")
        parent.GetMatrixTransformToWorld(matrix)
    return flipped_pose(slicer.util.arrayFromVTKMatrix(matrix))


def index_to_lps(volume: slicer.vtkMRMLVolumeNode) -> np.ndarray:
    """Before any parent transform."""
    matrix = vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return FLIP @ slicer.util.arrayFromVTKMatrix(matrix)


def set_pose(transform: slicer.vtkMRMLTransformNode, pose: np.ndarray) -> None:
    transform.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(flipped_pose(pose)))


def surface_polydata(surface: Surface) -> vtkPolyData:
    """In RAS, with normals, and vertex for vertex."""
    turned = surface.transformed(FLIP)
    polydata = to_polydata(turned)
    normals = numpy_to_vtk(turned.normals.astype(np.float32), deep=True)
    normals.SetName("Normals")
    polydata.GetPointData().SetNormals(normals)
    return polydata


def lines_polydata(lines: np.ndarray) -> vtkPolyData:
    """In RAS, from the ends (N, 2, 3) of straight lines."""
    points, cells, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(flipped(lines).reshape(-1, 3), deep=True))
    cells.SetData(2, numpy_to_vtkIdTypeArray(np.arange(2 * len(lines), dtype=np.int64), deep=True))
    polydata.SetPoints(points)
    polydata.SetLines(cells)
    return polydata


def polydata_surface(polydata: vtkPolyData | None, name: str) -> Surface:
    """In LPS, from any polygons or strips in RAS."""
    if polydata is None or not polydata.GetNumberOfPolys() + polydata.GetNumberOfStrips():
        raise InputError(f"{name} has no surface")
    triangles = vtkTriangleFilter()
    triangles.SetInputData(polydata)
    triangles.Update()
    return from_polydata(triangles.GetOutput()).transformed(FLIP)


def write_surface_node(node: slicer.vtkMRMLModelNode, surface: Surface) -> None:
    node.SetAndObservePolyData(surface_polydata(surface))


def read_surface_node(node: slicer.vtkMRMLModelNode) -> Surface:
    """Where it is shown, so with its parent transforms."""
    return polydata_surface(node.GetPolyData(), node.GetName()).transformed(world_pose(node))


def set_point_array(polydata: vtkPolyData, name: str, values: np.ndarray) -> None:
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(name)
    polydata.GetPointData().AddArray(array)


def point_array(polydata: vtkPolyData, name: str) -> np.ndarray:
    return vtk_to_numpy(polydata.GetPointData().GetArray(name)).copy()

"""PLY, STL, OBJ, VTK and VTP files. VTK's readers may crash on a damaged one, so call this through `read_isolated`."""

import re
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from spssm.errors import InputError
from spssm.shape.mesh_headers import MAX_MESH_BYTES, check_announced_size, check_counts, is_complete
from spssm.shape.polydata import triangle_arrays

MAX_FACE_CORNERS = 5000
_READERS = {
    ".ply": vtkPLYReader,
    ".stl": vtkSTLReader,
    ".obj": vtkOBJReader,
    ".vtk": vtkPolyDataReader,
    ".vtp": vtkXMLPolyDataReader,
}


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vertices in LPS, and triangles. As in Slicer, a file is LPS unless it is marked `SPACE=RAS`."""
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path} is larger than {MAX_MESH_BYTES >> 20} MB")
    kind, content = path.suffix.lower(), path.read_bytes()
    unreadable = InputError(f"{path} is cut short, damaged or not a surface in {kind[1:].upper()} format")
    if not is_complete(kind, content):
        raise unreadable
    check_announced_size(path, content)
    messages = vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(messages)
    reader = _READERS[kind]()
    reader.SetFileName(str(path))
    reader.Update()
    polydata = reader.GetOutput()
    # Messages that quote a binary file come as bytes.
    if re.search("error|premature|unexpected", str(messages.GetOutput()).replace(str(path), ""), re.IGNORECASE):
        raise unreadable
    cells = polydata.GetPolys(), polydata.GetStrips()
    corners = np.concatenate([vtk_to_numpy(each.GetConnectivityArray()) for each in cells])
    if not len(corners):
        raise InputError(f"{path} holds no triangles")
    point_count = polydata.GetNumberOfPoints()
    if not all(map(vtkCellArray.IsValid, cells)) or corners.min() < 0 or corners.max() >= point_count:
        raise unreadable
    check_counts(path, point_count, len(corners) - 2 * sum(each.GetNumberOfCells() for each in cells))
    face_sizes = np.diff(vtk_to_numpy(polydata.GetPolys().GetOffsetsArray()))
    if face_sizes.min(initial=3) < 3:
        raise unreadable
    if face_sizes.max(initial=3) > MAX_FACE_CORNERS:
        raise InputError(f"{path} has a face with more than {MAX_FACE_CORNERS:,} corners: save it as triangles")
    if not np.isfinite(vtk_to_numpy(polydata.GetPoints().GetData())).all():
        raise InputError(f"{path} has coordinates that are not numbers")
    # OBJ has no counts and no end mark, but lists its faces last.
    if kind == ".obj" and len(np.unique(corners)) < 0.99 * point_count and len(corners) < 5.9 * point_count:
        raise unreadable
    triangulate = vtkTriangleFilter()
    triangulate.SetInputData(polydata)
    triangulate.Update()
    vertices, triangles = triangle_arrays(triangulate.GetOutput())
    return vertices * (-1, -1, 1) if _is_marked_ras(content, polydata) else vertices, triangles


def _is_marked_ras(content: bytes, polydata: vtkPolyData) -> bool:
    mark = polydata.GetFieldData().GetAbstractArray("SPACE")
    return b"SPACE=RAS" in content[:1024] or bool(mark and mark.GetNumberOfValues() and mark.GetValue(0) == "RAS")

"""PLY, STL, OBJ, VTK and VTP files, read without VTK's chatter and without trusting one that is cut short."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from spssm.errors import InputError

_READERS = {
    ".ply": vtkPLYReader,
    ".stl": vtkSTLReader,
    ".obj": vtkOBJReader,
    ".vtk": vtkPolyDataReader,
    ".vtp": vtkXMLPolyDataReader,
}


def read_mesh(path: Path) -> vtkPolyData:
    """Triangles in LPS. As in Slicer, a file is LPS unless it is marked `SPACE=RAS`."""
    kind, content = path.suffix.lower(), path.read_bytes()
    unreadable = InputError(f"{path} is cut short, damaged or not a surface in {kind[1:].upper()} format")
    if not _is_complete(kind, content):
        raise unreadable
    reader = _READERS[kind]()
    reader.SetFileName(str(path))
    with _captured_messages() as messages:
        reader.Update()
    polydata = reader.GetOutput()
    # Messages that quote a binary file come as bytes.
    if re.search("error|premature|unexpected", str(messages.GetOutput()), re.IGNORECASE):
        raise unreadable
    cells = polydata.GetPolys(), polydata.GetStrips()
    corners = np.concatenate([vtk_to_numpy(cell_array.GetConnectivityArray()) for cell_array in cells])
    if not len(corners):
        raise InputError(f"{path} holds no triangles")
    if corners.min() < 0 or corners.max() >= polydata.GetNumberOfPoints():
        raise unreadable
    points = vtk_to_numpy(polydata.GetPoints().GetData())
    if not np.isfinite(points).all():
        raise InputError(f"{path} has coordinates that are not numbers")
    # OBJ has no counts and no end mark, but lists its faces last.
    if kind == ".obj" and len(np.unique(corners)) < 0.99 * len(points) and len(corners) < 5.9 * len(points):
        raise unreadable
    mark = polydata.GetFieldData().GetAbstractArray("SPACE")
    if b"SPACE=RAS" in content[:1024] or (mark and mark.GetNumberOfValues() and mark.GetValue(0) == "RAS"):
        points[:, :2] *= -1
    triangulate = vtkTriangleFilter()
    triangulate.SetInputData(polydata)
    triangulate.Update()
    return triangulate.GetOutput()


def _is_complete(kind: str, content: bytes) -> bool:
    """VTK reads on past the end of a PLY file, and takes what there is of an STL file."""
    if kind == ".stl":
        announced = int.from_bytes(content[80:84], "little")
        return 0 < 50 * announced <= len(content) - 84 or b"endsolid" in content[-1024:].lower()
    if kind != ".ply":
        return bool(content)
    header, end_mark, body = content.partition(b"end_header")
    elements, least_bytes, count = 0, 0, 0
    for words in map(bytes.split, header.splitlines()):
        if len(words) == 3 and words[0] == b"element" and words[2].isdigit():
            count = int(words[2])
            elements += count
        elif len(words) == 3 and words[0] == b"property":
            least_bytes += count * _ply_size(words[1])
        elif len(words) == 5 and words[4].startswith(b"vertex_ind"):
            least_bytes += count * (_ply_size(words[2]) + 3 * _ply_size(words[3]))
    long_enough = body.rstrip().count(b"\n") >= elements if b"format ascii" in header else len(body) > least_bytes
    return header.startswith(b"ply") and bool(end_mark) and long_enough


def _ply_size(type_name: bytes) -> int:
    sizes = {b"char": 1, b"8": 1, b"short": 2, b"16": 2, b"double": 8, b"64": 8}
    return next((size for ending, size in sizes.items() if type_name.endswith(ending)), 4)


@contextmanager
def _captured_messages() -> Iterator[vtkStringOutputWindow]:
    window, verbosity = vtkOutputWindow.GetInstance(), vtkLogger.GetCurrentVerbosityCutoff()
    messages = vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(messages)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield messages
    finally:
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(verbosity)

"""Surfaces to and from VTK and files."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkIOPLY import vtkPLYWriter

from spssm.errors import InputError
from spssm.isolation import read_isolated
from spssm.shape.polydata import triangle_arrays
from spssm.shape.repair import repaired
from spssm.shape.surface import Surface
from spssm.shape.volume_files import VOLUME_TYPES
from spssm.storage import existing_file, staged_file

MESH_TYPES = (".ply", ".stl", ".obj", ".vtk", ".vtp")
SURFACE_TYPES = MESH_TYPES + VOLUME_TYPES


def to_polydata(surface: Surface) -> vtkPolyData:
    points, cells, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(surface.vertices, deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(surface.triangles.astype(np.int64).ravel(), deep=True))
    polydata.SetPoints(points)
    polydata.SetPolys(cells)
    return polydata


def from_polydata(polydata: vtkPolyData) -> Surface:
    """`polydata` must hold only triangles."""
    return Surface(*triangle_arrays(polydata))


def read_surface(path: Path | str, label: int | None = None) -> Surface:
    """One closed bone surface in LPS with outward normals, from a mesh or from a label map's `label`."""
    path = existing_file(path, "surface")
    if not is_surface_file(path):
        raise InputError(f"{path} is not a surface or a label map: use {', '.join(SURFACE_TYPES)}")
    if path.suffix.lower() in MESH_TYPES:
        arrays = read_isolated("spssm.shape.mesh_files:read_mesh", path)
    else:
        arrays = read_isolated("spssm.shape.label_maps:read_label_map", path, label)
    sound = repaired(Surface(*arrays), str(path))
    # Without what the checks worked out, which is three times its size and would add up over a training set.
    return Surface(sound.vertices, sound.triangles)


def is_surface_file(path: Path) -> bool:
    return path.name.lower().endswith(SURFACE_TYPES)


def surface_paths(paths: Iterable[Path | str]) -> list[Path]:
    """These files, and the surface files directly in these folders, each once."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if path.is_dir():
            files = [file for file in sorted(path.iterdir()) if is_surface_file(file) and file.name[0] != "."]
            if not files:
                raise InputError(f"{path} holds no surface or label map ({', '.join(SURFACE_TYPES)})")
        else:
            files = [existing_file(path, "surface")]
        found |= {file.resolve(): file for file in files}
    return list(found.values())


def write_surface(path: Path | str, surface: Surface) -> None:
    """Binary PLY, marked as LPS the way Slicer marks its own."""
    writer = vtkPLYWriter()
    writer.SetInputData(to_polydata(surface))
    writer.AddComment("SPACE=LPS")
    writer.SetFileTypeToBinary()
    with staged_file(path) as scratch:
        writer.SetFileName(str(scratch))
        # On a full disk the writer reports success.
        body_bytes = 12 * len(surface.vertices) + 13 * len(surface.triangles)
        if not writer.Write() or len(scratch.read_bytes().partition(b"end_header\n")[2]) < body_bytes:
            raise OSError(f"could not write {Path(path).name}: the disk may be full")

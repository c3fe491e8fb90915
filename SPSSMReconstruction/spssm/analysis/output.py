"""A reconstruction as a folder of files."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from spssm.analysis.overlays import overlay_picture
from spssm.analysis.report import report
from spssm.analysis.uncertainty import Margins, margins
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.imaging.radiograph import write_png
from spssm.shape.deformities import fractured
from spssm.shape.surface import Surface
from spssm.shape.surface_files import to_polydata, write_surface
from spssm.storage import staged_folder, write_json


def write_results(result: Reconstruction, folder: Path | str) -> None:
    """Write each bone's surface and fragments, an overlay per view and report.json: all of them, or none."""
    errors = {name: margins(bone) for name, bone in result.bones.items()}
    with staged_folder(folder) as scratch:
        for name, bone in result.bones.items():
            write_surface(scratch / f"{name}.ply", bone.surface)
            _write_map(scratch / f"{name}-uncertainty.vtp", bone, errors[name])
            for fragment, surface in fragment_surfaces(bone).items():
                write_surface(scratch / f"{name}-{fragment}.ply", surface)
        for view in range(len(result.views)):
            write_png(scratch / f"overlay-{view + 1}.png", overlay_picture(result, view))
        write_json(scratch / "report.json", report(result, errors))


def fragment_surfaces(bone: BoneResult) -> dict[str, Surface]:
    """The closed fragments as found, each at the lowest moment that shows it."""
    heights, surfaces = bone.shape.vertices[:, 2], {}
    for fragment, height in bone.breaks.items():
        level = float(np.clip((height - heights.min()) / np.ptp(heights), 0.01, 0.99))
        pose = next(pose for placement, pose in bone.poses.items() if placement.fragment == fragment)
        surfaces[fragment] = fractured(bone.shape, level)[fragment == "distal"].transformed(pose)
    return surfaces


def _write_map(path: Path, bone: BoneResult, errors: Margins | None) -> None:
    """The surface with its values per vertex, which VTK's PLY reader would drop."""
    polydata, space = to_polydata(bone.surface), vtkStringArray()
    arrays = {"predicted": (bone.seen == 0).astype(np.uint8), "views": bone.seen.astype(np.uint8)}
    if errors:
        arrays = {"uncertainty_mm": errors.surface.astype(np.float32), **arrays}
    for name, values in arrays.items():
        array = numpy_to_vtk(values, deep=True)
        array.SetName(name)
        polydata.GetPointData().AddArray(array)
    polydata.GetPointData().SetActiveScalars(next(iter(arrays)))
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    polydata.GetFieldData().AddArray(space)
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(polydata)
    writer.SetCompressorTypeToNone()
    writer.SetFileName(str(path))
    if not writer.Write():
        raise OSError(f"could not write {path.name}")

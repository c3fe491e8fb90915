"""A reconstruction as a folder of files."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from spssm.analysis.confidence.next_shot import next_shot
from spssm.analysis.confidence.uncertainty import Margins, margins
from spssm.analysis.folders import indexed_folder
from spssm.analysis.results.figures import data_url
from spssm.analysis.results.overlays import overlay_picture
from spssm.analysis.results.page import bone_sections, report_page
from spssm.analysis.results.report import report
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.shape.deformities import fractured
from spssm.shape.surface import Surface
from spssm.shape.surface_files import to_polydata, write_surface

REPORT = "report.json"


def write_results(result: Reconstruction, folder: Path | str) -> dict[str, Any]:
    """Write the surfaces, overlays and reports: all of them, or none. Gives the content of report.json."""
    return write_with_margins(result, Path(folder))[0]


def write_with_margins(result: Reconstruction, folder: Path) -> tuple[dict[str, Any], dict[str, Margins | None]]:
    """`write_results`, which also gives each bone's error bars."""
    # Pillow and BLAS release the GIL, so their work runs beside the error bars.
    with indexed_folder(folder, REPORT) as (scratch, content), ThreadPoolExecutor(2) as helper:
        shot = helper.submit(next_shot, result)
        overlays = [helper.submit(_write_overlay, scratch, result, view) for view in range(len(result.views))]
        errors = {name: margins(bone) for name, bone in result.bones.items()}
        content |= report(result, errors, shot.result())
        for name, bone in result.bones.items():
            write_surface(scratch / f"{name}.ply", bone.surface)
            _write_map(scratch / f"{name}-uncertainty.vtp", bone, errors[name])
            for fragment, surface in fragment_surfaces(bone).items():
                write_surface(scratch / f"{name}-{fragment}.ply", surface)
        bones = bone_sections(result, content, errors)
        page = report_page(result, content, bones, [overlay.result() for overlay in overlays])
        (scratch / "report.html").write_text(page, encoding="utf-8", errors="replace")
    return content, errors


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
    writer.EncodeAppendedDataOff()
    # Left to write the file itself, it reports success on a full disk. Raw data makes the string come as bytes.
    writer.WriteToOutputStringOn()
    writer.Write()
    path.write_bytes(writer.GetOutputString())


def _write_overlay(folder: Path, result: Reconstruction, view: int) -> str:
    """Gives the picture as a URL for the page."""
    picture = overlay_picture(result, view)
    # Noise holds no repeats that are worth searching for.
    picture.save(folder / f"overlay-{view + 1}.png", compress_level=1, compress_type=zlib.Z_RLE)
    return data_url(picture)

"""Results as files, always in a new folder, so that nothing is overwritten."""

import io
import itertools
import zipfile
from collections.abc import Sequence
from pathlib import Path

import slicer

from spssm.errors import InputError
from spssm.imaging.study import Study
from spssm.imaging.study_files import write_study
from spssm.shape.surface_files import write_surface
from spssm.staging import scratch_folder
from spssm.storage import output_folder
from SPSSMReconstructionLib import frames, nodes
from SPSSMReconstructionLib.fits import Fit, own_surface
from SPSSMReconstructionLib.marks import LABEL_MAP, MASK_COLORS
from SPSSMReconstructionLib.nodes import Node
from SPSSMReconstructionLib.stored_files import stored_bytes

SURFACES, REPORT = (".ply", ".vtp"), (".json", ".html", ".png")
VOXEL_MM = 0.7
"""Of a segmentation that has no CT to take its grid from."""


def export(
    parent: Path,
    fit: Fit | None,
    suffixes: tuple[str, ...] = SURFACES + REPORT,
    segmentation: Node | None = None,
    study: Study | None = None,
    aligned: Sequence[Node] = (),
) -> Path:
    """Write those of the fit's files that have these suffixes, and the rest if given. Gives the new folder."""
    with scratch_folder(output_folder(parent)) as scratch:
        folder = scratch / "export"
        folder.mkdir()
        if fit:
            extract(fit, suffixes, folder)
            for node in aligned if ".ply" in suffixes else ():
                write_surface(folder / f"{nodes.record(node)['bone']}-on-ct.ply", own_surface(node))
        if segmentation:
            _write_segmentation(folder / "bones.seg.nrrd", segmentation)
        if study:
            write_study(folder / "study.json", study)
        names = (parent / f"reconstruction-{number}" for number in itertools.count(1))
        return folder.rename(next(path for path in names if not path.exists()))


def extract(fit: Fit, suffixes: tuple[str, ...], folder: Path) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(stored_bytes(fit.node))) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if name.endswith(suffixes)])
    except zipfile.BadZipFile as error:
        raise InputError(f"the scene's copy of {fit.node.GetName()} is damaged: fit again") from error


def make_segmentation(fit: Fit, ct: Node | None = None, aligned: Sequence[Node] = ()) -> Node:
    """A new segmentation: on the CT's grid if there are bones `aligned` to it, or else in the study's frame."""
    bones = {nodes.record(each)["bone"]: each for each in aligned} if ct and aligned else fit.bones
    node = fit.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", f"bones, {fit.node.GetName()}")
    segmentation = node.GetSegmentation()
    segmentation.SetSourceRepresentationName("Closed surface")
    if ct and aligned:
        node.SetAndObserveTransformNodeID(ct.GetTransformNodeID())
        node.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    else:
        grid = slicer.vtkOrientedImageData()
        grid.SetSpacing((VOXEL_MM,) * 3)
        grid.SetDimensions(1, 1, 1)
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(grid)
        segmentation.SetConversionParameter("Reference image geometry", geometry)
    for name, model in bones.items():
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.SetColor(MASK_COLORS[name])
        segment.AddRepresentation("Closed surface", frames.surface_polydata(own_surface(model)))
        segmentation.AddSegment(segment)
    segmentation.CreateRepresentation(LABEL_MAP)
    segmentation.SetSourceRepresentationName(LABEL_MAP)
    return node


def _write_segmentation(path: Path, node: Node) -> None:
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path))
    storage.SetScene(node.GetScene())
    if not storage.WriteData(node):
        raise OSError(f"could not write {path.name}")

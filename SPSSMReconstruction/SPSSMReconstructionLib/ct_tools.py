"""Fits against a CT or a reference surface in the scene, and radiographs from a CT."""

from collections.abc import Callable, Sequence

import numpy as np
import slicer
from vtkmodules.vtkCommonDataModel import vtkPolyData

from spssm.analysis.ct_comparison import UP, Comparison
from spssm.errors import InputError
from spssm.imaging.ct import CT
from spssm.imaging.study import Study
from spssm.rigid import transform_points, unit
from spssm.shape.surface import Surface
from SPSSMReconstructionLib import frames, nodes
from SPSSMReconstructionLib.fits import SEEN, Fit
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.nodes import Node

DISTANCE = "Distance"
DISTANCE_COLORS = [(0.15, 0.3, 0.85), (0.4, 0.85, 0.45), (0.85, 0.15, 0.15)]
ALIGNED_COLOR = (1.0, 0.75, 0.1)


def read_ct_node(volume: Node, pose: np.ndarray | None = None) -> CT:
    """Before its parent transforms, or else moved by `pose`."""
    if volume.GetImageData() is None:
        raise InputError(f"{volume.GetName()} holds no image")
    to_lps = frames.index_to_lps(volume)
    return CT(nodes.image_array(volume.GetImageData())[..., 0], to_lps if pose is None else pose @ to_lps)


def read_reference(node: Node, segment: str = "") -> Surface:
    """A model, or a segment of a segmentation, where it is shown."""
    if node.IsA("vtkMRMLModelNode"):
        return frames.read_surface_node(node)
    if not node.GetSegmentation().GetSegment(segment):
        raise InputError(f"choose the bone's segment in {node.GetName()}")
    polydata = vtkPolyData()
    # This converts a copy. The node's own surface would appear in the 3D views, and hide the distance map.
    slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentClosedSurfaceRepresentation(node, segment, polydata, False)
    return frames.polydata_surface(polydata, f"this segment of {node.GetName()}").transformed(frames.world_pose(node))


def alignments(fit: Fit | None, ct: Node | None, reference: Node | None, segment: str = "") -> list[Node]:
    """The fit's bones as they were aligned to just these."""
    if fit is None:
        return []
    owners = [node for node in (fit.node, ct, reference) if node]
    found = nodes.find(fit.scene, "aligned", segment=segment)
    return [node for node in found if nodes.owners_of(node) == owners]


def start_comparison(fit: Fit, ct: Node | None, reference: Node | None, segment: str = "") -> Job:
    """Adds to the fit a copy of each bone that is found, which moves with the CT, or else with the reference."""
    anchor = ct or reference
    if anchor is None:
        raise InputError("choose a CT or a reference surface")
    pose, sources = frames.world_pose(anchor), fit.bones
    owners = [node for node in (fit.node, ct, reference) if node]
    bones = {
        name: (fit.surface(name), frames.point_array(node.GetPolyData(), SEEN) > 0) for name, node in sources.items()
    }
    arguments = {
        "bones": bones,
        "side": fit.report["side"],
        "ct": ct and read_ct_node(ct, pose),
        "reference": reference and read_reference(reference, segment),
        "up": unit(pose[:3, :3] @ UP),
    }

    def done(comparisons: dict[str, Comparison]) -> None:
        if not all(owner.GetScene() for owner in owners):
            raise InputError("the alignment was stopped, because one of its nodes was deleted")
        nodes.remove(fit.scene, alignments(fit, ct, reference, segment))
        for name, each in comparisons.items():
            entries = {"bone": name, "segment": segment, "support": each.support, "statistics": each.statistics}
            title = f"{name} aligned, {fit.node.GetName()}"
            node = nodes.add_model(fit.scene, title, "aligned", *owners, color=ALIGNED_COLOR, **entries)
            polydata = frames.surface_polydata(bones[name][0].transformed(np.linalg.inv(pose) @ each.pose))
            if each.distances is not None:
                frames.set_point_array(polydata, DISTANCE, each.distances.astype(np.float32))
            node.SetAndObservePolyData(polydata)
            node.SetAndObserveTransformNodeID(anchor.GetTransformNodeID())
            node.GetDisplayNode().SetVisibility2D(True)
            if each.distances is not None:
                limit = max(float(np.ceil(np.nanpercentile(np.abs(each.distances), 98))), 1.0)
                nodes.show_scale(node, DISTANCE, "mm", (-limit, limit), DISTANCE_COLORS)

    return Job("spssm.analysis.ct_comparison:compare", arguments, done)


def start_ct_study(
    ct: Node,
    side: str,
    bones: Sequence[str],
    angles_deg: Sequence[float],
    done: Callable[[Study], None],
    aim: Node | None = None,
    field_mm: float | None = None,
) -> Job:
    """`aim` is a markup whose first point the beams pass through."""
    pose, target = frames.world_pose(ct), None
    if aim and aim.GetNumberOfDefinedControlPoints():
        target = transform_points(np.linalg.inv(pose), frames.flipped(aim.GetNthControlPointPositionWorld(0)))
    arguments = {"ct": read_ct_node(ct), "pose": pose, "side": side, "bones": bones, "angles_deg": angles_deg}
    return Job(
        "spssm.analysis.ct_comparison:radiographs_of_ct", arguments | {"target": target, "field_mm": field_mm}, done
    )

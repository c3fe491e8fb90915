"""The user's help on the views: markups for landmarks, outlines and ignored regions, and a segmentation for masks."""

from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints

from spssm.errors import InputError
from spssm.imaging.study import View
from spssm.imaging.study_files import ignored_region
from spssm.shape.model import BONES
from SPSSMReconstructionLib import frames, nodes
from SPSSMReconstructionLib.nodes import Node, Scene
from SPSSMReconstructionLib.radiographs import Radiograph, radiographs

IGNORE = "ignore"
KINDS = {
    "landmarks": ("MarkupsFiducial", (1.0, 0.9, 0.2)),
    "outlines": ("MarkupsCurve", (1.0, 0.3, 0.9)),
    "rough_outlines": ("MarkupsCurve", (1.0, 0.6, 0.2)),
    IGNORE: ("MarkupsClosedCurve", (0.3, 0.45, 1.0)),
}
MASK_COLORS = {"femur": (0.95, 0.75, 0.3), "tibia": (0.4, 0.8, 0.5), IGNORE: KINDS[IGNORE][1]}
OFF_PLANE_PX = 1.0
LABEL_MAP = "Binary labelmap"


def new_mark(scene: Scene, kind: str, bone: str = "", name: str = "") -> Node:
    """A markup that belongs to no view until `adopt_marks` finds its first point on one."""
    node_kind, color = KINDS[kind]
    title = name.replace("_", " ") or f"{bone} {kind.replace('_', ' ').removesuffix('s')}".strip()
    node = nodes.add_node(scene, node_kind, title, "mark", kind=kind, bone=bone, landmark=name)
    style_markup(node, color)
    if name:
        node.SetMaximumNumberOfControlPoints(1)
        node.SetControlPointLabelFormat("%N")
    return node


def style_markup(node: Node, color: nodes.Color) -> None:
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetSelectedColor(color)
        display.SetPropertiesLabelVisibility(False)
        display.SetGlyphScale(2.0)
        display.SetFillVisibility(False)


def adopt_marks(scene: Scene) -> None:
    views = radiographs(scene)
    for mark in nodes.find(scene, "mark"):
        if views and not nodes.owners_of(mark) and mark.GetNumberOfDefinedControlPoints():
            first = frames.flipped(mark.GetNthControlPointPositionWorld(0))
            view = min(views, key=lambda view: abs(view.to_pixels(first)[2]))
            mark.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(frames.flipped_pose(np.linalg.inv(view.pose))))
            if nodes.record(mark)["landmark"]:
                nodes.remove(scene, nodes.find(scene, "mark", view.node, **nodes.record(mark)))
            nodes.set_owners(view.carry(mark), view.node)


def add_mark(view: Radiograph, kind: str, pixels: np.ndarray, bone: str = "", name: str = "") -> Node:
    mark = view.carry(new_mark(view.scene, kind, bone, name))
    nodes.set_owners(mark, view.node)
    if not name:
        mark.SetCurveTypeToLinear()
        mark.SetNumberOfPointsPerInterpolatingSegment(1)
    points = vtkPoints()
    points.SetData(numpy_to_vtk(frames.flipped(view.to_world(pixels)), deep=True))
    mark.SetControlPointPositionsWorld(points)
    return mark


def write_help(view: Radiograph, given: View) -> None:
    for kind in ("outlines", "rough_outlines"):
        for bone, lines in getattr(given, kind).items():
            for line in lines:
                add_mark(view, kind, line, bone)
    for bone, named in given.landmarks.items():
        for name, pixel in named.items():
            add_mark(view, "landmarks", pixel[None], bone, name)
    for name, mask in {**given.masks, IGNORE: given.ignored}.items():
        if mask is not None:
            add_mask(view, name, mask)


def read_help(view: Radiograph) -> dict[str, Any]:
    """The keyword arguments of a `View`."""
    masks = read_masks(view)
    given: dict[str, Any] = {"outlines": {}, "rough_outlines": {}, "landmarks": {}, "ignored": masks.pop(IGNORE, None)}
    for mark in nodes.find(view.scene, "mark", view.node):
        kind, bone, name = (nodes.record(mark)[key] for key in ("kind", "bone", "landmark"))
        if mark.GetNumberOfDefinedControlPoints() < {"landmarks": 1, IGNORE: 3}.get(kind, 2):
            continue
        pixels = _pixels(view, mark)
        if kind == "landmarks":
            given[kind].setdefault(bone, {})[name] = pixels[0]
        elif kind == IGNORE:
            region = ignored_region([{"polygon": pixels}], view.size)
            given["ignored"] = region if given["ignored"] is None else region | given["ignored"]
        else:
            given[kind].setdefault(bone, []).append(pixels)
    return given | {"masks": masks}


def add_mask(view: Radiograph, name: str, mask: np.ndarray | None = None) -> Node:
    """The view's segmentation, with a segment of this name."""
    node = nodes.find_one(view.scene, "masks", view.node)
    if node is None:
        node = view.carry(nodes.add_node(view.scene, "Segmentation", f"{view.name} masks", "masks", view.node))
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetOpacity2DFill(0.25)
        node.GetSegmentation().SetSourceRepresentationName(LABEL_MAP)
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(_label_map(np.zeros(view.size[::-1])))
        node.GetSegmentation().SetConversionParameter("Reference image geometry", geometry)
    if not node.GetSegmentation().GetSegmentIdBySegmentName(name):
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.SetColor(MASK_COLORS[name])
        segment.AddRepresentation(LABEL_MAP, _label_map(np.zeros(view.size[::-1]) if mask is None else mask))
        node.GetSegmentation().AddSegment(segment)
    return node


def read_masks(view: Radiograph) -> dict[str, np.ndarray]:
    """By bone, and `IGNORE`. An unpainted segment is no mask."""
    masks: dict[str, np.ndarray] = {}
    for node in nodes.find(view.scene, "masks", view.node):
        segmentation, grid = node.GetSegmentation(), _label_map(np.zeros(view.size[::-1]))
        for identifier in segmentation.GetSegmentIDs():
            name, painted, resampled = segmentation.GetSegment(identifier).GetName(), _label_map(), _label_map()
            if not node.GetBinaryLabelmapRepresentation(identifier, painted) or painted.IsEmpty():
                continue
            slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(painted, grid, resampled)
            mask, key = nodes.image_array(resampled)[0, ..., 0] != 0, name.strip().lower()
            if mask.any():
                if key not in MASK_COLORS:
                    raise InputError(f"the segment {name!r} must be named {', '.join(BONES)} or {IGNORE}")
                masks[key] = mask | masks.get(key, False)
    return masks


def _label_map(mask: np.ndarray | None = None) -> slicer.vtkOrientedImageData:
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(frames.FLIP))
    return image if mask is None else nodes.fill_image(image, mask.astype(np.uint8))


def _pixels(view: Radiograph, mark: Node) -> np.ndarray:
    if mark.IsA("vtkMRMLMarkupsCurveNode"):
        points = vtk_to_numpy(mark.GetCurvePointsWorld().GetData())
    else:
        points = np.array([mark.GetNthControlPointPositionWorld(0)])
    pixels = view.to_pixels(frames.flipped(points))
    if np.abs(pixels[:, 2]).max() > OFF_PLANE_PX:
        raise InputError(f"a point of {mark.GetName()!r} lies off the radiograph: delete it")
    return pixels[:, :2]

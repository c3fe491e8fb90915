"""The nodes that this module makes. Each has a role, a JSON record, and owners without which it is removed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkDataObject, vtkImageData, vtkPolyData

ROLE = "SPSSM.Role"
RECORD = "SPSSM.Record"
OWNER_COUNT = "SPSSM.OwnerCount"
OWNER = "SPSSMOwner"
COLORS = "Colours"
PALETTE_SIZE = 128

Node: TypeAlias = slicer.vtkMRMLNode
Scene: TypeAlias = slicer.vtkMRMLScene
Color = tuple[float, float, float]


@contextmanager
def batched(scene: Scene) -> Iterator[None]:
    """Slicer's views and lists then catch up once, and not for each node."""
    scene.StartState(scene.BatchProcessState)
    try:
        yield
    finally:
        scene.EndState(scene.BatchProcessState)


def add_node(scene: Scene, kind: str, name: str, role: str, /, *owners: Node, **entries: Any) -> Node:
    """`kind` is a class name without "vtkMRML" and "Node"."""
    node = getattr(slicer, f"vtkMRML{kind}Node")()
    node.SetName(name)
    node.SetAttribute(ROLE, role)
    update_record(node, **entries)
    scene.AddNode(node)
    set_owners(node, *owners)
    return node


def set_owners(node: Node, *owners: Node) -> None:
    with slicer.util.NodeModify(node):
        for owner in owners:
            node.AddNodeReferenceID(OWNER, owner.GetID())
        node.SetAttribute(OWNER_COUNT, str(len(owners)))
    if owners and (tree := node.GetScene().GetSubjectHierarchyNode()):
        item, parent = (tree.GetItemByDataNode(each) for each in (node, owners[0]))
        if item and parent:
            tree.SetItemParent(item, parent)
            tree.SetItemExpanded(parent, False)


def owners_of(node: Node) -> list[Node]:
    references = (node.GetNthNodeReference(OWNER, at) for at in range(node.GetNumberOfNodeReferences(OWNER)))
    return [owner for owner in references if owner]


def find(scene: Scene, role: str, *owners: Node, **entries: Any) -> list[Node]:
    """In the scene's order, the nodes of this role that have all these owners and entries."""
    return [
        node
        for node in scene.GetNodes()
        if node.GetAttribute(ROLE) == role
        and all(owner in owners_of(node) for owner in owners)
        and (not entries or entries.items() <= record(node).items())
    ]


def find_one(scene: Scene, role: str, *owners: Node, **entries: Any) -> Node | None:
    return next(iter(find(scene, role, *owners, **entries)), None)


def record(node: Node) -> dict[str, Any]:
    return json.loads(node.GetAttribute(RECORD) or "{}")


def update_record(node: Node, **entries: Any) -> None:
    node.SetAttribute(RECORD, json.dumps(record(node) | entries, default=lambda array: array.tolist()))


def remove(scene: Scene, nodes: list[Node]) -> None:
    """With all that they own."""
    for node in nodes:
        helpers = [node.GetNthDisplayNode(at) for at in range(node.GetNumberOfDisplayNodes())] if _shows(node) else []
        for each in (node, *helpers, node.GetStorageNode()):
            if each and each.GetScene():
                scene.RemoveNode(each)
    if nodes:
        remove_orphans(scene)


def remove_orphans(scene: Scene) -> None:
    remove(
        scene, [node for node in scene.GetNodes() if len(owners_of(node)) < int(node.GetAttribute(OWNER_COUNT) or 0)]
    )


def add_model(scene: Scene, name: str, role: str, *owners: Node, color: Color = (1, 1, 1), **entries: Any) -> Node:
    """Hidden until `arrangement` gives it a view."""
    node, display = add_node(scene, "Model", name, role, *owners, **entries), slicer.vtkMRMLModelDisplayNode()
    display.SetColor(color)
    display.SetVisibility(False)
    display.SetSliceIntersectionThickness(2)
    node.SetAndObserveDisplayNodeID(scene.AddNode(display).GetID())
    return node


def set_colors(scene: Scene, polydata: vtkPolyData, colors: np.ndarray) -> None:
    """Give each cell a uint8 colour (N, 3), through a palette: Slicer logs errors when it maps colours directly."""
    table = _palette(scene)
    known = record(table)["colors"]
    codes, of_cell = np.unique(colors.astype(int) @ (65536, 256, 1), return_inverse=True)
    for code in codes.tolist():
        if code not in known and len(known) < PALETTE_SIZE:
            table.SetColor(len(known), str(len(known)), *(channel / 255 for channel in code.to_bytes(3)), 1)
            known.append(code)
            update_record(table, colors=known)
    indices = np.array([known.index(code) if code in known else 0 for code in codes.tolist()], np.int32)
    array = numpy_to_vtk(indices[of_cell], deep=True)
    array.SetName(COLORS)
    polydata.GetCellData().AddArray(array)


def show_colors(node: Node) -> None:
    """Draw a model in the colours of `set_colors`."""
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(0, PALETTE_SIZE)
        display.SetActiveScalar(COLORS, vtkDataObject.CELL)
        display.SetAndObserveColorNodeID(_palette(node.GetScene()).GetID())
        display.SetScalarVisibility(True)


def show_scale(node: Node, array: str, title: str, limits: tuple[float, float], colors: list[Color]) -> None:
    """Draw a model's array in colours spread over `limits`, with a legend."""
    scene, display = node.GetScene(), node.GetDisplayNode()
    table = find_one(scene, "scale", array=array)
    if table is None:
        table = add_node(scene, "ColorTable", array, "scale", array=array)
        table.SetTypeToUser()
        table.SetNumberOfColors(64)
        stops = np.linspace(0, 63, len(colors))
        for index in range(64):
            table.SetColor(
                index, str(index), *(np.interp(index, stops, channel) for channel in np.transpose(colors)), 1
            )
    table.GetLookupTable().SetNanColor(0.6, 0.6, 0.6, 1)
    with slicer.util.NodeModify(display):
        display.SetActiveScalar(array, vtkDataObject.POINT)
        display.SetAndObserveColorNodeID(table.GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(*limits)
        display.SetScalarVisibility(True)
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(title)
        legend.SetLabelFormat("%.1f")
        legend.SetSize(0.2, 0.4)
        legend.SetPosition(0.95, 0.05)
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()


def set_pixels(volume: Node, pixels: np.ndarray) -> None:
    """From [row, column] or [slice, row, column]."""
    volume.SetAndObserveImageData(fill_image(vtkImageData(), pixels))


def fill_image(image: vtkImageData, pixels: np.ndarray) -> vtkImageData:
    image.SetDimensions((*pixels.shape[::-1], 1)[:3])
    image.GetPointData().SetScalars(numpy_to_vtk(pixels.ravel(), deep=True))
    return image


def image_array(image: vtkImageData) -> np.ndarray:
    """[slice, row, column, component], not copied."""
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(*image.GetDimensions()[::-1], -1)


def _palette(scene: Scene) -> Node:
    table = find_one(scene, "palette")
    if table is None:
        table = add_node(scene, "ColorTable", "SPSSM colours", "palette", colors=[])
        table.SetTypeToUser()
        table.SetNumberOfColors(PALETTE_SIZE)
    return table


def _shows(node: Node) -> bool:
    return node.IsA("vtkMRMLDisplayableNode")

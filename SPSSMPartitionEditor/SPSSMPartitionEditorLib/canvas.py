"""The mean bone as it is shown: its colours, the lines drawn on it, and what lies under the mouse."""

from collections.abc import Sequence

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform
from vtkmodules.vtkFiltersCore import vtkTriangleMeshPointNormals

from spssm.shape.editing.draft import Draft
from spssm.shape.editing.lines import Lines
from spssm.shape.editing.picking import Picker
from spssm.shape.surface import Surface
from SPSSMReconstructionLib.frames import FLIP, flipped, lines_polydata, set_point_array, surface_polydata

COLOR_ARRAY = "Segment colors"
HIDDEN_COLOR = (0.55, 0.55, 0.55)
LINE_LIFT_MM = 0.25


def add_helper_node(scene: slicer.vtkMRMLScene, node: slicer.vtkMRMLDisplayableNode) -> slicer.vtkMRMLDisplayNode:
    """Add a node that the user does not keep, and return its display node."""
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    scene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    return node.GetDisplayNode()


def remove_helper_node(node: slicer.vtkMRMLDisplayableNode) -> None:
    if scene := node.GetScene():
        for each in filter(None, (node.GetDisplayNode(), node)):
            scene.RemoveNode(each)


def segment_colors(draft: Draft) -> np.ndarray:
    """(K, 3) from 0 to 255."""
    return 255 * np.array([HIDDEN_COLOR if segment.hidden else segment.color for segment in draft.segments])


class Canvas:
    def __init__(self, node: slicer.vtkMRMLModelNode, mean: Surface) -> None:
        self.node, self.mean = node, mean
        self._lines: dict[str, slicer.vtkMRMLModelNode] = {}
        self._picker: tuple[object, Picker] | None = None
        self._draws = False

    def open(self) -> None:
        """Give the node the model's mean, whatever another module has done to its mesh."""
        self._polydata = surface_polydata(self.mean)
        self._polydata.GetPoints().SetData(numpy_to_vtk(flipped(self.mean.vertices).astype(np.float32), deep=True))
        set_point_array(self._polydata, COLOR_ARRAY, np.zeros(self.mean.vertices.shape, np.uint8))
        data = self._polydata.GetPointData()
        self._arrays = self._polydata.GetPoints().GetData(), data.GetNormals(), data.GetArray(COLOR_ARRAY)
        self.points, self.normals, self.colors = map(vtk_to_numpy, self._arrays)
        self._draws = True
        self.node.SetAndObservePolyData(self._polydata)
        self.node.CreateDefaultDisplayNodes()
        display = self.node.GetDisplayNode()
        display.SetActiveScalar(COLOR_ARRAY, 0)
        display.SetScalarRangeFlag(display.UseDirectMapping)
        display.SetScalarVisibility(True)
        display.SetAmbient(0.15)

    def close(self) -> None:
        self._draws = False
        while self._lines:
            remove_helper_node(self._lines.popitem()[1])

    def shown_in(self, view: slicer.vtkMRMLViewNode) -> bool:
        display = self.node.GetDisplayNode()
        return bool(display and display.GetVisibility(view.GetID()) and display.GetVisibility3D())

    def to_world(self) -> vtkGeneralTransform:
        transform = vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(self.node.GetParentTransformNode(), None, transform)
        return transform

    @property
    def picker(self) -> Picker:
        """On the bone where it is shown, in world RAS, under whatever transform."""
        parent = self.node.GetParentTransformNode()
        key = self._arrays[0].GetMTime(), parent and (parent.GetID(), parent.GetTransformToWorldMTime())
        if self._picker is None or self._picker[0] != key:
            world = vtkPoints()
            self.to_world().TransformPoints(self._polydata.GetPoints(), world)
            self._picker = key, Picker(self.mean.with_vertices(vtk_to_numpy(world.GetData()).astype(float)))
        return self._picker[1]

    def color(self, vertices: np.ndarray | slice, colors: np.ndarray) -> None:
        self.colors[vertices] = colors
        self._arrays[2].Modified()
        self._polydata.Modified()

    def reshape(self, vertices: np.ndarray) -> None:
        for axis, sign in enumerate(FLIP.diagonal()[:3].tolist()):
            np.multiply(vertices[:, axis], sign, out=self.points[:, axis])
        self._arrays[0].Modified()
        shading = vtkTriangleMeshPointNormals()
        bare = self._polydata.NewInstance()
        bare.CopyStructure(self._polydata)
        shading.SetInputData(bare)
        shading.Update()
        self.normals[:] = vtk_to_numpy(shading.GetOutput().GetPointData().GetNormals())
        self._arrays[1].Modified()
        self._polydata.Modified()

    def draw(self, name: str, lines: Sequence[Lines], color: tuple[float, float, float] = (0.1, 0.1, 0.1)) -> None:
        """Replace the lines of this name."""
        if name not in self._lines:
            if not (lines and self._draws):
                return
            self._lines[name] = slicer.vtkMRMLModelNode()
            self._lines[name].SetName(f"SPSSM {name}")
            self._lines[name].SetSelectable(False)
            display = add_helper_node(self.node.GetScene(), self._lines[name])
            display.SetLighting(False)
            display.SetLineWidth(2)
        node, display, own = self._lines[name], self._lines[name].GetDisplayNode(), self.node.GetDisplayNode()
        if lines and own:
            ends = np.concatenate([each.on(self.points) + LINE_LIFT_MM * each.on(self.normals) for each in lines])
            node.SetAndObservePolyData(lines_polydata(flipped(ends).reshape(-1, 2, 3)))
            if node.GetTransformNodeID() != self.node.GetTransformNodeID():
                node.SetAndObserveTransformNodeID(self.node.GetTransformNodeID())
            if display.GetViewNodeIDs() != own.GetViewNodeIDs():
                display.SetViewNodeIDs(own.GetViewNodeIDs())
            display.SetColor(color)
        display.SetVisibility(bool(lines and own and own.GetVisibility()))

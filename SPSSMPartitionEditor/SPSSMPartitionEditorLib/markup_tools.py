"""Tools that mark out a region with a markup, whose handles the user can drag, and then apply it."""

from contextlib import suppress

import numpy as np
import slicer
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import vtk_to_numpy

from spssm.errors import InputError
from spssm.shape.distance import SurfacePoints
from spssm.shape.editing.regions import enclosed, plane_side, standard_cuts
from SPSSMPartitionEditorLib.canvas import add_helper_node, remove_helper_node
from SPSSMPartitionEditorLib.session import Session
from SPSSMPartitionEditorLib.tools import CURSOR_COLOR, Tool, nearest_vertex
from SPSSMReconstructionLib.frames import flipped

PLANE_SIZE_MM = 80.0


class MarkupTool(Tool):
    def __init__(self, session: Session, markup: slicer.vtkMRMLMarkupsNode) -> None:
        super().__init__(session)
        self.markup = markup
        self.display = add_helper_node(session.node.GetScene(), markup)
        self.display.SetSelectedColor(CURSOR_COLOR)
        self.display.SetPropertiesLabelVisibility(False)
        self.display.SetVisibility2D(False)
        events = markup.PointModifiedEvent, markup.PointRemovedEvent, "ModifiedEvent"
        self._tags = [markup.AddObserver(event, lambda *_: self.update()) for event in events]

    @property
    def on_handle(self) -> bool:
        display = self.display
        handles = display.ComponentControlPoint, display.ComponentRotationHandle, display.ComponentTranslationHandle
        return display.GetActiveComponentType() in handles

    def marked_region(self) -> np.ndarray | None:
        raise NotImplementedError

    def update(self) -> None:
        self.region = self.marked_region()
        self.session.show_region()

    def apply(self) -> None:
        self.update()
        super().apply()

    def close(self) -> None:
        for tag in self._tags:
            self.markup.RemoveObserver(tag)
        remove_helper_node(self.markup)


class PlaneCut(MarkupTool):
    """A click on the bone chooses the side, and the part of it if `connected`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, slicer.vtkMRMLMarkupsPlaneNode())
        self.connected, self.vertex = True, 0
        self.cuts = standard_cuts(session.model)
        self.display.SetHandlesInteractive(True)
        self.display.SetTranslationHandleVisibility(True)
        self.display.SetRotationHandleVisibility(True)
        self.display.SetScaleHandleVisibility(False)
        self.display.SetFillOpacity(0.25)
        self.place("mid-shaft")

    def place(self, cut: str) -> None:
        (point, normal), self.vertex = self.cuts[cut]
        origin, tip = (
            np.array(self.session.canvas.to_world().TransformPoint(*flipped(each))) for each in (point, point + normal)
        )
        modifying = self.markup.StartModify()
        self.markup.SetPlaneType(self.markup.PlaneTypePointNormal)
        self.markup.SetOriginWorld(origin)
        self.markup.SetNormalWorld(tip - origin)
        self.markup.SetSize(PLANE_SIZE_MM, PLANE_SIZE_MM)
        self.markup.EndModify(modifying)
        self.update()

    def click(self, place: SurfacePoints) -> None:
        self.vertex = nearest_vertex(place)
        self.update()

    def marked_region(self) -> np.ndarray | None:
        if not self.markup.GetNumberOfControlPoints():
            return None
        plane = np.array(self.markup.GetOriginWorld()), np.array(self.markup.GetNormalWorld())
        return plane_side(self.session.canvas.picker.surface, plane, self.vertex, self.connected)


class CurveFill(MarkupTool):
    """Each click on the bone adds a point."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, slicer.vtkMRMLMarkupsClosedCurveNode())
        self.display.SetGlyphScale(1.5)

    def click(self, place: SurfacePoints) -> None:
        self.markup.AddControlPointWorld(*place.points[0])
        self.update()

    def marked_region(self) -> np.ndarray | None:
        if self.markup.GetNumberOfControlPoints() >= 3:
            curve = vtk_to_numpy(self.markup.GetCurvePointsWorld().GetData())
            nearest = KDTree(self.session.canvas.picker.surface.vertices, balanced_tree=False).query(curve)[1]
            with suppress(InputError):
                return enclosed(self.session.model.mean, nearest)
        return None

    def apply(self) -> None:
        if self.region is None:
            raise InputError("click at least three points round the region first")
        super().apply()
        self.markup.RemoveAllControlPoints()

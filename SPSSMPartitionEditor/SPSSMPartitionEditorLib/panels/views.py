"""The application's 3D views."""

from typing import Any

import numpy as np
import slicer


def three_d_views() -> list[Any]:
    """The main one, "1", comes first. The layout manager's own order changes with the scene."""
    manager = slicer.app.layoutManager()
    views = [manager.threeDWidget(index).threeDView() for index in range(manager.threeDViewCount if manager else 0)]
    return sorted(views, key=lambda view: view.mrmlViewNode().GetLayoutName() != "1")


def look_at(view: Any, point: np.ndarray, height_mm: float, direction: tuple[float, ...] = (0, 1, 0)) -> None:
    """From this `direction` in RAS, upright, with `height_mm` in sight."""
    node = view.cameraNode()
    camera = node.GetCamera()
    node.SetFocalPoint(*point)
    node.SetPosition(*(point + np.array(direction) * height_mm / 2 / np.tan(np.radians(camera.GetViewAngle() / 2))))
    node.SetViewUp(0, 0, 1)
    node.SetParallelScale(height_mm / 2)
    node.ResetClippingRange()


def open_main_view() -> None:
    """Slicer's first 3D view, which the reconstruction's layouts leave out."""
    if three_d_views() and not three_d_views()[0].visible:
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)


def show_whole(node: slicer.vtkMRMLModelNode) -> None:
    bounds = np.zeros(6)
    node.GetRASBounds(bounds)
    for view in three_d_views()[:1]:
        view.mrmlViewNode().SetBoxVisible(False)
        view.mrmlViewNode().SetAxisLabelsVisible(False)
        look_at(view, (bounds[::2] + bounds[1::2]) / 2, 1.15 * (bounds[1::2] - bounds[::2]).max())

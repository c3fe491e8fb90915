"""A person at the editor: Qt mouse and key events, and answers to its questions."""

from pathlib import Path

import numpy as np
import qt
import slicer

from SPSSMPartitionEditorLib.panels.views import look_at, three_d_views
from SPSSMPartitionEditorLib.session import Session
from SPSSMReconstructionLib.self_tests.driver import Driver


class User(Driver):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUp3DView)
        slicer.util.selectModule("SPSSMPartitionEditor")
        self.widget = slicer.util.getModuleWidget("SPSSMPartitionEditor")
        self.ui, self.editor, self.view = self.widget.ui, self.widget.editor, three_d_views()[0]
        self.settle()

    @property
    def session(self) -> Session:
        return self.editor.current

    def start_blank(self) -> None:
        """A whole femur, and an empty second segment to paint with the brush."""
        self.ui.femurButton.click()
        self.widget.segments.presets["none"].click()
        self.ui.addButton.click()
        self.take("Paint")

    def take(self, tool: str) -> None:
        self.widget.tools.buttons[tool].click()

    def look(self, point: np.ndarray, height_mm: float, direction: tuple[float, ...] = (0, 1, 0)) -> None:
        look_at(self.view, point, height_mm, direction)
        slicer.app.processEvents()
        self.view.forceRender()

    def position(self, point: np.ndarray) -> qt.QPointF:
        """Of a place in world RAS, in Qt's own pixels. It is worked out apart from the code under test."""
        widget = self.view.VTKWidget()
        matrix = (
            self.view.cameraNode().GetCamera().GetCompositeProjectionTransformMatrix(widget.width / widget.height, 0, 1)
        )
        x, y, _, depth = matrix.MultiplyPoint((*point, 1))
        return qt.QPointF((1 + x / depth) / 2 * widget.width, (1 - y / depth) / 2 * widget.height)

    def hover(self, point: np.ndarray) -> None:
        _mouse(self.view.VTKWidget(), qt.QEvent.MouseMove, self.position(point), held=False)

    def drag(self, *points: np.ndarray, keys: int = qt.Qt.NoModifier) -> None:
        """Through places in world RAS. With one, a click."""
        self.hover(points[0])
        _drag(self.view.VTKWidget(), [self.position(point) for point in points], keys)

    def wheel(self, point: np.ndarray, keys: int) -> None:
        at, turn = self.position(point), qt.QPoint(0, 120)
        event = qt.QWheelEvent(at, at, qt.QPoint(), turn, qt.Qt.NoButton, keys, qt.Qt.NoScrollPhase, False)
        slicer.app.sendEvent(self.view.VTKWidget(), event)

    def shortcut(self, keys: str) -> None:
        """A window that is not the active one gets no keys, so this asks the shortcut to act."""
        (shortcut,) = (each for each in self.widget.tools.shortcuts if each.key == qt.QKeySequence(keys))
        shortcut.activated()

    def click_cell(self, row: int, column: int, keys: int = qt.Qt.NoModifier) -> None:
        table = self.ui.segmentTable
        slicer.app.processEvents()
        _drag(table.viewport(), [qt.QPointF(table.visualItemRect(table.item(row, column)).center())], keys)

    def wait_for_job(self) -> None:
        self.wait_until(lambda: not self.editor.jobs.busy)


def _drag(widget: qt.QWidget, positions: list[qt.QPointF], keys: int) -> None:
    _mouse(widget, qt.QEvent.MouseButtonPress, positions[0], True, keys)
    for position in positions[1:]:
        _mouse(widget, qt.QEvent.MouseMove, position, True, keys)
    _mouse(widget, qt.QEvent.MouseButtonRelease, positions[-1], False, keys)


def _mouse(widget: qt.QWidget, kind: int, at: qt.QPointF, held: bool, keys: int = qt.Qt.NoModifier) -> None:
    button = qt.Qt.NoButton if kind == qt.QEvent.MouseMove else qt.Qt.LeftButton
    slicer.app.sendEvent(widget, qt.QMouseEvent(kind, at, button, qt.Qt.LeftButton if held else qt.Qt.NoButton, keys))

"""The mouse events of one 3D view, passed to the session's tool ahead of the camera."""

from collections.abc import Callable
from functools import partial

import numpy as np
import slicer
from vtkmodules.vtkRenderingCore import vtkRenderWindowInteractor

from spssm.errors import InputError
from SPSSMPartitionEditorLib.session import Session
from SPSSMPartitionEditorLib.tools import Tool

PRIORITY = 10.0
CLICK_SLACK = 0.005
"""How far a click may slip, as a share of the view's height, which holds on any screen."""


class Pointer:
    def __init__(
        self,
        session: Session,
        interactor: vtkRenderWindowInteractor,
        view: slicer.vtkMRMLViewNode,
        refused: Callable[[str], None],
    ) -> None:
        self.session, self.interactor, self.view, self._refused = session, interactor, view, refused
        self._dragging: Tool | None = None
        self._pressed_at: np.ndarray | None = None
        handlers: dict[str, Callable[[Tool], bool]] = {
            "LeftButtonPressEvent": self._press,
            "LeftButtonDoubleClickEvent": self._double_click,
            "MouseMoveEvent": self._move,
            "LeftButtonReleaseEvent": self._release,
            "LeaveEvent": self._leave,
            "MouseWheelForwardEvent": partial(self._wheel, 1),
            "MouseWheelBackwardEvent": partial(self._wheel, -1),
            # macOS turns Shift+wheel sideways.
            "MouseWheelLeftEvent": partial(self._wheel, 1),
            "MouseWheelRightEvent": partial(self._wheel, -1),
        }
        self._observers = {
            event: (interactor.AddObserver(event, self._dispatch, PRIORITY), handler)
            for event, handler in handlers.items()
        }

    def close(self) -> None:
        while self._observers:
            self.interactor.RemoveObserver(self._observers.popitem()[1][0])

    def _dispatch(self, _: object, event: str) -> None:
        tag, handler = self._observers[event]
        if self.session.tool is None or not self.session.canvas.shown_in(self.view):
            return
        try:
            taken = handler(self.session.tool)
        except InputError as error:
            self._refused(str(error))
            # A release belongs to the camera, which saw the press.
            taken = event != "LeftButtonReleaseEvent"
        if taken:
            self.interactor.GetCommand(tag).SetAbortFlag(1)

    def _ray(self) -> np.ndarray:
        """Events and the renderer both count device pixels, so no screen scale enters."""
        renderer, ends = self.interactor.GetRenderWindow().GetRenderers().GetFirstRenderer(), []
        for depth in (0.0, 1.0):
            renderer.SetDisplayPoint(*self.interactor.GetEventPosition(), depth)
            renderer.DisplayToWorld()
            ends.append(renderer.GetWorldPoint()[:3])
        return np.array(ends)

    def _press(self, tool: Tool) -> bool:
        interactor, self._dragging, self._pressed_at = self.interactor, None, None
        if interactor.GetAltKey() or interactor.GetShiftKey() or interactor.GetControlKey() or tool.on_handle:
            return False
        if tool.press(self._ray()):
            self._dragging = tool
            return True
        self._pressed_at = np.array(interactor.GetEventPosition())
        return False

    def _double_click(self, tool: Tool) -> bool:
        """On the bone it is a quick second press, and must not maximise the view."""
        return self._press(tool) or self.session.canvas.picker.pick(self._ray()) is not None

    def _move(self, tool: Tool) -> bool:
        if self._dragging is tool:
            tool.drag(self._ray())
            return True
        if self._pressed_at is not None:
            slip = np.abs(self._pressed_at - self.interactor.GetEventPosition()).max()
            if slip <= CLICK_SLACK * self.interactor.GetRenderWindow().GetSize()[1]:
                return True
            self._pressed_at = None
        tool.hover(self._ray())
        return False

    def _release(self, tool: Tool) -> bool:
        dragging, clicked = self._dragging, self._pressed_at is not None
        self._dragging = self._pressed_at = None
        if dragging is tool:
            tool.release()
        elif clicked and (place := self.session.canvas.picker.pick(self._ray())):
            tool.click(place)
        return dragging is not None

    def _leave(self, tool: Tool) -> bool:
        if self._dragging is not tool:
            tool.hover(None)
        return False

    def _wheel(self, steps: int, tool: Tool) -> bool:
        return bool(self.interactor.GetShiftKey()) and tool.resize(steps)

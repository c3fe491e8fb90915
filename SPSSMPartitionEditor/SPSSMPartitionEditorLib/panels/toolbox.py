"""The tools with their options and shortcuts, and their hold on the 3D views."""

from collections.abc import Callable
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from spssm.shape.editing.cleanup import smoothed, without_islands
from SPSSMPartitionEditorLib.markup_tools import CurveFill, PlaneCut
from SPSSMPartitionEditorLib.panels.editor import Editor
from SPSSMPartitionEditorLib.panels.views import three_d_views
from SPSSMPartitionEditorLib.pointer import Pointer
from SPSSMPartitionEditorLib.session import Session
from SPSSMPartitionEditorLib.tools import Erase, Fill, Paint, Tool

MOUSE_TOOLS: dict[str, type[Tool]] = {
    "Paint": Paint,
    "Erase": Erase,
    "Plane": PlaneCut,
    "Curve": CurveFill,
    "Fill": Fill,
}


def _wording() -> dict[str, tuple[str, str]]:
    turning = _("To turn the view, drag beside the bone or hold Alt. Shift+wheel sizes the brush.")
    return {
        "None": (_("None"), _("Select a segment, then a tool.")),
        "Paint": (_("Paint"), _("Drag on the bone to paint the selected segment.") + " " + turning),
        "Erase": (_("Erase"), _("Drag to give the selected segment's area to its neighbours.") + " " + turning),
        "Plane": (_("Plane"), _("Move the plane by its handles, click the part to take, then apply.")),
        "Curve": (_("Curve"), _("Click points round a region, drag them if need be, then apply.")),
        "Fill": (_("Fill"), _("Click a piece of another segment to take all of it.")),
        "Smooth": (_("Smooth"), _("Smooth the borders between all unlocked segments.")),
        "Islands": (_("Islands"), _("Give small stray pieces to the segments round them.")),
    }


class ToolPanel:
    def __init__(self, editor: Editor, icon_path: Callable[[str], str]) -> None:
        self.editor, ui = editor, editor.ui
        self.name = self._previous = "None"
        self.buttons: dict[str, qt.QToolButton] = {}
        self.pointers: list[Pointer] = []
        self.shortcuts: list[qt.QShortcut] = []
        self._session: Session | None = None
        row = qt.QHBoxLayout()
        row.setSpacing(2)
        ui.toolsLayout.insertLayout(0, row)
        for number, (name, (title, hint)) in enumerate(_wording().items()):
            self.buttons[name] = button = qt.QToolButton()
            button.text, button.toolTip, button.checkable = title, f"{hint} ({number})", True
            button.icon, button.iconSize = qt.QIcon(icon_path(name)), qt.QSize(24, 24)
            button.toolButtonStyle = qt.Qt.ToolButtonTextUnderIcon
            button.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)
            editor.on_click(button, partial(self.choose, name))
            row.addWidget(button)
        editor.on_click(ui.undoButton, lambda: editor.current.undo())
        editor.on_click(ui.redoButton, lambda: editor.current.redo())
        editor.on_click(ui.applyButton, self._apply)
        editor.on_click(ui.clearCurveButton, lambda: self.choose("Curve"))
        editor.on_click(ui.midShaftButton, partial(self._adjust_plane, "mid-shaft"))
        editor.on_click(ui.neckButton, partial(self._adjust_plane, "neck"))
        ui.connectedCheckBox.connect("toggled(bool)", lambda on: self._adjust_plane())
        editor.updates.append(self._update)

    def choose(self, name: str) -> None:
        session = self.editor.current
        if name != self.name:
            self._previous, self.name = self.name, name
        session.use(MOUSE_TOOLS[name](session) if name in MOUSE_TOOLS else None)
        self._adjust_plane()

    def _adjust_plane(self, cut: str | None = None) -> None:
        if self._session and isinstance(tool := self._session.tool, PlaneCut):
            tool.connected = self.editor.ui.connectedCheckBox.checked
            if cut:
                tool.place(cut)
            tool.update()

    def _apply(self) -> None:
        session, parameters = self.editor.current, self.editor.parameters
        if self.name == "Smooth":
            session.edit(smoothed(session.draft, parameters.smoothingMm))
        elif self.name == "Islands":
            session.edit(without_islands(session.draft, 100 * parameters.islandCm2))
        elif session.tool:
            session.tool.apply()

    def _update(self, session: Session | None) -> None:
        ui = self.editor.ui
        if session is not self._session:
            self._hold(session)
        for name, button in self.buttons.items():
            button.checked = name == self.name
        ui.hintLabel.text = _wording()[self.name][1]
        for widget, names in (
            (ui.radiusRow, ("Paint", "Erase")),
            (ui.planeRow, ("Plane",)),
            (ui.clearCurveButton, ("Curve",)),
            (ui.smoothingRow, ("Smooth",)),
            (ui.islandsRow, ("Islands",)),
            (ui.applyButton, ("Plane", "Curve", "Smooth", "Islands")),
        ):
            widget.visible = self.name in names
        if session:
            ui.undoButton.enabled, ui.redoButton.enabled = bool(session.history.past), bool(session.history.future)
            ui.neckButton.visible = isinstance(session.tool, PlaneCut) and "neck" in session.tool.cuts
            ui.radiusSlider.value = session.radius_mm

    def _hold(self, session: Session | None) -> None:
        """Take the views' mouse and the keyboard for this session, or give them back."""
        manager = slicer.app.layoutManager()
        if self._session and manager:
            manager.disconnect("layoutChanged(int)", self._observe_views)
        self._session, self.name = session, "None"
        self._observe_views()
        while self.shortcuts:
            shortcut = self.shortcuts.pop()
            shortcut.enabled = False
            shortcut.deleteLater()
        if session and manager:
            manager.connect("layoutChanged(int)", self._observe_views)
            for key, action in self._keys(session):
                self.shortcuts.append(qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow()))
                self.shortcuts[-1].connect("activated()", lambda action=action: self.editor.attempt(action))

    def _observe_views(self, layout: int = 0) -> None:
        while self.pointers:
            self.pointers.pop().close()
        if session := self._session:
            tell = self.editor.tell
            self.pointers = [Pointer(session, view.interactor(), view.mrmlViewNode(), tell) for view in three_d_views()]

    def _keys(self, session: Session) -> list[tuple[str, Callable[[], object]]]:
        """Those of the Segment Editor."""

        def step(rows: int) -> None:
            session.select((session.selected + rows) % len(session.draft.segments))

        def resize(steps: int) -> None:
            if session.tool:
                session.tool.resize(steps)

        return [
            *((str(number), partial(self.choose, name)) for number, name in enumerate(self.buttons)),
            ("Esc", partial(self.choose, "None")),
            ("Space", lambda: self.choose(self._previous)),
            *((key, session.undo) for key in ("Z", "Ctrl+Z")),
            *((key, session.redo) for key in ("Y", "Ctrl+Y", "Ctrl+Shift+Z")),
            ("Q", partial(step, -1)),
            ("W", partial(step, 1)),
            ("+", partial(resize, 1)),
            ("-", partial(resize, -1)),
            ("A", self._apply),
        ]

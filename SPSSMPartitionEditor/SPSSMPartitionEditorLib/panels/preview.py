"""Sliders for the modes of the whole bone or of one segment."""

import ctk
import qt
from slicer.i18n import tr as _

from SPSSMPartitionEditorLib.panels.editor import Editor
from SPSSMPartitionEditorLib.session import Session

MODE_COUNT = 5
LIMIT = 3.0
"""In standard deviations: the first paper's bound on a coefficient."""


class PreviewPanel:
    def __init__(self, editor: Editor) -> None:
        self.editor, ui = editor, editor.ui
        self.sliders = [ctk.ctkSliderWidget() for mode in range(MODE_COUNT)]
        self._names: list[str] | None = None
        form = qt.QFormLayout()
        ui.previewLayout.addLayout(form)
        for mode, slider in enumerate(self.sliders):
            slider.minimum, slider.maximum, slider.decimals, slider.singleStep = -LIMIT, LIMIT, 1, 0.1
            slider.pageStep, slider.suffix = 1, " σ"
            slider.connect("valueChanged(double)", lambda value, mode=mode: self._move(mode, value))
            form.addRow(_("Mode {number}:").format(number=mode + 1), slider)
        ui.previewTargetLayout.setStretch(0, 1)
        ui.previewTargetComboBox.connect("currentIndexChanged(int)", lambda index: self._show_values())
        ui.previewSection.connect("contentsCollapsed(bool)", lambda collapsed: self._reset())
        editor.on_click(ui.resetPreviewButton, self._reset)
        editor.updates.append(self._update)

    @property
    def _segment(self) -> int | None:
        index = self.editor.ui.previewTargetComboBox.currentIndex
        return index - 1 if index > 0 else None

    def _move(self, mode: int, value: float) -> None:
        self.editor.current.set_mode(self._segment, mode, value)

    def _reset(self) -> None:
        if self.editor.session:
            self.editor.session.end_preview()
        self._show_values()

    def _update(self, session: Session | None) -> None:
        box, names = self.editor.ui.previewTargetComboBox, session.draft.names if session else []
        if names != self._names:
            self._names = names
            box.clear()
            box.addItems([_("Whole bone"), *names])
        self._show_values()

    def _show_values(self) -> None:
        session = self.editor.session
        values = session.preview.coefficients if session and session.preview else {}
        for mode, slider in enumerate(self.sliders):
            blocked = slider.blockSignals(True)
            slider.value = values.get((self._segment, mode), 0.0)
            slider.blockSignals(blocked)
            slider.enabled = session is not None and mode < len(session.model.modes)

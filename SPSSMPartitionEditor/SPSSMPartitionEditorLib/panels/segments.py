"""The presets, the table of segments, and their faults."""

from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from spssm.shape.editing.cleanup import fixed, problems
from spssm.shape.editing.draft import DraftSegment
from spssm.shape.model import ShapeModel
from spssm.shape.partition import Partition
from SPSSMPartitionEditorLib.panels.editor import Editor
from SPSSMPartitionEditorLib.session import Session

SHOWN, LOCKED, COLOR, NAME, AREA, MOVES, BLEND = range(7)
ROWS_IN_SIGHT = 4, 9


class SegmentPanel:
    def __init__(self, editor: Editor) -> None:
        self.editor, ui = editor, editor.ui
        self.table = table = ui.segmentTable
        self.presets: dict[str, qt.QToolButton] = {}
        self._model: ShapeModel | None = None
        columns = (
            ("", _("Show or hide the segment's colour.")),
            ("", _("A locked segment neither gains nor loses area.")),
            ("", _("Double-click to change the colour.")),
            (_("Name"), _("Double-click to rename.")),
            (_("cm²"), _("Area on the mean bone.")),
            (_("Moves"), _("Whether the fit may turn, shift and resize it against its neighbours.")),
            (_("Blend mm"), _("Width of the band over which it fades into its neighbours. Double-click to change.")),
        )
        table.columnCount, self._tips = len(columns), [tip for title, tip in columns]
        table.setHorizontalHeaderLabels([title for title, tip in columns])
        table.editTriggers = qt.QAbstractItemView.DoubleClicked | qt.QAbstractItemView.EditKeyPressed
        table.verticalHeader().hide()
        header = table.horizontalHeader()
        header.minimumSectionSize = 24
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(NAME, qt.QHeaderView.Stretch)
        for signal, slot in (
            ("cellClicked", self._toggle),
            ("cellDoubleClicked", self._recolor),
            ("cellChanged", self._read),
        ):
            table.connect(f"{signal}(int,int)", lambda row, column, slot=slot: editor.attempt(slot, row, column))
        table.connect("itemSelectionChanged()", self._select)
        ui.presetLayout.addStretch()
        ui.problemRowLayout.setStretch(0, 1)
        editor.on_click(ui.addButton, self._add)
        editor.on_click(ui.removeButton, self._remove)
        editor.on_click(ui.mergeButton, self._merge)
        editor.on_click(ui.fixButton, self._fix)
        editor.updates.append(self._update)

    @property
    def _rows(self) -> list[int]:
        return [index.row() for index in self.table.selectionModel().selectedRows()]

    def _load_preset(self, partition: Partition) -> None:
        self.editor.replace(self.editor.current, partition)

    def _add(self) -> None:
        session = self.editor.current
        session.edit(session.draft.with_segment())
        session.select(len(session.draft.segments) - 1)

    def _remove(self) -> None:
        session = self.editor.current
        session.edit(session.draft.removed(session.selected))

    def _merge(self) -> None:
        session = self.editor.current
        rows = [session.selected, *self._rows]
        self.table.clearSelection()
        session.edit(session.draft.merged(rows))

    def _fix(self) -> None:
        session = self.editor.current
        session.edit(fixed(session.draft, problems(session.draft)[0]))

    def _select(self) -> None:
        """Of several rows, the first that was selected stays the one that paints and that the others merge into."""
        session, rows = self.editor.session, self._rows
        self.editor.ui.mergeButton.enabled = len(rows) > 1
        if session and rows and session.selected not in rows:
            session.select(rows[0])

    def _set(self, row: int, **settings: Any) -> None:
        session = self.editor.current
        session.edit(session.draft.with_settings(row, **settings))

    def _toggle(self, row: int, column: int) -> None:
        if setting := {SHOWN: "hidden", LOCKED: "locked"}.get(column):
            self._set(row, **{setting: not getattr(self.editor.current.draft.segments[row], setting)})

    def _recolor(self, row: int, column: int) -> None:
        if column == COLOR:
            before = qt.QColor.fromRgbF(*self.editor.current.draft.segments[row].color)
            color = qt.QColorDialog.getColor(before, slicer.util.mainWindow())
            if color.isValid():
                self._set(row, color=(color.redF(), color.greenF(), color.blueF()))

    def _read(self, row: int, column: int) -> None:
        item = self.table.item(row, column)
        if column == NAME:
            self._set(row, name=item.text())
        elif column == MOVES:
            self._set(row, moves=item.checkState() == qt.Qt.Checked)
        elif column == BLEND:
            self._set(row, blend_mm=float(item.data(qt.Qt.EditRole)))

    def _update(self, session: Session | None) -> None:
        table, segments = self.table, session.draft.segments if session else ()
        self._show_presets(session.model if session else None)
        blocked = table.blockSignals(True)
        table.rowCount = len(segments)
        if session:
            for row, (segment, area) in enumerate(zip(segments, session.draft.areas, strict=True)):
                self._show_row(row, segment, area)
            if session.selected not in self._rows:
                table.setCurrentCell(
                    session.selected, NAME, qt.QItemSelectionModel.ClearAndSelect | qt.QItemSelectionModel.Rows
                )
        table.blockSignals(blocked)
        in_sight = min(max(len(segments), ROWS_IN_SIGHT[0]), ROWS_IN_SIGHT[1])
        table.setFixedHeight(
            table.horizontalHeader().sizeHint.height() + in_sight * table.verticalHeader().defaultSectionSize + 4
        )
        self.editor.ui.mergeButton.enabled = len(self._rows) > 1
        self.editor.ui.removeButton.enabled = len(segments) > 1
        self._show_problems(session)

    def _show_row(self, row: int, segment: DraftSegment, area: float) -> None:
        extra_flags = {NAME: qt.Qt.ItemIsEditable, BLEND: qt.Qt.ItemIsEditable, MOVES: qt.Qt.ItemIsUserCheckable}
        for column, tip in enumerate(self._tips):
            if self.table.item(row, column) is None:
                item = qt.QTableWidgetItem()
                item.setFlags(qt.Qt.ItemIsEnabled | qt.Qt.ItemIsSelectable | extra_flags.get(column, 0))
                item.setToolTip(tip)
                self.table.setItem(row, column, item)
        cell = partial(self.table.item, row)
        cell(SHOWN).setIcon(qt.QIcon(f":/Icons/Small/Slicer{'Invisible' if segment.hidden else 'Visible'}.png"))
        cell(LOCKED).setIcon(qt.QIcon(f":/Icons/Small/Slicer{'Lock' if segment.locked else 'Unlock'}.png"))
        cell(COLOR).setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*segment.color))
        cell(NAME).setText(segment.name)
        cell(AREA).setText(f"{area / 100:.1f}")
        cell(MOVES).setCheckState(qt.Qt.Checked if segment.moves else qt.Qt.Unchecked)
        cell(BLEND).setData(qt.Qt.EditRole, segment.blend_mm)

    def _show_presets(self, model: ShapeModel | None) -> None:
        if model is self._model:
            return
        self._model = model
        while self.presets:
            button = self.presets.popitem()[1]
            button.hide()
            button.deleteLater()
        presets = {"none": Partition.whole(model.mean), **model.partitions} if model else {}
        for place, (name, partition) in enumerate(presets.items(), 1):
            self.presets[name] = button = qt.QToolButton()
            button.text, button.toolTip = name, ", ".join(partition.names)
            self.editor.on_click(button, partial(self._load_preset, partition))
            self.editor.ui.presetLayout.insertWidget(place, button)

    def _show_problems(self, session: Session | None) -> None:
        ui, found = self.editor.ui, problems(session.draft) if session else []
        wording = {
            "empty": (_("“{name}” is empty: paint it, or remove it."), _("Remove it")),
            "tiny": (_("“{name}” is too small for an X-ray to place."), _("Give it to its neighbours")),
            "split": (_("“{name}” is in separate pieces."), _("Separate them")),
        }
        ui.problemRow.visible = bool(found)
        if session and found:
            lines = [wording[each.kind][0].format(name=session.draft.names[each.segment]) for each in found]
            ui.problemLabel.text, ui.fixButton.text = "\n".join(lines), wording[found[0].kind][1]

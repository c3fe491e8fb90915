"""Messages, questions, tables and file dialogs, for the panels of both modules."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

GOOD, WARNING, BAD = "#2e9e4f", "#c77700", "#e0403a"
LAST_FOLDER = "SPSSM/Folder"


def ask_files(title: str, filters: str = "", several: bool = False, save_as: str = "") -> list[Path]:
    """Files to open, or one to write under the suggested name `save_as`. There are none if the user cancels."""
    dialog = qt.QFileDialog(slicer.util.mainWindow(), title, qt.QSettings().value(LAST_FOLDER, ""), filters)
    if save_as:
        dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, Path(save_as).suffix[1:]
        dialog.selectFile(slicer.app.ioManager().forceFileNameValidCharacters(save_as))
    else:
        dialog.fileMode = qt.QFileDialog.ExistingFiles if several else qt.QFileDialog.ExistingFile
    paths = list(map(Path, dialog.selectedFiles())) if dialog.exec_() else []
    dialog.deleteLater()
    if paths:
        qt.QSettings().setValue(LAST_FOLDER, str(paths[0].parent))
    return paths


def confirm(question: str) -> bool:
    """Enter answers no. Slicer's own box would read a node's name as rich text."""
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.windowTitle, box.icon, box.text = "SPSSM", qt.QMessageBox.Question, question
    box.textFormat, box.standardButtons = qt.Qt.PlainText, qt.QMessageBox.Yes | qt.QMessageBox.No
    box.setDefaultButton(qt.QMessageBox.No)
    answer = box.exec_()
    box.deleteLater()
    return answer == qt.QMessageBox.Yes


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capitalised(text).removesuffix(".") + "."


def say(label: Any, text: str, color: str = "") -> None:
    label.text, label.visible, style = text, bool(text), f"color: {color}" if color else ""
    if label.styleSheet != style:
        label.styleSheet = style


def fill(box: Any, items: Mapping[str, str]) -> None:
    """Item data and texts. A box that has them already is left alone."""
    if [(box.itemData(at), box.itemText(at)) for at in range(box.count)] != list(items.items()):
        box.clear()
        for data, text in items.items():
            box.addItem(text, data)


def fill_table(table: Any, rows: Sequence[Sequence[str]], tips: Sequence[str] = (), most: int = 8) -> None:
    """Plain text, in a table as high as its rows, up to `most`."""
    table.rowCount, table.visible = len(rows), bool(rows)
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            if not table.item(row, column):
                table.setItem(row, column, qt.QTableWidgetItem())
            table.item(row, column).setText(text)
            table.item(row, column).setToolTip(f"<p>{html.escape(tips[row] if tips else text)}</p>")
    height = table.fontMetrics().height() + 8
    table.verticalHeader().setMinimumSectionSize(height)
    table.verticalHeader().setDefaultSectionSize(height)
    table.verticalHeader().hide()
    table.horizontalHeader().setStretchLastSection(True)
    for column in range(table.columnCount - 1):
        table.resizeColumnToContents(column)
        table.setColumnWidth(column, table.columnWidth(column) + 12)
    table.setFixedHeight(table.horizontalHeader().sizeHint.height() + height * min(len(rows), most) + 4)

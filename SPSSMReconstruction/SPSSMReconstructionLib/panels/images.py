"""Step 1: the views."""

from pathlib import Path

import slicer
from slicer.i18n import tr as _

from spssm.errors import InputError
from spssm.imaging.radiograph import is_dicom
from SPSSMReconstructionLib import nodes
from SPSSMReconstructionLib.panels.step import Step
from SPSSMReconstructionLib.panels.widgets import ask_files, confirm, fill_table
from SPSSMReconstructionLib.radiographs import Radiograph, add_file, add_from_scene, radiographs


def camera_origin(view: Radiograph) -> str:
    entry = view.record
    names = {
        "study": _("study"),
        "phantom": _("phantom"),
        "file": _("file"),
        "tags": _("DICOM tags (rough)"),
        "typed": _("typed (rough)"),
    }
    return ": ".join(filter(None, [names.get(entry.get("origin", ""), _("none yet")), entry.get("detail")]))


class ImagesStep(Step):
    def setup(self) -> None:
        ui = self.ui
        self.on(ui.femurExampleButton, lambda: self.load_example("femur"))
        self.on(ui.kneeExampleButton, lambda: self.load_example("knee"))
        self.on(ui.openButton, self._choose_study)
        self.on(ui.addFilesButton, lambda: self.add_files(ask_files(_("Add radiographs"), several=True)))
        self.on(ui.addNodeButton, self._add_node)
        self.on(ui.removeButton, self._remove)
        self.on(ui.clearButton, lambda: self.may_replace_study() and self.logic.newStudy())
        self.on(ui.viewTable, self._select, "cellClicked(int,int)")
        self.on(ui.frameBox, self._set_frame, "valueChanged(int)")
        self.on(ui.momentBox, lambda moment: nodes.update_record(self.view.node, moment=moment), "valueChanged(int)")

    def status(self) -> tuple[str, str]:
        count = len(radiographs(self.scene))
        if count < 2:
            return _("two views needed"), _("Open a study, add at least two radiographs, or try an example.")
        return _("{count} views").format(count=count), ""

    def update(self) -> None:
        ui, views = self.ui, radiographs(self.scene)
        rows = [(view.name, _frame(view), str(view.record["moment"]), camera_origin(view)) for view in views]
        fill_table(ui.viewTable, rows, [view.record.get("source", "") for view in views])
        ui.viewTools.visible = bool(views)
        ui.sourceSelector.sortFilterProxyModel().hiddenNodeIDs = [
            node.GetID() for role in ("view", "shot", "drr") for node in nodes.find(self.scene, role)
        ]
        if views:
            entry = self.view.record
            ui.viewTable.selectRow(views.index(self.view))
            ui.frameBox.enabled = entry["frames"] > 1
            for box, value, most in ((ui.frameBox, "frame", entry["frames"] - 1), (ui.momentBox, "moment", 9999)):
                box.blockSignals(True)
                box.maximum = most
                box.value = entry[value]
                box.blockSignals(False)

    def load_example(self, name: str) -> None:
        if self.may_replace_study():
            self.workflow.open("images")
            self.run(self.logic.startExample(name), lambda: self.workflow.open("fit"))

    def open_study(self, path: Path) -> None:
        if self.may_replace_study():
            self.workflow.bar.cancel()
            with slicer.util.WaitCursor():
                self.logic.loadStudy(path)

    def add_files(self, paths: list[Path]) -> None:
        for path in paths:
            self._begin()
            with slicer.util.WaitCursor():
                self.chosen.view = add_file(self.scene, path).node

    def _remove(self) -> None:
        if self._may_lose_marks():
            nodes.remove(self.scene, [self.view.node])

    def _set_frame(self, frame: int) -> None:
        if self._may_lose_marks():
            self.view.set_frame(frame)

    def _may_lose_marks(self) -> bool:
        question = _("Remove the marks and masks that were drawn on this view?")
        return not self.view.marks or confirm(question)

    def _begin(self) -> None:
        if not radiographs(self.scene):
            self.logic.newStudy()

    def _choose_study(self) -> None:
        for path in ask_files(_("Open a study"), _("Studies") + " (*.json)"):
            self.open_study(path)

    def _add_node(self) -> None:
        node, frame = self.ui.sourceSelector.currentNode(), 0
        if node is None:
            raise InputError(_("choose a volume or sequence first"))
        sequences = slicer.modules.sequences.logic()
        proxy = node
        if browser := sequences.GetFirstBrowserNodeForProxyNode(node):
            node = browser.GetSequenceNode(node)
        elif node.IsA("vtkMRMLSequenceNode") and (browser := sequences.GetFirstBrowserNodeForSequenceNode(node)):
            proxy = browser.GetProxyNode(node) or node
        if browser:
            frame = max(browser.GetSelectedItemNumber(), 0)
        self._begin()
        self.chosen.view = add_from_scene(node, frame, _file_of(node) or _file_of(proxy)).node

    def _select(self, row: int, column: int) -> None:
        self.chosen.view = radiographs(self.scene)[row].node


def _frame(view: Radiograph) -> str:
    entry = view.record
    return (
        _("{frame} of 0-{last}").format(frame=entry["frame"], last=entry["frames"] - 1) if entry["frames"] > 1 else "0"
    )


def _file_of(node: nodes.Node) -> str | None:
    """The one file that a node came from, whose DICOM tags may give its camera."""
    instances = set((node.GetAttribute("DICOM.instanceUIDs") or "").split())
    if len(instances) == 1 and slicer.dicomDatabase and slicer.dicomDatabase.isOpen:
        return slicer.dicomDatabase.fileForInstance(instances.pop())
    storage = node.GetStorageNode()
    path = storage and storage.GetNumberOfFileNames() <= 1 and storage.GetFileName()
    return path if path and Path(path).is_file() and is_dicom(Path(path)) else None

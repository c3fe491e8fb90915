"""Step 6: files, and a segmentation."""

import tempfile
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from spssm.errors import InputError
from SPSSMReconstructionLib import exports, nodes
from SPSSMReconstructionLib.fits import Fit
from SPSSMReconstructionLib.panels.step import Step
from SPSSMReconstructionLib.panels.widgets import GOOD, say


class ExportStep(Step):
    def setup(self) -> None:
        self.on(self.ui.exportButton, self._export)
        self.on(self.ui.reportButton, self._open_report)
        self.on(self.ui.segmentationButton, self._add_segmentation)
        self.ui.folderEdit.currentPath = slicer.app.defaultScenePath
        self._pages = tempfile.TemporaryDirectory(prefix="spssm-")
        say(self.ui.doneLabel, "")

    def status(self) -> tuple[str, str]:
        if self.fit is None:
            return "", _("Without a fit, only the study can be exported.")
        if not self.fit.report["trusted"] or self.outdated:
            return "", _("This fit is not to be trusted, or is out of date: see Inspect.")
        return "", ""

    def update(self) -> None:
        ui = self.ui
        for widget in (ui.surfaceCheck, ui.reportCheck, ui.segmentationCheck, ui.reportButton, ui.segmentationButton):
            widget.enabled = self.fit is not None

    def forget_patient(self) -> None:
        say(self.ui.doneLabel, "")
        Path(self._pages.name, "report.html").unlink(missing_ok=True)

    def _export(self) -> None:
        ui, fit, aligned = self.ui, self.fit, self.logic.alignments()
        say(ui.doneLabel, "")
        suffixes = exports.SURFACES * ui.surfaceCheck.checked + exports.REPORT * ui.reportCheck.checked
        if not ui.folderEdit.currentPath:
            raise InputError(_("choose a folder"))
        if not (ui.studyCheck.checked or (fit and (suffixes or ui.segmentationCheck.checked))):
            raise InputError(_("choose something to export"))
        if self.outdated and ui.studyCheck.checked and (suffixes or ui.segmentationCheck.checked):
            raise InputError(_("the study has changed since this fit: fit again, or export the two apart"))
        with slicer.util.WaitCursor():
            study = self.logic.study() if ui.studyCheck.checked else None
            made = self._segmentation(fit) if fit and ui.segmentationCheck.checked else None
            try:
                folder = exports.export(Path(ui.folderEdit.currentPath), fit, suffixes, made, study, aligned)
            finally:
                nodes.remove(self.scene, [made] if made else [])
        say(ui.doneLabel, _("Written to {folder}").format(folder=folder), GOOD)

    def _segmentation(self, fit: Fit) -> nodes.Node:
        return exports.make_segmentation(fit, self.chosen.ct, self.logic.alignments())

    def _open_report(self) -> None:
        if self.fit:
            exports.extract(self.fit, (".html",), Path(self._pages.name))
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(Path(self._pages.name, "report.html"))))

    def _add_segmentation(self) -> None:
        if self.fit:
            with slicer.util.WaitCursor():
                node = self._segmentation(self.fit)
                node.CreateDefaultDisplayNodes()
            say(self.ui.doneLabel, _("Added the segmentation “{name}”.").format(name=node.GetName()), GOOD)

"""Step 5: the fit on a CT or a reference surface, and radiographs from a CT."""

import re

from slicer.i18n import tr as _

from spssm.errors import InputError
from spssm.imaging.study import Study
from SPSSMReconstructionLib import ct_tools, nodes
from SPSSMReconstructionLib.panels.step import Step
from SPSSMReconstructionLib.panels.widgets import fill, fill_table, say


class CTStep(Step):
    def setup(self) -> None:
        ui = self.ui
        self.bind_anatomy()
        self.bind(ui.segmentBox, "segment")
        ui.referenceSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._on_reference)
        self.on(ui.alignButton, self._align)
        self.on(ui.radiographsButton, self._make_radiographs)
        self._updating = False

    def status(self) -> tuple[str, str]:
        if self.logic.alignments():
            return _("aligned"), ""
        if not (self.chosen.ct or self.chosen.reference):
            return _("optional"), _("Choose a CT, a reference surface, or both. Load a CT with Slicer's DICOM module.")
        return _("optional"), "" if self.fit else _("To align, run a fit first. A CT can also give the radiographs.")

    def update(self) -> None:
        ui, chosen, idle = self.ui, self.chosen, not self.workflow.bar.busy
        ours = [node.GetID() for node in self.scene.GetNodes() if node.GetAttribute(nodes.ROLE) not in (None, "extra")]
        self._updating = True
        for selector in (ui.ctSelector, ui.referenceSelector, ui.aimSelector):
            if list(selector.sortFilterProxyModel().hiddenNodeIDs) != ours:
                selector.sortFilterProxyModel().hiddenNodeIDs = ours
        ui.referenceSelector.setCurrentNode(chosen.reference)
        self._updating = False
        segments = {}
        if chosen.reference and chosen.reference.IsA("vtkMRMLSegmentationNode"):
            segmentation = chosen.reference.GetSegmentation()
            segments = {each: segmentation.GetSegment(each).GetName() for each in segmentation.GetSegmentIDs()}
            if len(segments) != 1:
                segments = {"": _("Choose…")} | segments
            if chosen.segment not in segments:
                chosen.segment = next(iter(segments))
        fill(ui.segmentBox, segments)
        ui.segmentBox.visible = ui.segmentLabel.visible = bool(segments)
        ui.alignButton.enabled = bool(idle and self.fit and (chosen.ct or chosen.reference))
        ui.radiographsButton.enabled = bool(idle and chosen.ct)
        self._show_results()

    def _show_results(self) -> None:
        entries = {entry["bone"]: entry for entry in map(nodes.record, self.logic.alignments())}
        lines = [
            _("{share:.0%} of the imaged {bone} lies on bone surface.").format(
                share=entries[bone]["support"], bone=bone
            )
            if bone in entries
            else _("The {bone} was not found.").format(bone=bone)
            for bone in (self.fit.bones if self.fit and entries else ())
        ]
        say(self.ui.supportLabel, "\n".join(lines))
        parts = {"seen": _("{bone}, where imaged"), "all": _("{bone}, all of it")}
        rows = [
            (parts[part].format(bone=bone), *(f"{values[key]:.2f} mm" for key in ("rms_mm", "mean_mm", "max_mm")))
            for bone, entry in entries.items()
            for part, values in (entry["statistics"] or {}).items()
        ]
        fill_table(self.ui.distanceTable, rows)

    def _on_reference(self, node: nodes.Node | None) -> None:
        if self.chosen and not self._updating and node is not self.chosen.reference:
            self.chosen.reference, self.chosen.segment = node, ""

    def _align(self) -> None:
        if self.fit:
            self.run(ct_tools.start_comparison(self.fit, self.chosen.ct, self.chosen.reference, self.chosen.segment))

    def _make_radiographs(self) -> None:
        chosen, words = self.chosen, re.split(r"[\s;°]+|,\s", self.ui.anglesEdit.text.strip(" °"))
        if not chosen.side:
            raise InputError(_("choose the side: left or right"))
        if not 2 <= len(words) <= 12 or not all(re.fullmatch(r"-?\d{1,3}(\.\d+)?", word) for word in words):
            raise InputError(_("give 2 to 12 angles in degrees, with spaces between"))

        def use(study: Study) -> None:
            kept = chosen.ct, chosen.reference, chosen.aim
            self.logic.useStudy(study, _("made from a CT"))
            chosen.ct, chosen.reference, chosen.aim = (node if node and node.GetScene() else None for node in kept)
            self.workflow.open("fit")

        if self.may_replace_study():
            angles, field = list(map(float, words)), self.ui.fieldBox.value or None
            self.run(
                ct_tools.start_ct_study(chosen.ct, chosen.side, chosen.bones.split(), angles, use, chosen.aim, field)
            )

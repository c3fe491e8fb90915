"""Step 3: what to fit, optional help, and the fit."""

from pathlib import Path

import slicer
from slicer.i18n import tr as _

from spssm.errors import InputError
from spssm.fitting.choices import NO_PARTITION
from spssm.fitting.methods import METHODS
from spssm.shape.model import BONES, ShapeModel, other_side
from spssm.shape.model_files import read_model, shipped_model
from spssm.shape.registration import identify
from spssm.shape.surface_files import read_surface
from SPSSMReconstructionLib import marks, nodes, studies
from SPSSMReconstructionLib.panels.step import Step, start_placing, stop_placing
from SPSSMReconstructionLib.panels.widgets import ask_files, fill, sentence
from SPSSMReconstructionLib.radiographs import radiographs
from SPSSMReconstructionLib.stored_files import MODEL_ATTRIBUTE, stored_model


class MarkingStep(Step):
    """A step in which the user draws on the radiographs, for the bone in its `markedBoneBox`."""

    @property
    def marked_bone(self) -> str:
        bones = self.chosen.bones.split()
        return self.chosen.markedBone if self.chosen.markedBone in bones else bones[0]

    def update(self) -> None:
        fill(self.ui.markedBoneBox, {bone: bone for bone in self.chosen.bones.split()})
        self.ui.markedBoneBox.enabled = self.ui.markedBoneBox.count > 1
        self.chosen.markedBone = self.marked_bone

    def place(self, kind: str, name: str = "") -> None:
        stop_placing()
        nodes.remove(
            self.scene, [mark for mark in nodes.find(self.scene, "mark") if not mark.GetNumberOfControlPoints()]
        )
        start_placing(
            marks.new_mark(self.scene, kind, "" if kind == marks.IGNORE else self.marked_bone, name), not name
        )

    def start_fit(self, resume: bool = False) -> None:
        stop_placing()
        self.run(self.logic.startFit(resume), lambda: self.workflow.open("inspect"))


class FitStep(MarkingStep):
    def setup(self) -> None:
        ui = self.ui
        self.bind_anatomy()
        self.bind(ui.partitionBox, "partitionName")
        self.bind(ui.markedBoneBox, "markedBone")
        self.bind(ui.methodBox, "method", {name: name for name in METHODS})
        self.bind(ui.fracturedBox, "fractured")
        for bone in BONES:
            getattr(ui, f"{bone}ModelSelector").addAttribute("vtkMRMLTextNode", MODEL_ATTRIBUTE, bone)
            self.on(getattr(ui, f"{bone}ModelButton"), self._choose_model)
        ui.partitionSelector.addAttribute("vtkMRMLModelNode", "SPSSM.Partition")
        self.on(
            ui.partitionSelector, lambda node: node and self.logic.usePartition(node), "nodeActivated(vtkMRMLNode*)"
        )
        self.on(ui.editorButton, lambda: slicer.util.selectModule("SPSSMPartitionEditor"))
        self.on(ui.landmarkButton, lambda: self.place("landmarks", ui.landmarkBox.currentData))
        self.on(ui.outlineButton, lambda: self.place("outlines"))
        self.on(ui.ignoreButton, lambda: self.place(marks.IGNORE))
        self.on(ui.undoMarkButton, lambda: nodes.remove(self.scene, nodes.find(self.scene, "mark")[-1:]))
        self.on(ui.maskButton, self._edit_mask)
        self.on(ui.startCheck, self._set_start, "clicked(bool)")
        self.on(ui.oppositeButton, self._choose_opposite)
        self.on(ui.fitButton, self.start_fit)

    def status(self) -> tuple[str, str]:
        views = radiographs(self.scene)
        if problem := studies.camera_problem(views):
            return "", sentence(problem)
        if len(views) < 2:
            return "", _("Two or more views, each with a camera, are needed first.")
        if not self.chosen.side:
            return _("side needed"), _("Choose the side: left or right.")
        if problem := studies.side_problem(views, self.chosen.side):
            return _("check the side"), sentence(problem)
        return f"{self.chosen.side} {self.chosen.bones.replace(' ', ' + ')}", ""

    def update(self) -> None:
        super().update()
        ui, bones, ready = self.ui, self.chosen.bones.split(), not self.status()[1]
        for bone in BONES:
            for part in ("Label", "Selector", "Button"):
                getattr(ui, f"{bone}Model{part}").visible = bone in bones
        presets = {name: name for bone in bones for name in self._model(bone).partitions if name != "default"}
        own = {self.chosen.partitionName: Path(self.chosen.partitionName).name}
        fill(ui.partitionBox, own | {"": _("Automatic"), NO_PARTITION: _("None (plain model)")} | presets)
        ui.partitionBox.enabled = self.chosen.partitionNode is None
        ui.editorButton.enabled = hasattr(slicer.modules, "spssmpartitioneditor")
        broken = (*bones, self.chosen.bones, self.chosen.fractured)
        fill(ui.fracturedBox, {"": _("None")} | {name: name.replace(" ", " + ") for name in broken if name})
        fill(ui.landmarkBox, {name: name.replace("_", " ") for name in self._model(self.marked_bone).landmarks})
        ui.helpBox.enabled = ready
        ui.landmarkButton.enabled = ui.landmarkBox.count > 0
        ui.undoMarkButton.enabled = bool(nodes.find(self.scene, "mark"))
        ui.fitButton.enabled = ready and not self.workflow.bar.busy
        ui.startCheck.checked = bool(nodes.find(self.scene, "start", bone=self.marked_bone))
        given = " + ".join(nodes.record(node)["opposite"] for node in self._opposites())
        ui.oppositeButton.text = _("Remove the {bones}").format(bones=given) if given else _("Choose a surface…")
        for mean in nodes.find(self.scene, "start model"):
            if self.chosen.side and nodes.record(mean)["side"] != self.chosen.side:
                studies.set_start_model(self.scene, self._model(nodes.record(mean)["bone"]).for_side(self.chosen.side))

    def use_opposite(self, path: Path) -> None:
        if not self.chosen.side:
            raise InputError(_("choose the side first"))
        bones, side = self.chosen.bones.split(), other_side(self.chosen.side)
        with slicer.util.WaitCursor():
            match = identify(read_surface(path), bones[0] if len(bones) == 1 else None, side, path.name)
            studies.set_opposite(self.scene, str(match.model.bone), path)

    def _model(self, bone: str) -> ShapeModel:
        node = self.chosen.getValue(f"{bone}Model")
        return stored_model(node) if node else shipped_model(bone)

    def _choose_model(self) -> None:
        for path in ask_files(_("Open a shape model"), _("Shape models") + " (*.npz);;(*)"):
            self.logic.useModel(read_model(path), path.stem)

    def _opposites(self) -> list[nodes.Node]:
        return [node for bone in BONES for node in nodes.find(self.scene, "extra", opposite=bone)]

    def _choose_opposite(self) -> None:
        if present := self._opposites():
            nodes.remove(self.scene, present)
            return
        for path in ask_files(_("A bone of the other leg"), several=True):
            self.use_opposite(path)

    def _edit_mask(self) -> None:
        view = self.view
        masks = marks.add_mask(view, self.marked_bone)
        self.workflow.refresh()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(masks)
        editor.setSourceVolumeNode(view.node)
        editor.setCurrentSegmentID(masks.GetSegmentation().GetSegmentIdBySegmentName(self.marked_bone))
        # Bones overlap in a radiograph.
        editor.mrmlSegmentEditorNode().SetOverwriteMode(slicer.vtkMRMLSegmentEditorNode.OverwriteNone)

    def _set_start(self, wanted: bool) -> None:
        bone, fit = self.marked_bone, self.fit
        nodes.remove(self.scene, nodes.find(self.scene, "start", bone=bone))
        if wanted:
            studies.add_start(
                self.scene, self._model(bone).for_side(self.chosen.side), fit.starts.get(bone) if fit else None
            )

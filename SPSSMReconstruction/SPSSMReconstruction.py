"""From X-rays to an inspected bone. The engine and panels are imported on first use, so Slicer starts no slower."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import qt
import slicer
from slicer import vtkMRMLMarkupsFiducialNode, vtkMRMLModelNode, vtkMRMLScalarVolumeNode, vtkMRMLTextNode
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from spssm.errors import InputError
from SPSSMReconstructionLib import layouts

if TYPE_CHECKING:
    from spssm.imaging.study import Study
    from spssm.shape.model import ShapeModel
    from SPSSMReconstructionLib.fits import Fit
    from SPSSMReconstructionLib.jobs import Job

EXAMPLES = {"femur": "SPSSMFemur", "knee": "SPSSMKnee"}
EXAMPLE_MODEL = "SPSSM.ExampleModel"


class SPSSMReconstruction(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("SPSSM Reconstruction")
        parent.categories = [translate("qSlicerAbstractCoreModule", "SPSSM")]
        parent.dependencies = ["Colors", "Markups", "Models", "SampleData", "Segmentations", "Texts", "Transforms"]
        parent.contributors = ["The SlicerSPSSM contributors"]
        parent.helpText = _(
            "Reconstructs a patient's femur or tibia in 3D from two to six calibrated X-rays. Work through the steps "
            "from the top, or start with an example. This is research software, and not a medical device."
        )
        parent.acknowledgementText = _(
            "The shipped models derive from the LLP26 shapes of the Auckland Bioengineering Institute (MPL-2.0)."
        )
        slicer.app.connect("startupCompleted()", self.register)

    def register(self) -> None:
        import SampleData

        if manager := slicer.app.layoutManager():
            layouts.register(manager.layoutLogic().GetLayoutNode())
        for example, name in EXAMPLES.items():
            SampleData.SampleDataLogic.registerCustomSampleDataSource(
                category="SPSSM",
                sampleName=name,
                uris=[],
                fileNames=[],
                thumbnailFileName=self.resourcePath(f"Icons/{name}.png"),
                customDownloader=lambda source, example=example: self.openExample(example),
            )

    def openExample(self, example: str) -> None:
        slicer.util.selectModule(self.moduleName)
        slicer.util.getModuleWidget(self.moduleName).steps["images"].load_example(example)


@parameterNodeWrapper
class SPSSMReconstructionParameterNode:
    """The user's choices. Views, marks and fits are nodes of their own. Lists of bones are joined by spaces."""

    if TYPE_CHECKING:  # The decorator adds these.

        def __init__(self, node: slicer.vtkMRMLScriptedModuleNode) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    step: str = "images"
    view: vtkMRMLScalarVolumeNode
    side: str = ""
    bones: str = "femur"
    fractured: str = ""
    femurModel: vtkMRMLTextNode
    tibiaModel: vtkMRMLTextNode
    partitionName: str = ""
    partitionNode: vtkMRMLModelNode
    method: str = "default"
    markedBone: str = "femur"
    fit: vtkMRMLTextNode
    otherFit: vtkMRMLTextNode
    blend: Annotated[float, WithinRange(0, 1)] = 0.0
    showGeometry: bool = True
    coloring: str = "segments"
    ct: vtkMRMLScalarVolumeNode
    reference: slicer.vtkMRMLDisplayableNode
    segment: str = ""
    aim: vtkMRMLMarkupsFiducialNode


class SPSSMReconstructionWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from SPSSMReconstructionLib.panels.workflow import Workflow

        super().setup()
        self.logic = SPSSMReconstructionLogic()
        self.workflow = Workflow(self.logic, self.layout, self.resourcePath)
        self.steps = self.workflow.steps

    def enter(self) -> None:
        self.workflow.enter()

    def exit(self) -> None:
        self.workflow.exit()

    def cleanup(self) -> None:
        self.workflow.cleanup()

    def usePartition(self, node: vtkMRMLModelNode) -> None:
        """Fit with a partition from the editor, and with the model that it was painted on."""
        self.workflow.open("fit")
        self.steps["fit"].attempt(self.logic.usePartition, node)


class SPSSMReconstructionLogic(ScriptedLoadableModuleLogic):
    """Methods named `start...` give a `Job` to `wait()` for, or for a `JobBar`. Bad input raises `InputError`."""

    def __init__(self) -> None:
        super().__init__()
        self.scene = slicer.mrmlScene
        self._scratch = tempfile.TemporaryDirectory(prefix="spssm-")

    def getParameterNode(self) -> SPSSMReconstructionParameterNode:
        return SPSSMReconstructionParameterNode(super().getParameterNode())

    def newStudy(self) -> None:
        """Remove the views and fits, and forget what held for that patient alone."""
        from SPSSMReconstructionLib.studies import clear_study

        clear_study(self.scene)
        chosen = self.getParameterNode()
        chosen.side, chosen.fractured, chosen.blend = "", "", 0.0
        for name in ("ct", "reference", "aim"):
            chosen.setValue(name, None)
        for name in ("femurModel", "tibiaModel"):
            if (node := chosen.getValue(name)) and node.GetAttribute(EXAMPLE_MODEL):
                chosen.setValue(name, None)

    def loadStudy(self, path: Path | str) -> None:
        from spssm import read_study

        self.useStudy(read_study(path), Path(path).name)

    def useStudy(self, study: "Study", source: str) -> None:
        from SPSSMReconstructionLib.studies import add_start, put_study

        self.newStudy()
        put_study(self.scene, study, source)
        chosen = self.getParameterNode()
        chosen.side, chosen.bones, chosen.fractured = (
            study.side,
            " ".join(sorted(study.bones)),
            " ".join(study.fractured),
        )
        for bone, pose in study.start.items():
            add_start(self.scene, self.model(bone)[1].for_side(study.side), pose)

    def startExample(self, name: str = "femur") -> "Job":
        """Load "femur" or "knee", with models that have not seen its subject, and its true bones as references."""
        from SPSSMReconstructionLib import frames, nodes
        from SPSSMReconstructionLib.jobs import Job

        def use(example: Any) -> Any:
            self.useStudy(example.study, _("example"))
            for bone, truth in reversed(example.truth.items()):
                self.useModel(example.models[bone], f"{bone} model for the example").SetAttribute(EXAMPLE_MODEL, "1")
                node = nodes.add_model(self.scene, f"true {bone}", "extra")
                frames.write_surface_node(node, truth)
                self.getParameterNode().reference = node
            return example

        return Job(f"spssm.analysis.examples:{name}_example", {}, use)

    def model(self, bone: str) -> tuple[vtkMRMLTextNode, "ShapeModel"]:
        """The chosen model. The shipped one is first copied into the scene, so that a saved scene holds it."""
        from spssm import shipped_model
        from SPSSMReconstructionLib.stored_files import stored_model

        if node := self.getParameterNode().getValue(f"{bone}Model"):
            return node, stored_model(node)
        return self.useModel(shipped_model(bone), f"shipped {bone} model"), shipped_model(bone)

    def useModel(self, model: "ShapeModel", name: str) -> vtkMRMLTextNode:
        from SPSSMReconstructionLib.stored_files import store_model

        if model.bone is None:
            raise InputError(f"{name} is a model of neither a femur nor a tibia")
        node = store_model(self.scene, model, name)
        self.getParameterNode().setValue(f"{model.bone}Model", node)
        return node

    def usePartition(self, node: vtkMRMLModelNode) -> None:
        from SPSSMPartitionEditorLib.partition_node import read_model_node

        model, chosen = read_model_node(node), self.getParameterNode()
        self.useModel(model, f"model of {node.GetName()}")
        chosen.partitionNode = node
        if model.bone not in chosen.bones.split():
            chosen.bones = str(model.bone)

    def study(self) -> "Study":
        """The scene's views, marks and choices, as the engine takes them."""
        from SPSSMReconstructionLib.studies import gather_study

        chosen = self.getParameterNode()
        bones, fractured = chosen.bones.split(), chosen.fractured.split()
        return gather_study(self.scene, chosen.side, bones, fractured, Path(self._scratch.name))

    def startFit(self, resume: bool = False) -> "Job":
        """With `resume`, the fit starts from the present one. The job's result is a `Fit`."""
        from dataclasses import replace

        from SPSSMReconstructionLib.fits import Fit, fits, start_fit

        chosen, study = self.getParameterNode(), self.study()
        if resume and chosen.fit and (present := Fit(chosen.fit)).report["side"] == study.side:
            study = replace(study, start={bone: pose for bone, pose in present.starts.items() if bone in study.bones})
        partition: Any = chosen.partitionName or None
        traits = [chosen.method] * (chosen.method != "default")
        if chosen.partitionNode:
            from SPSSMPartitionEditorLib.partition_node import read_partition_node

            partition = read_partition_node(chosen.partitionNode)
            traits.append(chosen.partitionNode.GetName())
        elif partition:
            traits.append("plain" if partition == "none" else Path(partition).stem)
        name = " ".join([f"Fit {len(fits(self.scene)) + 1}", *(f"({trait})" for trait in traits)])
        models = {bone: self.model(bone) for bone in study.bones}

        def select(fit: "Fit") -> None:
            self.getParameterNode().fit = fit.node

        return start_fit(
            self.scene, study, models, partition, chosen.method, self.scene.GenerateUniqueName(name), select
        )

    def reconstruct(self) -> "Fit":
        """Fit, wait, and show the bones over the radiographs."""
        fit = self.startFit().wait()
        self.getParameterNode().step = "inspect"
        self.showViews()
        return fit

    def alignments(self) -> list[vtkMRMLModelNode]:
        """The chosen fit's bones on the chosen CT and reference. There are none until it is aligned to just those."""
        from SPSSMReconstructionLib.ct_tools import alignments
        from SPSSMReconstructionLib.fits import Fit

        chosen = self.getParameterNode()
        return alignments(chosen.fit and Fit(chosen.fit), chosen.ct, chosen.reference, chosen.segment)

    def showViews(self) -> None:
        """Bring the layout and the views up to date with the scene and the choices."""
        from SPSSMReconstructionLib.arrangement import Showing, arrange, plan
        from SPSSMReconstructionLib.fits import Fit, running_fit

        chosen, manager = self.getParameterNode(), slicer.app.layoutManager()
        fit = running_fit(self.scene) or (chosen.fit and Fit(chosen.fit))
        other = chosen.otherFit and Fit(chosen.otherFit)
        looks = chosen.blend, chosen.showGeometry, chosen.coloring
        showing = Showing(chosen.step, chosen.view, fit, other, *looks, chosen.ct, self.alignments())
        layout = plan(self.scene, showing)[0]
        # Only a change of plan overrides a layout that the user has chosen since.
        if manager and layout and chosen.parameterNode.GetAttribute("SPSSM.Layout") != str(layout):
            chosen.parameterNode.SetAttribute("SPSSM.Layout", str(layout))
            layouts.register(manager.layoutLogic().GetLayoutNode())
            manager.setLayout(layout)
            # The views get their sizes from the event loop.
            qt.QTimer.singleShot(50, chosen.parameterNode.Modified)
        arrange(self.scene, showing)


class SPSSMReconstructionTest(ScriptedLoadableModuleTest):
    """The tests are functions in `SPSSMReconstructionLib.self_tests.scenarios`."""

    def runTest(self, **options: Any) -> None:
        for name in dir(self):
            if name.startswith("test_"):
                getattr(self, name)()

    def _play(self, scenario: str) -> None:
        from SPSSMReconstructionLib.self_tests import scenarios

        scenarios.Driver.play(getattr(scenarios, scenario))

    def test_logic(self) -> None:
        self._play("logic_alone")

    def test_femur(self) -> None:
        self._play("femur_from_example_to_export")

    def test_knee(self) -> None:
        self._play("knee_from_files_to_oblique_ct")

    def test_interruptions(self) -> None:
        self._play("cancel_delete_and_close")

    def test_calibration(self) -> None:
        self._play("calibration_by_phantom_and_angles")

    def test_overlay(self) -> None:
        self._play("overlay_on_screen")

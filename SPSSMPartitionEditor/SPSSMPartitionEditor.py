"""Paint segments on a shape model's mean bone, so that the fit lets each move on its own."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleWidget,
)

# The library is imported where it is used, so that Slicer's start does not wait for the engine.


class SPSSMPartitionEditor(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("SPSSM Partition Editor")
        parent.categories = [translate("qSlicerAbstractCoreModule", "SPSSM")]
        parent.dependencies = ["Markups", "Models", "SPSSMReconstruction"]
        parent.contributors = ["The SlicerSPSSM contributors"]
        parent.helpText = _(
            "Paint the region of a deformity on the mean femur or tibia, and the reconstruction lets it move on its "
            "own. Keys: 1 to 7 choose a tool and Esc none, Space switches back, Q and W choose the segment, "
            "Z undoes, Y redoes, A applies. Shift+wheel, + and − size the brush."
        )
        parent.acknowledgementText = _(
            "The shipped models derive from the LLP26 training shapes of the Auckland Bioengineering Institute."
        )


class SPSSMPartitionEditorLogic(ScriptedLoadableModuleLogic):
    def getParameterNode(self) -> Any:
        from SPSSMPartitionEditorLib.panels.parameters import Parameters

        return Parameters(super().getParameterNode())


class SPSSMPartitionEditorWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from SPSSMPartitionEditorLib.panels.editor import Editor
        from SPSSMPartitionEditorLib.panels.files import FilePanel
        from SPSSMPartitionEditorLib.panels.model import ModelPanel
        from SPSSMPartitionEditorLib.panels.preview import PreviewPanel
        from SPSSMPartitionEditorLib.panels.segments import SegmentPanel
        from SPSSMPartitionEditorLib.panels.toolbox import ToolPanel

        super().setup()
        form = slicer.util.loadUI(self.resourcePath("UI/SPSSMPartitionEditor.ui"))
        self.layout.addWidget(form)
        self.ui, self.logic = slicer.util.childWidgetVariables(form), SPSSMPartitionEditorLogic()
        self.editor = Editor(self.ui, self.logic.getParameterNode)
        self.files = FilePanel(self.editor)
        self.models = ModelPanel(self.editor, self.files)
        self.segments = SegmentPanel(self.editor)
        self.tools = ToolPanel(self.editor, lambda name: self.resourcePath(f"Icons/{name}.svg"))
        self.preview = PreviewPanel(self.editor)

    def enter(self) -> None:
        self.editor.enter()

    def exit(self) -> None:
        self.editor.exit()

    def cleanup(self) -> None:
        self.editor.cleanup()


# Imported by name, the base class would be run as one more, empty test.
class SPSSMPartitionEditorTest(slicer.ScriptedLoadableModule.ScriptedLoadableModuleTest):
    def runTest(self, **options: Any) -> None:
        for name in dir(self):
            if name.startswith("test_"):
                getattr(self, name)()

    def _play(self, scenario: str) -> None:
        from SPSSMPartitionEditorLib.self_tests import scenarios

        scenarios.User.play(getattr(scenarios, scenario))

    def test_aPaintedHeadBeatsTheUnpartitionedModel(self) -> None:
        self._play("painted_head")

    def test_toolsAndTable(self) -> None:
        self._play("tools_and_table")

    def test_paintingUnderATransformAndInASecondView(self) -> None:
        self._play("transform_and_second_view")

    def test_nothingIsLeftBehind(self) -> None:
        self._play("nothing_left_behind")

    def test_buildingAndTransferring(self) -> None:
        self._play("building_and_transferring")

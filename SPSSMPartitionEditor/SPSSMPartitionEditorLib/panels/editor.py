"""What the panels share: the session under edit, messages and questions, and following the scene."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from spssm.errors import REFUSALS, InputError, one_line
from spssm.shape.editing.draft import Draft
from spssm.shape.partition import Partition
from SPSSMPartitionEditorLib.panels.views import open_main_view
from SPSSMPartitionEditorLib.partition_node import PARTITION_ATTRIBUTE
from SPSSMPartitionEditorLib.session import Session
from SPSSMReconstructionLib.panels.job_bar import JobBar
from SPSSMReconstructionLib.panels.widgets import capitalised, confirm


class Editor(slicer.util.VTKObservationMixin):
    """There is a `session` only while the module is shown and a partition is chosen."""

    def __init__(self, ui: Any, parameter_node: Callable[[], Any]) -> None:
        super().__init__()
        self.ui, self._parameter_node = ui, parameter_node
        self.parameters: Any = None
        self.session: Session | None = None
        self.updates: list[Callable[[Session | None], None]] = []
        """Each panel's way to show the present state."""
        self._sessions: dict[slicer.vtkMRMLModelNode, Session] = {}
        self._entered = False
        self.jobs = JobBar(self.tell, self.update)
        ui.mainLayout.insertWidget(ui.mainLayout.indexOf(ui.segmentsSection), self.jobs.widget)
        ui.messageLabel.hide()
        ui.partitionSelector.addAttribute("vtkMRMLModelNode", PARTITION_ATTRIBUTE)
        ui.partitionSelector.setMRMLScene(slicer.mrmlScene)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing)
        self.addObserver(scene, scene.EndCloseEvent, self._attach)
        self.addObserver(scene, scene.StartImportEvent, self._detach)
        self.addObserver(scene, scene.EndImportEvent, self._attach)

    @property
    def current(self) -> Session:
        if self.session is None:
            raise InputError(_("choose a shape model first"))
        return self.session

    def enter(self) -> None:
        self._entered = True
        self._attach()

    def exit(self) -> None:
        if self.session and slicer.util.mainWindow() and slicer.util.selectedModule() == "SPSSMReconstruction":
            # There the mean bone would stand among the patient's radiographs.
            self.session.node.SetDisplayVisibility(False)
        self._entered = False
        self._detach()

    def cleanup(self) -> None:
        self.jobs.cancel()
        self.exit()
        self.removeObservers()

    def choose(self, node: slicer.vtkMRMLModelNode | None) -> None:
        (self._parameter_node() if self.parameters is None else self.parameters).partition = node

    def session_of(self, node: slicer.vtkMRMLModelNode) -> Session:
        self._sessions = {known: session for known, session in self._sessions.items() if known.GetScene()}
        if node not in self._sessions:
            self._sessions[node] = Session(node)
        return self._sessions[node]

    def update(self) -> None:
        for section in (self.ui.segmentsSection, self.ui.toolsSection, self.ui.previewSection):
            section.enabled = self.session is not None
        for update in self.updates:
            update(self.session)

    def tell(self, message: str) -> None:
        self.ui.messageLabel.text, self.ui.messageLabel.visible = capitalised(message), bool(message)
        slicer.util.showStatusMessage(self.ui.messageLabel.text, 5000)

    def attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        """Do what the user asked for, or say in one line why not."""
        self.tell("")
        try:
            action(*arguments)
        except REFUSALS as error:
            self.update()
            self.tell(one_line(error))

    def on_click(self, button: qt.QAbstractButton, action: Callable[[], object]) -> None:
        button.connect("clicked()", lambda: self.attempt(action))

    def replace(self, session: Session, partition: Partition) -> bool:
        """Put another partition in the place of the session's, with the user's consent if work would go."""
        question = _("Replace your painting in {name}? It is not saved to a file. Undo brings it back.")
        if session.is_unsaved and not confirm(question.format(name=session.node.GetName())):
            return False
        session.edit(Draft.of(partition))
        return True

    def _attach(self, *event: object) -> None:
        if self._entered and self.parameters is None and not slicer.mrmlScene.IsImporting():
            self.parameters = self._parameter_node()
            self._gui_tag = self.parameters.connectGui(self.ui)
            # After the wrapper has refreshed its cached values.
            self.addObserver(self.parameters.parameterNode, "ModifiedEvent", self._follow, priority=-1.0)
            self._follow()

    def _detach(self, *event: object) -> None:
        if self.parameters is not None:
            self.removeObserver(self.parameters.parameterNode, "ModifiedEvent", self._follow)
            self.parameters.disconnectGui(self._gui_tag)
            self.parameters = None
        self._show(None)

    def _on_scene_closing(self, *event: object) -> None:
        self.jobs.cancel()
        self._detach()
        self._sessions.clear()
        self.tell("")

    def _follow(self, *event: object) -> None:
        if self.parameters is None:
            return
        node = self.parameters.partition
        if self.session is None or self.session.node is not node:
            self.attempt(self._show, node)
        if session := self.session:
            session.radius_mm = self.parameters.brushRadiusMm
            if session.shows_blend != self.parameters.showBlend:
                session.shows_blend = self.parameters.showBlend
                session.refresh()

    def _show(self, node: slicer.vtkMRMLModelNode | None) -> None:
        previous, self.session = self.session, None
        if previous:
            previous.close()
        if node:
            for other in slicer.util.getNodesByClass("vtkMRMLModelNode"):
                if other.GetAttribute(PARTITION_ATTRIBUTE):
                    other.SetDisplayVisibility(other is node)
            session = self.session_of(node)
            session.radius_mm, session.changed = self.parameters.brushRadiusMm, self.update
            session.open()
            self.session = session
            open_main_view()
        self.update()

"""The steps together: one is open at a time, one job runs at a time, and all follow the scene."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from spssm.errors import InputError
from SPSSMReconstructionLib import marks, nodes
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.panels.calibration import CalibrationStep
from SPSSMReconstructionLib.panels.ct import CTStep
from SPSSMReconstructionLib.panels.export import ExportStep
from SPSSMReconstructionLib.panels.fit import FitStep
from SPSSMReconstructionLib.panels.images import ImagesStep
from SPSSMReconstructionLib.panels.inspection import InspectStep
from SPSSMReconstructionLib.panels.job_bar import JobBar
from SPSSMReconstructionLib.panels.step import Step
from SPSSMReconstructionLib.radiographs import radiographs
from SPSSMReconstructionLib.studies import draw_starts

REFRESH_MS, QUIET_MS = 10, 200


class Workflow(VTKObservationMixin):
    def __init__(self, logic: Any, layout: Any, resource: Callable[[str], str]) -> None:
        super().__init__()
        self.logic, self.scene = logic, slicer.mrmlScene
        self.chosen: Any = None
        self._entered, self._start_moved = False, False
        self._gui_tags: list[int] = []
        self._study: str | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)
        self.bar = JobBar(lambda cause: self._working.fail(cause), self.refresh_soon)
        self.steps: dict[str, Any] = {}
        for number, (name, kind, title) in enumerate(
            (
                ("images", ImagesStep, _("Images")),
                ("calibration", CalibrationStep, _("Calibration")),
                ("fit", FitStep, _("Fit")),
                ("inspect", InspectStep, _("Inspect")),
                ("ct", CTStep, _("CT")),
                ("export", ExportStep, _("Export")),
            ),
            1,
        ):
            step = self.steps[name] = kind(self, resource(f"UI/{name}.ui"), f"{number}. {title}")
            step.button.connect("clicked(bool)", lambda opened, name=name: self.open(name if opened else ""))
            layout.addWidget(step.button)
        layout.addStretch(1)
        self._working: Step = self.steps["images"]
        self.addObserver(self.scene, self.scene.StartCloseEvent, self._on_close)
        self.addObserver(self.scene, self.scene.StartCloseEvent, self._remove_masks)
        self.addObserver(self.scene, self.scene.StartImportEvent, self._on_close)
        for event in (self.scene.NodeAddedEvent, self.scene.NodeRemovedEvent, self.scene.EndBatchProcessEvent):
            self.addObserver(self.scene, event, self._on_scene_change)

    def enter(self) -> None:
        self._entered = True
        self.refresh()

    def exit(self) -> None:
        self._entered = False

    def cleanup(self) -> None:
        self._entered = False
        self._on_close()
        self.removeObservers()

    def open(self, name: str) -> None:
        self._connect()
        self.chosen.step = name
        self.refresh_soon()

    def run(self, step: Step, job: Job, then: Callable[[], None] | None) -> None:
        self._working = step
        step.ui.jobArea.layout().addWidget(self.bar.widget)
        self.bar.run(job, then)

    @property
    def refresh_is_due(self) -> bool:
        return self._timer.isActive()

    def refresh_soon(self, *event: Any) -> None:
        """Many changes make one refresh, and never from inside a scene event."""
        if not self.refresh_is_due or self._timer.interval > REFRESH_MS:
            self._timer.start(REFRESH_MS)

    def refresh(self) -> None:
        if not self._entered or self.scene.IsBatchProcessing():
            return
        self._connect()
        nodes.remove_orphans(self.scene)
        try:
            self._follow_marks()
            self.logic.showViews()
        except InputError as error:
            self.steps.get(self.chosen.step, self._working).fail(str(error))
        study = next((view.record.get("study") for view in radiographs(self.scene)), None)
        self._study, previous = study, self._study
        for name, step in self.steps.items():
            if previous not in (None, study):
                step.forget_patient()
            step.button.collapsed = name != self.chosen.step
            step.refresh()

    def _follow_marks(self) -> None:
        self.removeObservers(self._on_mark)
        self.removeObservers(self._on_start_moved)
        marks.adopt_marks(self.scene)
        for mark in nodes.find(self.scene, "mark"):
            self.addObserver(mark, mark.PointPositionDefinedEvent, self._on_mark)
        for start in nodes.find(self.scene, "start"):
            self.addObserver(start, start.TransformModifiedEvent, self._on_start_moved)
        if self._start_moved:
            self._start_moved = False
            draw_starts(self.scene)

    def _on_scene_change(self, *event: Any) -> None:
        if self.bar.job and self.bar.job.delivery:  # More nodes are on their way.
            self._timer.start(QUIET_MS)
        else:
            self.refresh_soon()

    def _on_mark(self, *event: Any) -> None:
        self.refresh_soon()

    def _on_start_moved(self, *event: Any) -> None:
        self._start_moved = True
        self.refresh_soon()

    def _connect(self) -> None:
        if self.chosen is None:
            self.chosen = self.logic.getParameterNode()
            self._gui_tags = [self.chosen.connectGui(step.ui) for step in self.steps.values()]
            self.addObserver(self.chosen.parameterNode, vtk.vtkCommand.ModifiedEvent, self.refresh_soon)

    def _disconnect(self) -> None:
        """Selectors that pick up a scene's nodes as they arrive must not overwrite its saved choices."""
        if self.chosen is not None:
            for tag in self._gui_tags:
                self.chosen.disconnectGui(tag)
            self.removeObserver(self.chosen.parameterNode, vtk.vtkCommand.ModifiedEvent, self.refresh_soon)
            self.chosen = None

    def _remove_masks(self, *event: Any) -> None:
        """Slicer logs errors if a closing scene takes a segmentation's transform away first."""
        nodes.remove(self.scene, nodes.find(self.scene, "masks"))

    def _on_close(self, *event: Any) -> None:
        self.bar.cancel()
        self._disconnect()
        self.removeObservers(self._on_mark)
        self.removeObservers(self._on_start_moved)
        for step in self.steps.values():
            step.error = ""

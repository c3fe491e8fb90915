"""A user at the panels: real clicks on real widgets, and an eye on the error log."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import qt
import slicer

from spssm.rigid import transform_points
from SPSSMReconstructionLib import frames, layouts, nodes
from SPSSMReconstructionLib.fits import Fit
from SPSSMReconstructionLib.radiographs import Radiograph, radiographs

PATIENCE_S = 600


def _run_events(seconds: float) -> None:
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec_()


class Driver:
    def __init__(self, folder: Path) -> None:
        self.folder, self.scene = folder, slicer.mrmlScene
        self.scene.Clear(False)
        slicer.util.selectModule("SPSSMReconstruction")
        self.widget = slicer.util.getModuleWidget("SPSSMReconstruction")
        self.workflow, self.logic, self.steps = self.widget.workflow, self.widget.logic, self.widget.steps
        # The test runner's own lines reach the log as errors, and late.
        self.settle(0.05)
        self._logged = slicer.app.errorLogModel().logEntryCount()

    @classmethod
    def play(cls, scenario: Callable[[Self], None]) -> None:
        """From an empty scene. It must leave no error in the log."""
        with tempfile.TemporaryDirectory(prefix="spssm é ") as folder:
            user = cls(Path(folder))
            try:
                scenario(user)
            finally:
                user.workflow.bar.cancel()
            errors = user.errors()
            assert not errors, errors

    @property
    def views(self) -> list[Radiograph]:
        return radiographs(self.scene)

    @property
    def fit(self) -> Fit:
        assert self.workflow.chosen.fit, "there is no fit"
        return Fit(self.workflow.chosen.fit)

    @property
    def message(self) -> str:
        return self.steps[self.workflow.chosen.step].ui.messageLabel.text

    def errors(self) -> list[str]:
        self.settle(0.05)
        log = slicer.app.errorLogModel()
        serious, level = ("Error", "Critical", "Fatal"), 2
        rows = range(self._logged, log.logEntryCount())
        errors = [log.logEntryDescription(row) for row in rows if log.sourceModel.index(row, level).data() in serious]
        # unittest names each test on stderr, which Slicer logs as an error.
        return [error for error in errors if not re.fullmatch(r"test_\w+ \(\S+\) \.\.\. \w*\s*", error)]

    def settle(self, seconds: float = 0) -> None:
        """Let this long pass, and then let the panels catch up."""
        _run_events(seconds)
        while self.workflow.refresh_is_due:
            _run_events(0.005)

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            _run_events(0.02)
        self.settle()

    def finish(self) -> None:
        """Wait for the running job, which must succeed."""
        self.settle()
        self.wait_until(lambda: not self.workflow.bar.busy)
        assert not any(step.error for step in self.steps.values()), [step.error for step in self.steps.values()]

    def open(self, name: str) -> Any:
        """The step's widgets."""
        if self.steps[name].button.collapsed:
            self.click(self.steps[name].button)
        return self.steps[name].ui

    def click(self, button: Any) -> None:
        assert button.enabled, f"{button.objectName} is disabled"
        button.click()
        self.settle()

    def press(self, button: Any) -> None:
        self.click(button)
        self.finish()

    def choose(self, box: Any, data: str) -> None:
        index = box.findData(data)
        assert box.enabled and index >= 0, f"{box.objectName} does not offer {data}"
        box.currentIndex = index
        box.activated(index)
        self.settle()

    @contextmanager
    def answering(self, yes: bool) -> Iterator[None]:
        """Expect exactly one question."""
        boxes, timer = [], qt.QTimer()

        def answer() -> None:
            box = qt.QApplication.activeModalWidget()
            if box and box.inherits("QMessageBox"):
                boxes.append(box.text)
                box.button(qt.QMessageBox.Yes if yes else qt.QMessageBox.No).click()

        timer.connect("timeout()", answer)
        timer.start(30)
        try:
            yield
        finally:
            timer.stop()
        assert len(boxes) == 1, f"one question should have come: {boxes}"

    def slice_view(self, slot: int) -> Any:
        return slicer.app.layoutManager().sliceWidget(layouts.slot_name(slot)).sliceView()

    def on_screen(self, slot: int, points: np.ndarray) -> np.ndarray:
        """World points as pixels of a slot's window, counted from its bottom left."""
        to_ras = slicer.util.arrayFromVTKMatrix(self.slice_view(slot).mrmlSliceNode().GetXYToRAS())
        return transform_points(np.linalg.inv(to_ras), frames.flipped(points))[..., :2]

    def click_pixels(self, slot: int, view: Radiograph, pixels: np.ndarray, finish: bool = False) -> None:
        """Mouse clicks on a radiograph's pixels, and to `finish` a right click."""
        self.settle(0.1)  # A new layout zooms its views a moment later.
        interactor = self.slice_view(slot).interactor()
        places = np.rint(self.on_screen(slot, view.to_world(pixels))).astype(int).tolist()
        for place, side in [*((place, "Left") for place in places), *[([5, 5], "Right")] * finish]:
            interactor.SetEventPosition(*place)
            for event in ("MouseMoveEvent", f"{side}ButtonPressEvent", f"{side}ButtonReleaseEvent"):
                getattr(interactor, event)()
            self.settle()

    def drawn(self, role: str, *owners: nodes.Node) -> list[str]:
        """The names of the views that show this node."""
        (node,) = nodes.find(self.scene, role, *owners)
        display = node.GetDisplayNode()
        return [
            self.scene.GetNodeByID(each).GetLayoutName() for each in display.GetViewNodeIDs() if display.GetVisibility()
        ]

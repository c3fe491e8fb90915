"""Step 2: a camera for each view."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from spssm.errors import InputError
from spssm.imaging.acquisition import Acquisition
from spssm.imaging.calibration.intrinsics import Intrinsics, read_intrinsics
from spssm.imaging.calibration.phantom import SHIPPED_PHANTOMS, read_phantom
from spssm.imaging.camera_files import DLT_ORIGINS, UNITS_MM, Conventions
from spssm.imaging.radiograph import read_radiograph
from SPSSMReconstructionLib import cameras, nodes
from SPSSMReconstructionLib.panels.images import camera_origin
from SPSSMReconstructionLib.panels.step import Step, start_placing, stop_placing
from SPSSMReconstructionLib.panels.widgets import ask_files, fill, sentence
from SPSSMReconstructionLib.radiographs import radiographs
from SPSSMReconstructionLib.studies import camera_problem


class CalibrationStep(Step):
    def setup(self) -> None:
        ui = self.ui
        fill(ui.phantomBox, {name: name for name in SHIPPED_PHANTOMS})
        fill(ui.unitsBox, {"": _("Not stated")} | {unit: unit for unit in UNITS_MM})
        fill(ui.dltOriginBox, {"": _("Not DLT")} | {origin: origin for origin in DLT_ORIGINS})
        self.on(ui.phantomFileButton, self._choose_phantom)
        self.on(ui.shotButton, self._choose_shot)
        self.on(ui.resetBeadsButton, lambda: cameras.set_phantom_shot(self.view, None))
        self.on(ui.calibrateButton, self._calibrate)
        self.on(ui.placeBeadButton, self._place_bead)
        self.on(ui.cameraFileButton, self._choose_camera)
        self.on(ui.geometryButton, self._use_geometry)
        ui.methodTabs.connect("currentChanged(int)", self.workflow.refresh_soon)

    def status(self) -> tuple[str, str]:
        views = radiographs(self.scene)
        if not views:
            return "", _("Add images first.")
        summary = _("{done} of {count} cameras").format(
            done=sum(bool(view.record.get("camera")) for view in views), count=len(views)
        )
        problem = camera_problem(views)
        return summary, sentence(problem) if problem else ""

    def update(self) -> None:
        ui, present = self.ui, bool(radiographs(self.scene))
        ui.methodTabs.enabled = present and not self.workflow.bar.busy
        ui.intrinsicsBox.visible = ui.methodTabs.currentWidget() is not ui.fileTab
        ui.originLabel.text = camera_origin(self.view) if present else ""
        separate = present and nodes.find(self.scene, "shot", self.view.node)
        ui.shotButton.text = _("A separate shot…") if separate else _("This image…")

    def forget_patient(self) -> None:
        """A distance, a unit or a device left from the last study would override this one's in silence."""
        ui = self.ui
        for field in self.form.findChildren("QLineEdit"):
            if field.objectName.endswith("Edit"):
                field.clear()
        ui.intrinsicsEdit.currentPath, ui.cameraIndexBox.value = "", -1
        ui.unitsBox.currentIndex = ui.dltOriginBox.currentIndex = 0

    def use_shot(self, path: Path) -> None:
        cameras.set_phantom_shot(self.view, read_radiograph(path))
        cameras.bead_list(self.view)

    def use_camera_file(self, path: Path) -> None:
        ui = self.ui
        conventions = Conventions(
            ui.unitsBox.currentData or None,
            ui.cameraIndexBox.value if ui.cameraIndexBox.value >= 0 else None,
            ui.dltOriginBox.currentData or None,
            _pair(ui.filePixelEdit),
            _numbers(ui.detectorOriginEdit, 2),
        )
        cameras.camera_from_file(self.view, path, conventions)
        self._next_view()

    def _choose_phantom(self) -> None:
        for path in ask_files(_("Bead list: x, y, z in mm"), _("Tables") + " (*.csv *.txt *.tsv);;(*)"):
            read_phantom(path)
            self.ui.phantomBox.addItem(path.name, str(path))
            self.ui.phantomBox.currentIndex = self.ui.phantomBox.count - 1

    def _choose_shot(self) -> None:
        for path in ask_files(_("Phantom shot for {view}").format(view=self.view.name)):
            self.use_shot(path)

    def _choose_camera(self) -> None:
        for path in ask_files(_("Camera file for {view}").format(view=self.view.name)):
            self.use_camera_file(path)

    def _calibrate(self) -> None:
        stop_placing()
        self.run(cameras.start_calibration(self.view, read_phantom(self.ui.phantomBox.currentData), self._intrinsics()))

    def _place_bead(self) -> None:
        stop_placing()
        beads, label = cameras.bead_list(self.view), str(self.ui.beadBox.value)
        at = beads.GetControlPointIndexByLabel(label)
        at = at if at >= 0 else beads.AddControlPoint(0, 0, 0, label)
        beads.SetNthControlPointSelected(at, True)
        beads.UnsetNthControlPointPosition(at)
        beads.SetControlPointPlacementStartIndex(at)
        start_placing(beads, several=False)

    def _use_geometry(self) -> None:
        ui = self.ui
        angle = ui.angleEdit.text.strip()
        typed = Acquisition(
            detector_mm=_number(ui.detectorEdit),
            patient_mm=_number(ui.patientEdit),
            pixel_mm=_pair(ui.pixelEdit),
            primary_deg=angle if angle.isalpha() else _number(ui.angleEdit),
            secondary_deg=_number(ui.tiltEdit),
            orientation=ui.orientationEdit.text.strip() or None,
            centre_mm=_numbers(ui.centreEdit, 3),
        )
        cameras.camera_from_geometry(self.view, typed, self._intrinsics())
        # The next view is from elsewhere, and its tags must not be overridden in silence.
        for field in (ui.angleEdit, ui.tiltEdit, ui.orientationEdit, ui.centreEdit):
            field.clear()
        self._next_view()

    def _intrinsics(self) -> Intrinsics | None:
        path = self.ui.intrinsicsEdit.currentPath
        return read_intrinsics(path) if path else None

    def _next_view(self) -> None:
        self.chosen.view = next((view for view in radiographs(self.scene) if not view.camera), self.view).node


def _numbers(field: Any, *counts: int) -> Any:
    """A tuple, or None for an empty field. Spaces separate the numbers, so a comma is a decimal one."""
    try:
        numbers = tuple(float(word.rstrip(",;").replace(",", ".")) for word in field.text.split())
        if numbers and len(numbers) not in counts:
            raise ValueError
    except ValueError:
        wanted = _("a number") if counts[0] == 1 else _("{count} numbers with spaces between").format(count=counts[0])
        raise InputError(_("“{text}” is not {wanted}").format(text=field.text, wanted=wanted)) from None
    return numbers or None


def _number(field: Any) -> float | None:
    numbers = _numbers(field, 1)
    return numbers and numbers[0]


def _pair(field: Any) -> tuple[float, float] | None:
    numbers = _numbers(field, 1, 2)
    return numbers and (numbers[0], numbers[-1])

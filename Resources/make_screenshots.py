"""Take the tutorial's screenshots in Resources/screenshots, on a screen of at least 1400×900:

Slicer --testing --additional-module-paths SPSSMReconstruction SPSSMPartitionEditor \
    --python-script Resources/make_screenshots.py
"""

import tempfile
from pathlib import Path

import numpy as np
import qt
import slicer
from PIL import Image

from spssm.analysis.setups import shots_around
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.radiograph import write_png
from SPSSMReconstructionLib import frames
from SPSSMReconstructionLib.self_tests.driver import Driver
from SPSSMReconstructionLib.self_tests.synthetic import add_oblique_ct, bead_shot

FOLDER = Path(__file__).parent / "screenshots"


def prepare_window():
    window = slicer.util.mainWindow()
    slicer.util.setDataProbeVisible(False)
    slicer.util.setApplicationLogoVisible(False)
    slicer.util.setPythonConsoleVisible(False)
    slicer.util.setStatusBarVisible(False)
    window.setGeometry(0, 0, 1400, 900)
    window.resizeDocks([slicer.util.findChild(window, "PanelDockWidget")], [440], qt.Qt.Horizontal)


def shoot(user, name, folder=FOLDER):
    user.settle(0.6)
    slicer.util.forceRenderAllViews()
    path = user.folder / "screen.png"
    slicer.util.mainWindow().grab().save(str(path))
    folder.mkdir(exist_ok=True)
    with Image.open(path) as picture:
        small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, 4, dither=Image.Dither.NONE)
        small.save(folder / f"{name}.png", optimize=True)


def tutorial(user):
    user.press(user.open("images").femurExampleButton)
    user.open("images")
    shoot(user, "images")
    ui = user.open("fit")
    user.choose(ui.partitionBox, "none")
    user.press(ui.fitButton)
    plain, ui = user.fit, user.open("fit")
    user.choose(ui.partitionBox, "")
    ui.helpBox.collapsed = False
    user.click(ui.startCheck)
    shoot(user, "fit")
    user.click(ui.startCheck)
    user.press(ui.fitButton)
    shoot(user, "inspect")
    ui = user.open("inspect")
    ui.geometryCheck.checked = False
    ui.otherFitSelector.setCurrentNode(plain.node)
    user.settle(0.3)
    user.click(ui.lookButton)
    shoot(user, "compare")
    ui.otherFitSelector.setCurrentNode(None)
    user.choose(ui.coloringBox, "uncertainty")
    ui.displayBox.collapsed, ui.measurementsBox.collapsed = True, False
    for row in (0, 2, 4):
        ui.measurementTable.selectRow(row)
    shoot(user, "measure")

    truth = frames.read_surface_node(user.workflow.chosen.reference)
    to_hip = np.eye(4)
    to_hip[:3, 3] = -truth.vertices[truth.vertices[:, 2] > truth.vertices[:, 2].max() - 120].mean(axis=0)
    ui = user.open("ct")
    ui.ctSelector.setCurrentNode(add_oblique_ct(user.scene, [truth.transformed(to_hip)], np.linalg.inv(to_hip)))
    user.settle()
    user.press(ui.alignButton)
    shoot(user, "ct")


def calibration(user):
    beads = read_phantom("cage")
    (shot,) = shots_around(beads.mean(axis=0), [20], (700, 700), 1.3 * np.ptp(beads, axis=0).max(), 700)
    write_png(user.folder / "cage.png", bead_shot(shot.camera, shot.size, np.delete(beads, [7, 22], axis=0)))
    user.steps["images"].add_files([user.folder / "cage.png"])
    user.press(user.open("calibration").calibrateButton)
    shoot(user, "calibration")


if __name__ == "__main__":
    prepare_window()
    with tempfile.TemporaryDirectory() as scratch:
        tutorial(Driver(Path(scratch)))
        calibration(Driver(Path(scratch)))

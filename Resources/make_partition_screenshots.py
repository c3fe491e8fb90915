"""Take the screenshots of docs/partitions.md. Run it as make_screenshots.py is run."""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from SPSSMPartitionEditorLib.panels.segments import NAME
from SPSSMPartitionEditorLib.self_tests.user import User
from SPSSMReconstructionLib.frames import flipped

HERE = Path(__file__).parent
SHARED = runpy.run_path(str(HERE / "make_screenshots.py"))


def tutorial(user):
    ui, shoot = user.ui, partial(SHARED["shoot"], user, folder=HERE.parent / "docs" / "images")
    ui.femurButton.click()
    ui.modelSection.collapsed = False
    shoot("partition-start")

    ui.modelSection.collapsed = True
    model = user.session.model
    head = flipped(model.landmark("head_centre", model.mean.vertices))
    user.widget.segments.presets["none"].click()
    ui.addButton.click()
    ui.segmentTable.item(1, NAME).setText("head")
    user.take("Paint")
    user.look(head + np.array([-18, 0, -25]), 150)
    user.drag(*(head + np.array([x, 15, z]) for x, z in ((12, -12), (15, 2), (8, 14), (-6, 16), (3, 3), (2, -6))))
    shoot("partition-paint")

    user.take("Plane")
    ui.neckButton.click()
    user.look(head + np.array([-18, 0, -25]), 170, (0.25, 0.95, 0.2))
    shoot("partition-plane")

    ui.applyButton.click()
    user.take("None")
    ui.blendCheckBox.checked, ui.previewSection.collapsed, ui.toolsSection.collapsed = True, False, True
    ui.previewTargetComboBox.currentIndex = 2
    user.look(head + np.array([-18, 0, -25]), 150, (-0.25, 0.95, -0.1))
    user.widget.preview.sliders[1].value = 1
    shoot("partition-preview")


if __name__ == "__main__":
    SHARED["prepare_window"]()
    with tempfile.TemporaryDirectory() as scratch:
        tutorial(User(Path(scratch)))

"""Choosing or building the shape model to paint on."""

from functools import partial
from pathlib import Path

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from spssm.shape.model import ShapeModel
from spssm.shape.model_files import read_model, shipped_model, write_model
from spssm.shape.partition import Partition
from SPSSMPartitionEditorLib.panels.editor import Editor
from SPSSMPartitionEditorLib.panels.files import FilePanel, with_file
from SPSSMPartitionEditorLib.panels.views import show_whole
from SPSSMPartitionEditorLib.partition_node import add_partition_node
from SPSSMPartitionEditorLib.session import Session
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.panels.widgets import confirm

PLOT_SIZE = 380, 110
PLOTTED_MODES = 30


class ModelPanel:
    def __init__(self, editor: Editor, files: FilePanel) -> None:
        self.editor, self._files, ui = editor, files, editor.ui
        self._plotted: ShapeModel | None = None
        for bone, button in (("femur", ui.femurButton), ("tibia", ui.tibiaButton)):
            editor.on_click(button, partial(self._start_shipped, bone))
        editor.on_click(ui.openModelButton, lambda: with_file(_("Open a shape model"), self.open))
        editor.on_click(ui.buildModelButton, self._choose_folder)
        editor.on_click(ui.saveModelButton, lambda: with_file(_("Save the shape model"), self.save, "model"))
        editor.updates.append(self._update)

    def start(self, model: ShapeModel) -> None:
        """A new partition on this model. The one before stays in the scene."""
        editor, previous = self.editor, self.editor.session
        partition = model.partitions.get("default") or Partition.whole(model.mean)
        node = add_partition_node(slicer.mrmlScene, model, partition, f"{model.bone or 'bone'} partition")
        editor.choose(node)
        show_whole(node)
        if previous and previous.is_painted and previous.model.bone == model.bone:
            question = _("Transfer your painting to the new partition? {name} stays in the scene either way.")
            if confirm(question.format(name=previous.node.GetName())):
                self._files.transfer(previous.draft.partition, editor.session_of(node))

    def open(self, path: Path) -> None:
        self.start(read_model(path))

    def save(self, path: Path) -> None:
        write_model(path, self.editor.current.model)
        self.editor.tell(_("Saved {path}").format(path=path))

    def build(self, folder: Path) -> None:
        def built() -> None:
            self.start(job.result.model())
            notes = [_("Built from {count} surfaces.").format(count=len(job.result.used))]
            for each in job.result.correspondence.registrations:
                if each.fault:
                    notes.append(_("Left out {name}: {fault}.").format(name=Path(each.name).name, fault=each.fault))
            self.editor.tell(" ".join(notes))

        job = Job(
            "spssm.shape.build:training_set", {"paths": [folder], "label": self.editor.ui.labelSpinBox.value or None}
        )
        self.editor.jobs.run(job, built)

    def _start_shipped(self, bone: str) -> None:
        self.start(shipped_model(bone))
        self.editor.ui.modelSection.collapsed = True

    def _choose_folder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("A folder of bone surfaces")):
            self.build(Path(folder))

    def _update(self, session: Session | None) -> None:
        ui, model = self.editor.ui, session.model if session else None
        ui.modelSection.enabled = not self.editor.jobs.busy
        ui.varianceLabel.visible = ui.saveModelButton.visible = model is not None
        if model is None:
            ui.modelLabel.text, ui.modelSection.collapsed = _("Choose the bone to paint on."), False
        elif model is not self._plotted:
            bone = " ".join(filter(None, (model.side, model.bone))).capitalize() or _("Bone")
            text = _("{bone}: {vertices} vertices, {modes} modes.")
            ui.modelLabel.text = text.format(bone=bone, vertices=len(model.mean.vertices), modes=len(model.modes))
            ui.varianceLabel.setPixmap(_variance_plot(model.deviations, ui.varianceLabel))
        self._plotted = model


def _variance_plot(deviations: np.ndarray, label: qt.QLabel) -> qt.QPixmap:
    """A bar per mode, as high as the share of the variance that the modes up to it explain."""
    shares = (np.cumsum(deviations**2) / np.sum(deviations**2))[:PLOTTED_MODES]
    (width, height), scale, line = PLOT_SIZE, label.devicePixelRatioF(), label.fontMetrics().height()
    pixmap = qt.QPixmap(round(width * scale), round((height + 2 * line) * scale))
    pixmap.setDevicePixelRatio(scale)
    pixmap.fill(qt.QColor(0, 0, 0, 0))
    painter, left, top = qt.QPainter(pixmap), 3 * line, line / 2
    painter.setPen(label.palette.color(qt.QPalette.WindowText))
    step, tall = (width - left) / len(shares), height - top
    for index, share in enumerate(shares.tolist()):
        bar = qt.QRectF(left + index * step + 1, height - share * tall, step - 2, share * tall)
        painter.fillRect(bar, qt.QColor("#598cf2"))
        if index == 0 or (index + 1) % 5 == 0 or len(shares) < 10:
            painter.drawText(
                qt.QRectF(bar.x() - line, height, step + 2 * line, line), qt.Qt.AlignCenter, str(index + 1)
            )
    for percent in (0, 50, 100):
        level = height - percent / 100 * tall
        painter.drawLine(qt.QLineF(left - 4, level, left, level))
        painter.drawText(qt.QRectF(0, level - line / 2, left - 6, line), qt.Qt.AlignRight, f"{percent}%")
    caption = _("Explained variance by number of modes")
    painter.drawText(qt.QRectF(left, height + line, width - left, line), qt.Qt.AlignCenter, caption)
    painter.end()
    return pixmap

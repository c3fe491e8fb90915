"""Partitions to and from files, other meshes and the reconstruction."""

from collections.abc import Callable
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from spssm.errors import InputError
from spssm.shape.editing.cleanup import problems
from spssm.shape.model import BONES
from spssm.shape.model_files import read_partition, shipped_model, write_partition
from spssm.shape.partition import Partition
from spssm.shape.transfer import transfer_partition
from SPSSMPartitionEditorLib.panels.editor import Editor
from SPSSMPartitionEditorLib.panels.views import show_whole
from SPSSMPartitionEditorLib.partition_node import add_partition_node
from SPSSMPartitionEditorLib.session import Session
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.panels.widgets import ask_files, confirm


def with_file(title: str, action: Callable[[Path], object], save_as: str = "") -> None:
    """Let the user choose an .npz file to open, or to write under a suggested name."""
    for path in ask_files(title, _("SPSSM files (*.npz);;All files (*)"), save_as=save_as and f"{save_as}.npz"):
        action(path)


class FilePanel:
    def __init__(self, editor: Editor) -> None:
        self.editor, ui = editor, editor.ui
        editor.on_click(ui.loadButton, lambda: with_file(_("Load a partition"), self.load))
        editor.on_click(
            ui.saveButton, lambda: with_file(_("Save the partition"), self.save, editor.current.node.GetName())
        )
        editor.on_click(ui.useButton, self.hand_over)
        editor.updates.append(self._update)

    def save(self, path: Path) -> None:
        session = self.editor.current
        write_partition(path, session.draft.partition)
        session.on_file = session.draft.partition
        self.editor.tell(_("Saved {path}").format(path=path))

    def load(self, path: Path) -> None:
        editor, partition = self.editor, read_partition(path)
        if editor.session is None:
            model = next((model for model in map(shipped_model, BONES) if partition.fits(model.mean)), None)
            if model is None:
                raise InputError(
                    _("{name} was not made on a shipped model: choose a model first").format(name=path.name)
                )
            editor.choose(add_partition_node(slicer.mrmlScene, model, Partition.whole(model.mean), path.stem))
            show_whole(editor.current.node)
        session = editor.current
        question = _("{name} was made on another mesh. Transfer it to this model? Check its borders afterwards.")
        if partition.fits(session.model.mean):
            if editor.replace(session, transfer_partition(partition, session.model.mean)):
                session.on_file = session.draft.partition
        elif confirm(question.format(name=path.name)):
            self.transfer(partition, session)

    def transfer(self, partition: Partition, session: Session) -> None:
        def arrived() -> None:
            if self.editor.replace(session, job.result):
                lost = [name for name in partition.names if name not in job.result.names]
                note = _("Transferred, without what this mesh lacks: {names}.") if lost else _("Transferred.")
                self.editor.tell(note.format(names=", ".join(lost)))

        job = Job("spssm.shape.transfer:transfer_partition", {"partition": partition, "surface": session.model.mean})
        self.editor.jobs.run(job, arrived)

    def hand_over(self) -> None:
        session = self.editor.current
        if problems(session.draft) and not confirm(_("A segment is empty, tiny or split. Use it as it is?")):
            return
        slicer.util.selectModule("SPSSMReconstruction")
        slicer.util.getModuleWidget("SPSSMReconstruction").usePartition(session.node)

    def _update(self, session: Session | None) -> None:
        ui = self.editor.ui
        ui.saveButton.enabled = ui.useButton.enabled = session is not None
        ui.loadButton.enabled = not self.editor.jobs.busy

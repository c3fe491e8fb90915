"""What a person does with the editor, and what must come of it."""

import logging
from functools import partial

import numpy as np
import qt
import slicer

from spssm.analysis.examples import femur_example
from spssm.rigid import turn_about
from spssm.shape.deformities import head_sphere, with_scaled_head
from spssm.shape.distance import surface_error
from spssm.shape.editing.cleanup import problems
from spssm.shape.model_files import shipped_model, write_partition
from spssm.shape.partition import Partition
from spssm.shape.remesh import remesh
from spssm.shape.surface_files import write_surface
from SPSSMPartitionEditorLib.panels.segments import BLEND, LOCKED, MOVES, NAME, SHOWN
from SPSSMPartitionEditorLib.panels.views import three_d_views
from SPSSMPartitionEditorLib.partition_node import read_model_node, read_partition_node
from SPSSMPartitionEditorLib.self_tests.user import User
from SPSSMPartitionEditorLib.tools import Fill
from SPSSMReconstructionLib.frames import flipped, flipped_pose, set_pose
from SPSSMReconstructionLib.jobs import Job

UP = np.array([0.0, 0.0, 1.0])
ROUND_THE_HEAD = (0, 1, 0), (1, 0.1, 0), (0, -1, 0), (0.2, 0.1, 1)


def paint_head(user: User) -> None:
    """Strokes from four sides, clear of the neck."""
    centre = flipped(head_sphere(user.session.model.mean, "left")[0])
    user.ui.radiusSlider.value = 16
    outward, across = np.array([0.75, 0.15, 0.65]), np.array([0.65, 0, -0.75])
    for direction in ROUND_THE_HEAD:
        user.look(centre, 150, direction)
        if direction[1] in (1, -1):
            user.drag(*(centre + 2 * outward + 20 * side * across for side in (-1, 0, 1)))
        else:
            user.drag(*(centre + np.array([0, 20 * side, 0]) for side in (-1, 0, 1)))
    user.drag(centre + 22 * outward)


def painted_head(user: User) -> None:
    example = femur_example(partial(with_scaled_head, factor=0.8), masks=True)
    model, truth = example.models["femur"], example.truth["femur"]
    user.widget.models.start(model)
    user.widget.segments.presets["none"].click()
    user.ui.addButton.click()
    user.ui.segmentTable.item(1, NAME).setText("head")
    user.take("Paint")
    paint_head(user)
    painted, preset = user.session.draft, model.partitions["head"].labels == 0
    overlap = (preset & (painted.labels == 1)).sum() / (preset | (painted.labels == 1)).sum()
    assert overlap > 0.75 and not problems(painted), f"the head is painted badly: overlap {overlap:.2f}"
    while user.session.draft.labels.any():
        user.ui.undoButton.click()
    while user.ui.redoButton.enabled:
        user.shortcut("Y")
    assert user.session.draft.same_as(painted)

    file, scene = user.folder / "tête 1.npz", str(user.folder / "scene.mrb")
    user.widget.files.save(file)
    user.widget.segments.presets["halves"].click()
    user.widget.files.load(file)
    assert user.session.draft.same_as(painted)
    assert slicer.util.saveScene(scene)
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(scene)
    node = user.ui.partitionSelector.currentNode()
    assert user.session.draft.same_as(painted)

    given = {"study": example.study, "models": {"femur": read_model_node(node)}}
    choices = {"method": "spssm", "partition": read_partition_node(node)}, {"method": "ssm"}
    jobs = [Job("spssm.fitting.reconstruction:reconstruct", given | choice) for choice in choices]
    user.ui.useButton.click()
    assert slicer.util.selectedModule() == "SPSSMReconstruction" and user.workflow.chosen.partitionNode is node
    assert not node.GetDisplayVisibility()
    centre, radius = head_sphere(truth, "left")
    ours, plain = (surface_error(job.wait().bones["femur"].surface, truth, (centre, 1.3 * radius)) for job in jobs)
    logging.info(f"Error of the head: {ours:.2f} mm with the painted partition, {plain:.2f} mm without")
    assert ours < plain


def shaft_point(user: User, height: float = 0.0, side: float = 1.0) -> np.ndarray:
    """A vertex on the front of the shaft, or on the back, in RAS."""
    points = flipped(user.session.model.mean.vertices)
    return points[np.where(np.abs(points[:, 2] - height) < 2, side * points[:, 1], -np.inf).argmax()]


def tools_and_table(user: User) -> None:
    user.start_blank()
    session, table, front = user.session, user.ui.segmentTable, shaft_point(user)
    heights = session.model.mean.vertices[:, 2]
    user.look(front, 250)
    assert user.ui.partitionSelector.currentNode() is session.node and user.view.visible
    assert "is empty" in user.ui.problemLabel.text

    user.wheel(front, qt.Qt.ShiftModifier)
    assert abs(user.ui.radiusSlider.value - 9.6) < 0.01
    camera = user.view.cameraNode().GetPosition()
    user.drag(front, front + 10 * UP, front + 20 * UP, keys=qt.Qt.AltModifier)
    assert user.view.cameraNode().GetPosition() != camera and not session.draft.labels.any()
    user.look(front, 250)
    user.drag(front)
    user.shortcut("2")
    user.drag(front - 10 * UP, front + 10 * UP)
    assert len(session.history.past) == 4 and not session.draft.labels.any()

    user.take("Plane")
    user.drag(front - 70 * UP)
    user.ui.applyButton.click()
    assert np.array_equal(session.draft.labels == 1, heights < (heights.min() + heights.max()) / 2)
    user.ui.addButton.click()
    user.ui.neckButton.click()
    user.shortcut("A")
    assert 4000 < session.draft.areas[2] < 7000 and not user.ui.problemRow.visible

    user.take("Curve")
    middle = shaft_point(user, -60)
    for offset in ((-8, 0, -20), (8, 0, -20), (8, 0, 20), (-8, 0, 20)):
        user.drag(middle + np.array(offset))
    user.ui.applyButton.click()
    assert "separate pieces" in user.ui.problemLabel.text
    user.ui.fixButton.click()
    assert session.draft.names[3] == "segment 2 2" and 700 < session.draft.areas[3] < 1600, session.draft.areas
    ragged = session.draft
    user.take("Smooth")
    user.ui.applyButton.click()
    assert not session.draft.same_as(ragged)

    user.click_cell(3, LOCKED)
    user.click_cell(1, NAME)
    user.take("Fill")
    assert isinstance(session.tool, Fill)
    user.drag(middle)
    assert "is locked" in user.ui.messageLabel.text
    user.click_cell(3, LOCKED)
    user.shortcut("W")
    user.drag(middle)
    user.ui.islandsSlider.value = 20
    user.take("Islands")
    user.ui.applyButton.click()
    assert session.draft.areas[3] == 0 and [problem.kind for problem in problems(session.draft)] == ["empty"]
    user.click_cell(3, NAME)
    user.ui.removeButton.click()

    table.item(2, NAME).setText("whole")
    assert "already called" in user.ui.messageLabel.text and table.item(2, NAME).text() == "segment 2"
    table.item(2, MOVES).setCheckState(qt.Qt.Unchecked)
    table.item(2, BLEND).setData(qt.Qt.EditRole, 30.0)
    user.click_cell(2, SHOWN)
    head = session.draft.segments[2]
    assert (head.moves, head.blend_mm, head.hidden) == (False, 30, True)

    rest = session.canvas.points.copy()
    user.ui.previewTargetComboBox.currentIndex = 3
    user.widget.preview.sliders[0].value = 2
    moved = np.linalg.norm(session.canvas.points - rest, axis=1) > 0.01
    assert moved[session.draft.labels == 2].all() and not moved[heights < 100].any()
    user.click_cell(1, NAME)
    user.click_cell(0, NAME, qt.Qt.ControlModifier)
    user.ui.mergeButton.click()
    assert session.draft.names == ["segment 1", "segment 2"] and np.allclose(session.canvas.points, rest)

    for yes, count in ((False, 2), (True, 5)):
        with user.answering(yes):
            user.widget.segments.presets["default"].click()
        assert table.rowCount == count


def transform_and_second_view(user: User) -> None:
    user.start_blank()
    session, parent = user.session, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    pose = turn_about((0.3, -0.2, 0.4), (0, 0, 0), (120, -40, 60))
    set_pose(parent, pose)
    session.node.SetAndObserveTransformNodeID(parent.GetID())
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutDual3DView)
    user.settle()
    for user.view, side in zip([view for view in three_d_views() if view.visible], (1, -1), strict=True):
        place, turn = shaft_point(user, 0, side), flipped_pose(pose)
        shown = (turn @ (*place, 1))[:3]
        user.look(shown + 30 * UP, 150, tuple(side * turn[:3, 1]))
        user.drag(shown)
        distances, painted = np.linalg.norm(session.canvas.points - place, axis=1), session.draft.labels == 1
        assert painted[distances < 6].all() and distances[painted].max() < 9.5
        user.shortcut("Z")


def nothing_left_behind(user: User) -> None:
    def observers() -> int:
        return sum(str(view.interactor()).count("vtkObserver (") for view in three_d_views())

    def helpers() -> list[str]:
        nodes = slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
        return [node.GetName() for node in nodes if node.IsA("vtkMRMLMarkupsNode") or node.GetName()[:6] == "SPSSM "]

    idle = observers()
    for leave in (
        partial(slicer.util.selectModule, "Data"),
        slicer.mrmlScene.Clear,
        lambda: user.scene.RemoveNode(user.session.node),
    ):
        for tool in ("Paint", "Plane"):
            slicer.util.selectModule("SPSSMPartitionEditor")
            user.ui.femurButton.click()
            user.take(tool)
            user.hover(shaft_point(user))
            assert observers() > idle and helpers()
            leave()
            assert observers() == idle and not helpers() and not user.widget.tools.shortcuts


def building_and_transferring(user: User) -> None:
    tibia, folder = shipped_model("tibia"), user.folder
    coarse, modes = remesh(tibia.mean, 1500, np.hstack(list(tibia.modes[:2])) * tibia.deviations[:2].repeat(3))
    for number, (first, second) in enumerate(((1, 0), (-1, 0.5), (0, -1))):
        shape = coarse.vertices + first * modes[:, :3] + second * modes[:, 3:]
        write_surface(folder / f"tibia {number}.ply", coarse.with_vertices(shape))
    user.widget.models.build(folder)
    user.editor.jobs.cancelButton.click()
    assert not user.editor.jobs.busy and user.editor.session is None
    user.widget.models.build(folder)
    user.wait_for_job()
    assert len(user.session.model.modes) == 2 and not user.ui.varianceLabel.isHidden()

    other = remesh(tibia.mean, 1000)[0]
    halves = Partition(other, (other.vertices[:, 2] < 0).astype(np.uint8), tibia.partitions["halves"].segments)
    write_partition(folder / "halves.npz", halves)
    for yes in (False, True):
        with user.answering(yes):
            user.widget.files.load(folder / "halves.npz")
        user.wait_for_job()
        assert (user.session.draft.names == ["proximal", "distal"]) == yes
    areas = user.session.draft.areas
    assert abs(areas[0] / areas.sum() - np.average(halves.labels == 0, weights=other.vertex_areas)) < 0.03

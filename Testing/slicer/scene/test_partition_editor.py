import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkUnsignedCharArray
from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform, vtkTransform

from spssm.errors import InputError
from spssm.shape.distance import Locator
from spssm.shape.editing.regions import pieces
from spssm.shape.model_files import shipped_model
from spssm.shape.partition import Partition
from SPSSMPartitionEditorLib.markup_tools import CurveFill, PlaneCut
from SPSSMPartitionEditorLib.partition_node import (
    MODEL_ROLE,
    PARTITION_ATTRIBUTE,
    add_partition_node,
    read_model_node,
    read_partition_node,
)
from SPSSMPartitionEditorLib.session import Session
from SPSSMPartitionEditorLib.tools import Erase, Fill, Paint
from SPSSMReconstructionLib.frames import flipped
from support.views import View, application

FEMUR = shipped_model("femur")
RAS = flipped(FEMUR.mean.vertices)
HEAD = flipped(FEMUR.landmark("head_centre", FEMUR.mean.vertices))
FRONT = RAS[np.where(np.abs(RAS[:, 2]) < 2, RAS[:, 1], -np.inf).argmax()]
"""On the front of the shaft."""


@pytest.fixture
def logic(scene):
    kept = application(scene)
    yield kept[0]


@pytest.fixture
def session(scene, logic):
    session = Session(add_partition_node(scene, FEMUR, Partition.whole(FEMUR.mean), "partition"))
    session.open()
    session.edit(session.draft.with_segment())
    session.select(1)
    session.use(Paint(session))
    return session


@pytest.fixture
def open_view(session, logic):
    views = []

    def opened(point=FRONT, direction=(0, 1, 0), size=(600, 500)):
        views.append(View(session, logic, size))
        views[-1].look_at(point, direction)
        return views[-1]

    yield opened
    for view in views:
        view.close()


def painted(session):
    return session.draft.labels == 1


def assert_dab_at(session, point):
    distances = np.linalg.norm(RAS - point, axis=1)
    assert painted(session)[distances < 0.75 * session.radius_mm].all()
    assert distances[painted(session)].max() < session.radius_mm + 1


def cursor(scene):
    node = scene.GetFirstNodeByName("SPSSM cursor")
    return vtk_to_numpy(node.GetPolyData().GetPoints().GetData()) if node and node.GetDisplayVisibility() else None


@pytest.mark.parametrize("size", [(600, 500), (1500, 1250)])
def test_a_click_paints_under_the_mouse_and_the_view_shows_it(session, open_view, size):
    view = open_view(size=size)
    x, y = view.pixel(FRONT)
    view.drag((x, y))
    assert_dab_at(session, FRONT)
    view.window.Render()
    shown = vtkUnsignedCharArray()
    view.window.GetPixelData(x, y, x, y, 1, shown, 0)
    red, green, blue = shown.GetTuple3(0)
    assert red > 2 * green > 0 and red > 2 * blue


def test_a_fast_stroke_is_unbroken_and_one_step_of_undo(session, open_view):
    view = open_view()
    before = view.camera.GetPosition()
    view.drag(*(view.pixel(FRONT + np.array([0, 0, height])) for height in (-60, 10, 60)))
    stroke = painted(session)
    assert len(set(pieces(FEMUR.mean, stroke)[stroke])) == 1 and np.ptp(RAS[stroke, 2]) > 120
    assert view.camera.GetPosition() == before
    session.undo()
    assert not read_partition_node(session.node).labels.any()
    session.redo()
    assert np.array_equal(read_partition_node(session.node).labels, stroke)


def test_the_camera_turns_off_the_bone_or_with_alt(session, open_view):
    view = open_view()
    for start, alt in (((20, 20), False), (view.pixel(FRONT), True)):
        before = view.camera.GetPosition()
        view.drag(start, (310, 255), (330, 260), alt=alt)
        assert view.camera.GetPosition() != before
    assert not painted(session).any()


def test_the_cursor_follows_the_mouse_and_shift_wheel_sizes_it(scene, session, open_view):
    view = open_view()
    view.send("MouseMove", view.pixel(FRONT))
    assert np.linalg.norm(cursor(scene) - FRONT, axis=1) == pytest.approx(8, abs=0.9)
    before = view.camera.GetPosition()
    view.send("MouseWheelBackward", view.pixel(FRONT), shift=True)
    assert np.linalg.norm(cursor(scene) - FRONT, axis=1) == pytest.approx(8 / 1.2, abs=0.9)
    assert view.camera.GetPosition() == before
    view.send("MouseWheelForward", view.pixel(FRONT))
    assert view.camera.GetPosition() != before and session.radius_mm == 8 / 1.2
    view.send("Leave", (0, 0))
    assert cursor(scene) is None


def turned_and_mirrored():
    transform = vtkTransform()
    transform.Translate(200, -50, 30)
    transform.RotateWXYZ(25, 1, 0.3, 0.5)
    transform.Scale(-1.5, 1.5, 1.5)
    return transform


def warped():
    source, target, transform = vtkPoints(), vtkPoints(), vtkThinPlateSplineTransform()
    for point in RAS[::1000]:
        source.InsertNextPoint(point)
        target.InsertNextPoint(point + np.array([40 + point[2] ** 2 / 900, 0, 20]))
    transform.SetSourceLandmarks(source)
    transform.SetTargetLandmarks(target)
    transform.SetBasisToR()
    return transform


@pytest.mark.parametrize("make", [turned_and_mirrored, warped])
def test_painting_is_right_under_a_transform_that_changes(scene, session, open_view, make):
    parent, view = scene.AddNewNodeByClass("vtkMRMLTransformNode"), open_view()
    session.node.SetAndObserveTransformNodeID(parent.GetID())
    view.send("MouseMove", view.pixel(FRONT))
    parent.SetAndObserveTransformToParent(transform := make())
    shown = np.array(transform.TransformPoint(FRONT))
    view.look_at(shown)
    view.drag(view.pixel(shown))
    assert_dab_at(session, FRONT)
    assert scene.GetFirstNodeByName("SPSSM cursor").GetParentTransformNode() is parent


def test_a_second_view_paints_what_it_shows_unless_the_bone_is_hidden_there(session, open_view):
    back = RAS[np.where(np.abs(RAS[:, 2]) < 2, RAS[:, 1], np.inf).argmin()]
    first, second = open_view(), open_view(back, (0, -1, 0), (400, 700))
    session.node.GetDisplayNode().AddViewNodeID(second.node.GetID())
    first.drag(first.pixel(FRONT))
    second.drag(second.pixel(back))
    assert_dab_at(session, back)


def test_erasing_gives_back_to_the_neighbour_and_locks_hold(session, open_view):
    view = open_view()
    view.drag(view.pixel(FRONT))
    session.edit(session.draft.with_settings(0, locked=True))
    view.drag(view.pixel(FRONT + np.array([0, 0, 30])))
    session.use(Erase(session))
    view.drag(view.pixel(FRONT))
    assert_dab_at(session, FRONT)
    assert "no unlocked neighbour" in view.refusals[0]
    session.edit(session.draft.with_settings(0, locked=False))
    view.drag(view.pixel(FRONT))
    assert not painted(session).any()


def test_fill_takes_the_clicked_piece_and_a_drag_only_turns(session, open_view):
    session.edit(session.draft.with_segment().assigned(np.abs(RAS[:, 2] + 50) < 10, 2))
    session.use(Fill(session))
    view = open_view()
    view.drag(view.pixel(FRONT), view.pixel(FRONT) + 9, view.pixel(FRONT))
    assert not painted(session).any()
    view.drag(view.pixel(FRONT))
    assert np.array_equal(painted(session), RAS[:, 2] >= -40)


def test_the_plane_cuts_where_its_handles_put_it_on_the_clicked_side(session, open_view):
    session.use(tool := PlaneCut(session))
    view = open_view()
    start = np.array(tool.markup.GetOriginWorld())
    view.window.Render()
    view.drag(view.pixel(start), view.pixel(start) - (0, 40), view.pixel(start) - (0, 80))
    height = tool.markup.GetOriginWorld()[2]
    assert height < start[2] - 15
    view.drag(view.pixel((*FRONT[:2], height - 40)))
    assert not painted(session).any()
    tool.apply()
    assert np.array_equal(painted(session), RAS[:, 2] < height)


def test_the_neck_cut_follows_a_transform(scene, session):
    parent, regions = scene.AddNewNodeByClass("vtkMRMLTransformNode"), []
    parent.SetAndObserveTransformToParent(turned_and_mirrored())
    for transform in (None, parent.GetID()):
        session.node.SetAndObserveTransformNodeID(transform)
        session.use(tool := PlaneCut(session))
        tool.place("neck")
        regions.append(tool.region)
    assert np.array_equal(*regions)
    assert np.linalg.norm(RAS[tool.region] - HEAD, axis=1).max() < 32


def test_a_curve_of_clicks_is_filled(session, open_view):
    session.use(tool := CurveFill(session))
    view = open_view(HEAD)
    with pytest.raises(InputError, match="three points"):
        tool.apply()
    for turn in np.radians(np.arange(0, 360, 60)):
        view.drag(view.pixel(HEAD) + 45 * np.array([np.cos(turn), np.sin(turn)]))
    tool.apply()
    off_centre = np.linalg.norm([view.pixel(point) - view.pixel(HEAD) for point in RAS], axis=1)
    assert painted(session)[(off_centre < 36) & (RAS[:, 1] > HEAD[1])].all()
    assert off_centre[painted(session)].max() < 54 and RAS[painted(session), 1].min() > HEAD[1]


@pytest.mark.parametrize("tool", [Paint, PlaneCut, CurveFill])
def test_closing_leaves_no_observer_and_no_helper_node(scene, session, open_view, tool):
    view = open_view()
    view.drag(view.pixel(FRONT))
    session.use(tool(session))
    view.send("MouseMove", view.pixel(FRONT))
    session.set_mode(None, 0, 2.0)
    session.close()
    observers = str(view.interactor).count("vtkObserver (")
    view.pointer.close()
    assert list(scene.GetNodesByClass("vtkMRMLDisplayableNode")) == [session.node]
    assert scene.GetNumberOfNodesByClass("vtkMRMLDisplayNode") == 1
    assert str(view.interactor).count("vtkObserver (") == observers - 9
    assert np.allclose(session.canvas.points, RAS, atol=1e-4)


def test_the_blend_band_is_outlined_where_the_fit_fades_the_segment(scene, session):
    session.shows_blend = True
    for width in (20, 60):
        draft = session.draft.assigned(RAS[:, 2] > 0, 1)
        session.edit(draft.with_settings(0, blend_mm=width).with_settings(1, blend_mm=width))
        edges = vtk_to_numpy(scene.GetFirstNodeByName("SPSSM outline").GetPolyData().GetPoints().GetData())
        shares = session.draft.partition.blend_weights()[:, 1]
        at_edges = Locator(FEMUR.mean).closest(flipped(edges)).interpolation @ shares
        assert at_edges == pytest.approx(np.where(edges[:, 2] > 0, 0.98, 0.02), abs=0.005)
        assert edges[:, 2].min() < -0.4 * width and edges[:, 2].max() > 0.4 * width


def test_a_saved_scene_keeps_the_painting_and_its_model_even_in_mid_preview(scene, session, open_view, reopened):
    view = open_view()
    view.drag(view.pixel(FRONT))
    session.edit(session.draft.with_settings(1, name='tête; 5% <"&>', moves=False, blend_mm=33.0, locked=True))
    session.set_mode(1, 0, 3.0)
    (node,) = reopened(scene).GetNodesByClass("vtkMRMLModelNode")
    assert Session(node).draft.same_as(session.draft) and session.draft.holds(read_partition_node(node))
    assert np.array_equal(read_partition_node(node).surface.vertices, FEMUR.mean.vertices)
    assert np.array_equal(read_model_node(node).modes, FEMUR.modes)


def test_a_damaged_node_is_refused_with_its_cause(scene, session):
    node = session.node
    node.SetAttribute(PARTITION_ATTRIBUTE, node.GetAttribute(PARTITION_ATTRIBUTE)[:-9])
    with pytest.raises(InputError, match="not readable"):
        read_partition_node(node)
    scene.RemoveNode(node.GetNodeReference(MODEL_ROLE))
    with pytest.raises(InputError, match="no longer in the scene"):
        read_partition_node(node)

"""What each view shows. A setting is applied only when it changes, so the user's own zoom and choices last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer
from scipy.spatial.transform import Rotation
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonExecutionModel import vtkTrivialProducer

from spssm.rigid import make_pose, unit
from SPSSMReconstructionLib import frames, layouts, nodes
from SPSSMReconstructionLib.fits import BONE_COLOR, SEEN, UNCERTAINTY, Fit
from SPSSMReconstructionLib.nodes import Node, Scene
from SPSSMReconstructionLib.radiographs import Radiograph, focus_of, radiographs

UNCERTAINTY_COLORS = [(0.27, 0.0, 0.33), (0.23, 0.32, 0.55), (0.13, 0.57, 0.55), (0.37, 0.79, 0.38), (0.99, 0.91, 0.14)]
UNCERTAINTY_MM = (0.0, 6.0)


@dataclass(frozen=True)
class Showing:
    step: str = "inspect"
    view: Node | None = None
    fit: Fit | None = None
    other: Fit | None = None
    """Beside `fit`, in the chosen view alone."""
    blend: float = 0.0
    geometry: bool = True
    coloring: str = "segments"
    ct: Node | None = None
    aligned: Sequence[Node] = ()


@dataclass(frozen=True)
class Slot:
    view: Radiograph
    fit: Fit | None
    """None if the view has changed since, so that no old outline lies on a new image."""
    slice_node: Node


def plan(scene: Scene, showing: Showing) -> tuple[int | None, list[tuple[Radiograph, Fit | None]]]:
    """The layout, and the view and fit in each of its slots."""
    views = radiographs(scene)
    at = next((at for at, view in enumerate(views) if view.node is showing.view), 0)
    page = [(view, showing.fit) for view in views[at - at % layouts.SLOTS :][: layouts.SLOTS]]
    if showing.step == "ct" and (showing.ct or showing.aligned):
        return layouts.CT, page
    if views and showing.other and showing.step == "inspect":
        return layouts.COMPARE, [(views[at], showing.fit), (views[at], showing.other)]
    if views and showing.step == "calibration" and nodes.find(scene, "beads", views[at].node):
        page = [(views[at], showing.fit)]
    return layouts.FIRST + len(page) if page else None, page


def arrange(scene: Scene, showing: Showing) -> None:
    """Fill the views of the layout that `plan` gives."""
    layout, page = plan(scene, showing)
    slice_nodes = [scene.GetSingletonNode(layouts.slot_name(at), "vtkMRMLSliceNode") for at in range(len(page))]
    slots = [
        Slot(view, fit if fit and fit.has_seen(view) else None, node)
        for (view, fit), node in zip(page, slice_nodes, strict=True)
        if node
    ]
    for number, slot in enumerate(slots):
        _fill_slot(slot, number, showing)
    main, other, ct = (
        scene.GetSingletonNode(tag, "vtkMRMLViewNode") for tag in (layouts.MAIN_3D, layouts.OTHER_3D, layouts.CT_3D)
    )
    stages = [(main, showing.fit), *([(other, showing.other)] if layout == layouts.COMPARE else [])]
    ct_views = [ct, *(scene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in layouts.CT_SLICES)]
    for node in list(scene.GetNodes()):
        if role := node.GetAttribute(nodes.ROLE):
            _place(node, role, showing, slots, stages, ct_views)
    views = [view for view in radiographs(scene) if view.camera]
    for stage, fit in stages:
        if stage and views and _changed(stage, "Study", [[view.stamp for view in views], layout == layouts.COMPARE]):
            _overview(stage, views)
            stage.SetLinkedControl(layout == layouts.COMPARE)
        if fit:
            for bone in fit.bones.values():
                _color(bone, showing.coloring, see_through=bool(nodes.find(scene, "axes", fit.node)))
    if layout == layouts.CT and ct:
        _show_ct(showing, ct_views)


def look_from(view: Radiograph) -> None:
    """Put the eye of the 3D view in this view's X-ray source."""
    stages = [view.scene.GetSingletonNode(tag, "vtkMRMLViewNode") for tag in (layouts.MAIN_3D, layouts.OTHER_3D)]
    if camera := view.camera:
        centre, top = view.to_world(np.array([view.corners.mean(axis=0), view.corners[:2].mean(axis=0)]))
        ray = unit(centre - camera.source)
        target = camera.source + ray * ((focus_of(radiographs(view.scene)) - camera.source) @ ray)
        reach = np.linalg.norm(view.to_world(view.corners[0]) - centre) / np.linalg.norm(centre - camera.source)
        for stage in filter(None, stages):
            stage.SetRenderMode(stage.Perspective)
            _aim(stage, camera.source, target, top - centre, np.degrees(2 * np.arctan(reach)))


def _changed(node: Node, what: str, value: object) -> bool:
    if node.GetAttribute(f"SPSSM.{what}") == repr(value):
        return False
    node.SetAttribute(f"SPSSM.{what}", repr(value))
    return True


def _composite(slice_node: Node) -> Node:
    return slice_node.GetScene().GetSingletonNode(slice_node.GetLayoutName(), "vtkMRMLSliceCompositeNode")


def _fill_slot(slot: Slot, number: int, showing: Showing) -> None:
    view, node, composite = slot.view, slot.slice_node, _composite(slot.slice_node)
    shot = showing.step == "calibration" and nodes.find_one(view.scene, "shot", view.node)
    drr = slot.fit and showing.step == "inspect" and nodes.find_one(view.scene, "drr", slot.fit.node, view.node)
    with slicer.util.NodeModify(composite):
        composite.SetDoPropagateVolumeSelection(False)
        composite.SetBackgroundVolumeID((shot or view.node).GetID())
        composite.SetForegroundVolumeID(drr.GetID() if drr and showing.blend else None)
        composite.SetForegroundOpacity(showing.blend)
    width, height, _ = node.GetDimensions()
    if _changed(node, "View", [view.node.GetID(), view.pose.round(3).tolist(), width, height]):
        across, down, _ = view.pose[:3, :3].T
        extent = np.linalg.norm([across, down], axis=1) * view.size
        right, normal = unit(across), unit(np.cross(down, across))
        axes = np.column_stack([right, np.cross(normal, right), normal])
        pose = frames.FLIP @ make_pose(axes, view.to_world(view.corners.mean(axis=0)))
        scale = max(extent / (width, height))
        with slicer.util.NodeModify(node):
            # Slices in one group would jump after each other's markups, and off their radiographs.
            node.SetViewGroup(layouts.FIRST + number)
            node.GetSliceToRAS().DeepCopy(pose.ravel())
            node.SetXYZOrigin(0, 0, 0)
            node.SetFieldOfView(scale * width, scale * height, node.GetFieldOfView()[2])
            node.UpdateMatrices()


def _place(
    node: Node, role: str, showing: Showing, slots: list[Slot], stages: list[tuple[Node, Fit | None]], ct: list[Node]
) -> None:
    owners, calibrating = nodes.owners_of(node), showing.step == "calibration"
    on_view = [slot for slot in slots if slot.view.node in owners]
    if role in ("outline", "start outline", "mark", "masks", "beads", "residuals"):
        chosen = {"outline": [slot for slot in on_view if slot.fit and slot.fit.node in owners]}.get(role, on_view)
        wanted = calibrating == (role in ("beads", "residuals")) and (role != "start outline" or showing.step == "fit")
        places = [slot.slice_node for slot in (chosen if owners else slots) if wanted]
    elif role in ("bone", "fragment", "axes"):
        places = [stage for stage, fit in stages if fit and fit.node in owners]
    elif role in ("beam", "sheet"):
        places = [stage for stage, _ in stages if showing.geometry]
    elif role in ("start", "start model"):
        places = [stages[0][0]] if showing.step == "fit" else []
    elif role == "aligned":
        places = ct if node in showing.aligned and showing.step == "ct" else []
    else:
        return
    if (display := node.GetDisplayNode()) is None:
        return
    if role == "sheet" and owners:
        _texture(display, Radiograph(owners[0]))
    identifiers = [place.GetID() for place in places if place]
    if _changed(display, "Views", identifiers):
        with slicer.util.NodeModify(display):
            display.SetViewNodeIDs(identifiers)
            display.SetVisibility(bool(identifiers))
    if legend := _legend(node):
        legend.SetViewNodeIDs(identifiers[:1])


def _texture(display: Node, view: Radiograph) -> None:
    """A scene file does not hold textures, so this is not left to whoever makes the sheet."""
    if _changed(display, "Texture", view.stamp) or not display.GetTextureImageDataConnection():
        step, window, producer = max(view.size) // 400 + 1, view.node.GetDisplayNode(), vtkTrivialProducer()
        grey = np.interp(view.image[::step, ::step], (window.GetWindowLevelMin(), window.GetWindowLevelMax()), (0, 255))
        producer.SetOutput(nodes.fill_image(vtkImageData(), grey.astype(np.uint8)))
        display.SetTextureImageDataConnection(producer.GetOutputPort())


def _legend(node: Node) -> Node | None:
    return slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node) if node.IsA("vtkMRMLModelNode") else None


def _color(bone: Node, coloring: str, see_through: bool) -> None:
    display, mapped = bone.GetDisplayNode(), bool(bone.GetPolyData().GetPointData().HasArray(UNCERTAINTY))
    broken = bool(nodes.find(bone.GetScene(), "fragment", *nodes.owners_of(bone), bone=nodes.record(bone)["bone"]))
    if not _changed(display, "Coloring", [coloring, mapped, see_through, broken]):
        return
    display.SetOpacity(0.6 if see_through or broken else 1.0)
    if coloring == "uncertainty" and mapped:
        nodes.show_scale(bone, UNCERTAINTY, "± mm", UNCERTAINTY_MM, UNCERTAINTY_COLORS)
    elif coloring == "seen":
        nodes.show_scale(bone, SEEN, "Views", (0, 2), [(0.35, 0.4, 0.75), BONE_COLOR])
    elif coloring == "segments":
        nodes.show_colors(bone)
    else:
        display.SetScalarVisibility(False)
    if legend := _legend(bone):
        legend.SetViewNodeIDs(display.GetViewNodeIDs())
        legend.SetVisibility(coloring == "uncertainty" and mapped)


def _show_ct(showing: Showing, ct_views: list[Node]) -> None:
    aligned = showing.aligned
    stage, *slices = ct_views
    if not _changed(stage, "CT", [each and each.GetID() for each in (showing.ct, *aligned)]):
        return
    bounds = np.zeros(6)
    (showing.ct or aligned[0]).GetRASBounds(bounds)
    centre = bounds.reshape(3, 2).mean(axis=1)
    if aligned:
        points = frames.flipped(frames.read_surface_node(aligned[0]).vertices)
        inside = points[((points >= bounds[::2] - 1) & (points <= bounds[1::2] + 1)).all(axis=1)]
        centre = np.median(inside if len(inside) else points, axis=0)
        _, spreads, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        middle, up = frames.flipped(points.mean(axis=0)), frames.flipped(axes[0] * np.sign(axes[0, 2]))
        _aim(stage, middle + unit(np.cross((1, 0, 0.01), up)) * 7 * spreads[0] / len(points) ** 0.5, middle, up)
    for node in slices:
        _composite(node).SetBackgroundVolumeID(showing.ct and showing.ct.GetID())
        width, height, _ = node.GetDimensions()
        scale = 1.05 * np.ptp(bounds.reshape(3, 2), axis=1).max() / min(width, height)
        node.SetFieldOfView(scale * width, scale * height, node.GetFieldOfView()[2])
        node.JumpSliceByCentering(*bounds.reshape(3, 2).mean(axis=1))
        node.JumpSliceByOffsetting(*centre)


def _overview(stage: Node, views: list[Radiograph]) -> None:
    focus, (_, down, _) = focus_of(views), unit(views[0].pose[:3, :3].T)
    corners = np.vstack([view.to_world(view.corners) for view in views])
    back = unit(np.sum([unit(camera.source - focus) for view in views if (camera := view.camera)], axis=0) + 1e-3)
    eye = Rotation.from_rotvec(0.45 * down).apply(back) - 0.2 * down
    _aim(stage, focus + eye * (900 + 9 * np.abs((corners - focus) @ down).max()) / 2, focus, -down)


def _aim(stage: Node, eye: np.ndarray, target: np.ndarray, up: np.ndarray, angle_deg: float = 30) -> None:
    with slicer.util.NodeModify(stage):
        # The study's axes are not the patient's.
        stage.SetBoxVisible(False)
        stage.SetAxisLabelsVisible(False)
        stage.SetBackgroundColor(0.1, 0.11, 0.14)
        stage.SetBackgroundColor2(0.24, 0.27, 0.33)
    if camera := stage.GetScene().GetSingletonNode(stage.GetLayoutName(), "vtkMRMLCameraNode"):
        with slicer.util.NodeModify(camera):
            camera.SetPosition(frames.flipped(eye))
            camera.SetFocalPoint(frames.flipped(target))
            camera.SetViewUp(frames.flipped(unit(up)))
            camera.SetViewAngle(angle_deg)
            camera.GetCamera().OrthogonalizeViewUp()
        camera.ResetClippingRange()

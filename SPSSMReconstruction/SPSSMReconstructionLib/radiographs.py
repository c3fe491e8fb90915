"""A view in the scene: a one-slice volume of its own, whose transform puts it on its detector.

Whatever is drawn on a view is in its pixels and under that transform, so it stays put when the camera changes.
"""

import hashlib
import uuid
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkAppendPolyData
from vtkmodules.vtkFiltersSources import vtkSphereSource

from spssm.errors import InputError
from spssm.imaging.camera import Camera, nearest_point
from spssm.imaging.radiograph import Run, is_dicom, read_radiograph
from spssm.imaging.study import MAX_VIEWS
from spssm.rigid import make_pose, transform_points
from spssm.shape.surface import Surface
from SPSSMReconstructionLib import frames, nodes
from SPSSMReconstructionLib.nodes import Color, Node, Scene

SOURCE = "SPSSMSource"
BEHIND_MM = 180.0
"""A camera does not say where its detector was, so that is drawn this far behind the anatomy."""
DEPTH_STEP_MM = 20.0
"""So that a new camera, which shifts the focus a little, leaves the other views where they are."""
STAGGER_MM = 2.0
"""No two views share a plane, so a click's position tells which view it was in."""


@dataclass(frozen=True)
class Radiograph:
    node: Node

    @property
    def scene(self) -> Scene:
        return self.node.GetScene()

    @property
    def name(self) -> str:
        return self.node.GetName()

    @property
    def record(self) -> dict[str, Any]:
        return nodes.record(self.node)

    @property
    def image(self) -> np.ndarray:
        return grey_frame(self.node, 0)

    @property
    def size(self) -> tuple[int, int]:
        if self.node.GetImageData() is None:
            raise InputError(f"{self.name} has lost its image: remove the view and add it again")
        return self.node.GetImageData().GetDimensions()[:2]

    @property
    def corners(self) -> np.ndarray:
        """Pixels (4, 2), clockwise from the top left."""
        return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.size - 0.5

    @property
    def camera(self) -> Camera | None:
        keys = self.record.get("camera")
        return Camera.from_json(keys) if keys else None

    @property
    def pose(self) -> np.ndarray:
        """From (column, row, 0) to LPS."""
        return frames.world_pose(self.node) @ frames.index_to_lps(self.node)

    @property
    def stamp(self) -> str:
        """Changes when the camera, image or moment does."""
        parts = [self.record.get(key) for key in ("camera", "checksum", "moment")]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        return transform_points(self.pose, on_plane(pixels))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """(..., 3): column, row, and the distance from the image in pixels."""
        return transform_points(np.linalg.inv(self.pose), points)

    def carry(self, node: Node) -> Node:
        node.SetAndObserveTransformNodeID(self.node.GetTransformNodeID())
        return node

    def add_picture(self, name: str, role: str, pixels: np.ndarray, *owners: Node) -> Node:
        """Another image on this view's pixels."""
        return self.carry(_picture(self.scene, name, role, pixels, *owners, self.node))

    def draw(self, role: str, lines: np.ndarray, *owners: Node, color: Color | np.ndarray) -> Node:
        """Show pixel lines (N, 2, 2) in this view's model of that role, in one colour or in uint8 colours (N, 3)."""
        colors = color if isinstance(color, np.ndarray) else np.tile(np.multiply(color, 255), (len(lines), 1))
        if not len(lines):  # A model without points cannot be saved.
            lines, colors = np.zeros((1, 2, 2)), np.zeros((1, 3))
        polydata = frames.lines_polydata(on_plane(lines))
        nodes.set_colors(self.scene, polydata, colors)
        node = nodes.find_one(self.scene, role, *owners, self.node)
        if node is None:
            node = nodes.add_model(self.scene, f"{self.name} {role}", role, *owners, self.node)
            display = node.GetDisplayNode()
            with slicer.util.NodeModify(node), slicer.util.NodeModify(display):
                self.carry(node).SetSelectable(False)
                display.SetSliceDisplayModeToProjection()
                display.SetVisibility2D(True)
                display.SetLighting(False)
                nodes.show_colors(node)
        node.SetAndObservePolyData(polydata)
        return node

    def window_on(self, pixels: np.ndarray) -> None:
        """Raise the contrast round these pixels (N, 2), if they take up little of the grey scale."""
        display, image = self.node.GetDisplayNode(), nodes.image_array(self.node.GetImageData())[0, ..., 0]
        if len(pixels):
            (left, top), (right, bottom) = np.percentile(pixels, (10, 90), axis=0).astype(int)
            low, high = np.percentile(image[top : bottom + 1 : 4, left : right + 1 : 4], (10, 90))
            if 0 < high - low < 0.4 * display.GetWindow():
                display.SetWindowLevelMinMax(low - 0.4 * (high - low), high + 0.4 * (high - low))

    @property
    def marks(self) -> list[Node]:
        """What the user has drawn on it."""
        return [node for role in ("mark", "masks") for node in nodes.find(self.scene, role, self.node)]

    def set_frame(self, frame: int) -> None:
        """Marks go, and so does a camera that was worked out for the old frame: the limb or the arm may have moved."""
        if source := self.node.GetNodeReference(SOURCE):
            image = grey_frame(source, frame)
        elif path := self.record.get("path"):
            image = read_radiograph(path, [frame])
        else:
            raise InputError(f"the run that {self.name} came from is no longer in the scene")
        if image.shape[::-1] != self.size:
            raise InputError(f"frame {frame} is not the size of the frame that {self.name} has now")
        _check_image(image)
        _set_image(self.node, image)
        nodes.update_record(self.node, frame=frame)
        nodes.remove(self.scene, self.marks)
        if self.record.get("origin") != "file" and not nodes.find(self.scene, "shot", self.node):
            self.drop("beads", "residuals", "beam", "sheet", "start outline")
            nodes.update_record(self.node, camera=None, origin="", detail="", discs=[])

    def drop(self, *roles: str) -> None:
        """Remove its nodes of these roles."""
        nodes.remove(self.scene, [node for role in roles for node in nodes.find(self.scene, role, self.node)])

    def set_camera(self, camera: Camera, origin: str, detail: str = "", **entries: Any) -> None:
        """`origin` is "study", "phantom", "file", "tags" or "typed"."""
        nodes.update_record(self.node, camera=camera.to_json(), origin=origin, detail=detail, **{"discs": []} | entries)
        place_detectors(self.scene)


def radiographs(scene: Scene) -> list[Radiograph]:
    return [Radiograph(node) for node in nodes.find(scene, "view")]


def add_radiograph(scene: Scene, image: np.ndarray, name: str | None = None, **entries: Any) -> Radiograph:
    """Call `place_detectors` after the last. Unnamed views go by number, since file names often name the patient."""
    views = radiographs(scene)
    if len(views) >= MAX_VIEWS:
        raise InputError(f"a study has at most {MAX_VIEWS} views")
    _check_image(image)
    side = _stated_side(Path(entries.get("path") or ""))
    present, study = {view.name for view in views}, views[0].record.get("study") if views else uuid.uuid4().hex
    name = name or next(f"view {at}" for at in range(1, MAX_VIEWS + 1) if f"view {at}" not in present)
    node = _picture(scene, name, "view", image)
    nodes.update_record(node, **{"moment": 0, "frame": 0, "frames": 1, "study": study, "side": side} | entries)
    node.SetAndObserveTransformNodeID(
        nodes.add_node(scene, "LinearTransform", f"{name} pose", "detector", node).GetID()
    )
    return Radiograph(node)


def add_file(scene: Scene, path: Path) -> Radiograph:
    """A run starts at its first frame."""
    count = len(Run(path).frames)
    view = add_radiograph(scene, read_radiograph(path, [0]), path=str(path), frames=count, source=path.name)
    place_detectors(scene)
    return view


def add_from_scene(source: Node, frame: int = 0, path: str | None = None) -> Radiograph:
    """A copy of one frame of a volume or sequence, since a sequence's proxy is overwritten as it plays."""
    count = source.GetNumberOfDataNodes() if source.IsA("vtkMRMLSequenceNode") else len(_slices(source))
    image = grey_frame(source, frame)
    view = add_radiograph(source.GetScene(), image, frame=frame, frames=count, source=source.GetName(), path=path)
    view.node.SetNodeReferenceID(SOURCE, source.GetID())
    place_detectors(view.scene)
    return view


def grey_frame(source: Node, frame: int) -> np.ndarray:
    run = source.IsA("vtkMRMLSequenceNode")
    count = source.GetNumberOfDataNodes() if run else len(_slices(source))
    if not 0 <= frame < count:
        raise InputError(f"{source.GetName()} has frames 0 to {count - 1}, not {frame}")
    channels = _slices(source.GetNthDataNode(frame))[0] if run else _slices(source)[frame]
    if channels.shape[-1] < 3:
        return channels[..., 0].astype(np.float32, copy=False)
    return channels[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)


def on_plane(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels, np.zeros((*np.shape(pixels)[:-1], 1))], axis=-1)


def focus_of(views: list[Radiograph]) -> np.ndarray:
    """Where the central rays of the calibrated views pass nearest to each other."""
    cameras = [(camera, view.corners.mean(axis=0)) for view in views if (camera := view.camera)]
    if not cameras:
        return np.zeros(3)
    return nearest_point(np.array([each.source for each, _ in cameras]), np.array([c.rays(at) for c, at in cameras]))


def place_detectors(scene: Scene) -> None:
    views = radiographs(scene)
    focus = focus_of(views)
    for number, view in enumerate(views):
        if camera := view.camera:
            depth = (
                np.clip(camera.depth(focus) + BEHIND_MM, 400, 4000) // DEPTH_STEP_MM * DEPTH_STEP_MM
                + STAGGER_MM * number
            )
            across, down, corner = depth * np.linalg.inv(camera.projection[:, :3]).T
            normal = np.cross(across, down) / np.linalg.norm(across)
            pose = make_pose(np.column_stack([across, down, normal]), camera.source + corner)
        else:
            pose = make_pose(0.3 * np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), (0, 5000 + STAGGER_MM * number, 0))
        if transform := view.node.GetParentTransformNode():
            if np.array_equal(slicer.util.arrayFromTransformMatrix(transform), frames.flipped_pose(pose)):
                continue
            frames.set_pose(transform, pose)
        if camera:
            _draw_beam(view, camera)


def _draw_beam(view: Radiograph, camera: Camera) -> None:
    """The source with its frustum, and a sheet that takes the radiograph as its texture."""
    beam, sheet = (
        nodes.find_one(view.scene, role, view.node)
        or nodes.add_model(view.scene, f"{view.name} {role}", role, view.node, color=color)
        for role, color in (("beam", (0.62, 0.55, 0.32)), ("sheet", (1.0, 1.0, 1.0)))
    )
    corners = view.to_world(view.corners)
    ends = [(corner, other) for at, corner in enumerate(corners) for other in (camera.source, corners[at - 1])]
    ball, both = vtkSphereSource(), vtkAppendPolyData()
    # Just behind the source, so as not to block the view from there.
    ball.SetCenter(frames.flipped(camera.source - 12 * camera.axis))
    ball.SetRadius(10)
    both.AddInputConnection(ball.GetOutputPort())
    both.AddInputData(frames.lines_polydata(np.array(ends)))
    both.Update()
    beam.SetAndObservePolyData(both.GetOutput())
    sheet.SetAndObservePolyData(_sheet(corners))
    for node in (beam, sheet):
        node.SetSelectable(False)
        node.GetDisplayNode().SetLighting(False)


def _sheet(corners: np.ndarray) -> vtkPolyData:
    polydata = frames.surface_polydata(Surface(corners, np.array([(0, 1, 2), (0, 2, 3)])))
    places = numpy_to_vtk(np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32), deep=True)
    places.SetName("Texture")
    polydata.GetPointData().SetTCoords(places)
    return polydata


def _slices(volume: Node) -> np.ndarray:
    if not volume.IsA("vtkMRMLVolumeNode") or volume.GetImageData() is None:
        raise InputError(f"{volume.GetName()} holds no image")
    return nodes.image_array(volume.GetImageData())


def _picture(scene: Scene, name: str, role: str, pixels: np.ndarray, *owners: Node) -> Node:
    node, display = nodes.add_node(scene, "ScalarVolume", name, role, *owners), slicer.vtkMRMLScalarVolumeDisplayNode()
    display.AutoWindowLevelOff()
    scene.AddNode(display).SetDefaultColorMap()
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(frames.FLIP))
    node.SetAndObserveDisplayNodeID(display.GetID())
    _set_image(node, pixels)
    return node


def _stated_side(file: Path) -> str | None:
    if not (file.is_file() and is_dicom(file)):
        return None
    from spssm.imaging.dicom import read_header, stated_side

    return stated_side(read_header(file), 0)


def _check_image(image: np.ndarray) -> None:
    if min(image.shape) < 32 or not np.isfinite(image).all():
        raise InputError("a radiograph must have at least 32×32 pixels, all of them finite")


def _set_image(volume: Node, pixels: np.ndarray) -> None:
    nodes.set_pixels(volume, pixels)
    nodes.update_record(volume, checksum=zlib.crc32(np.ascontiguousarray(pixels).data))
    low, high = np.percentile(pixels[::4, ::4], (0.2, 99.8))
    volume.GetDisplayNode().SetWindowLevelMinMax(low, max(high, low + 1e-6))

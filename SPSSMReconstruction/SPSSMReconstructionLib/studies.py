"""A `Study` into the scene and out of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spssm.analysis.display import outline_in_image
from spssm.errors import InputError, about
from spssm.imaging.calibration.beads import covered
from spssm.imaging.camera import Camera
from spssm.imaging.study import Study, View
from spssm.rigid import make_pose, unit
from spssm.shape.model import ShapeModel
from spssm.shape.surface_files import read_surface, write_surface
from SPSSMReconstructionLib import frames, marks, nodes
from SPSSMReconstructionLib.nodes import Node, Scene
from SPSSMReconstructionLib.radiographs import Radiograph, add_radiograph, focus_of, place_detectors, radiographs
from SPSSMReconstructionLib.stored_files import file_bytes, store_bytes, stored_bytes

ROUGH_ORIGINS = {"tags", "typed"}
ROUGH_NOTE = (
    "The cameras are a first guess from distances and angles, refined with the bone. "
    "The bone's size is only as right as the source-to-patient distance."
)
START_COLOR = (0.3, 0.9, 1.0)


def clear_study(scene: Scene) -> None:
    nodes.remove(
        scene, [node for role in ("fit", "view", "mark", "start", "extra") for node in nodes.find(scene, role)]
    )


def put_study(scene: Scene, study: Study, detail: str) -> None:
    """Replaces the study in the scene. `detail` says where this one is from. Start poses are left to `add_start`."""
    clear_study(scene)
    with nodes.batched(scene):
        for given in study.views:
            entries = {"moment": given.moment, "segments": given.segments, "notes": study.notes}
            camera = {"camera": given.camera.to_json(), "origin": "study", "detail": detail}
            add_radiograph(scene, given.image, given.name, source=detail, **entries, **camera)
        place_detectors(scene)
        for view, given in zip(radiographs(scene), study.views, strict=True):
            marks.write_help(view, given)
    for bone, file in study.opposite.items():
        set_opposite(scene, bone, file)


def set_opposite(scene: Scene, bone: str, file: Path) -> None:
    """Only its surface is kept, since a file's name and header may name the patient."""
    surface = read_surface(file)
    nodes.remove(scene, nodes.find(scene, "extra", opposite=bone))
    node = nodes.add_node(scene, "Text", f"opposite {bone}", "extra", opposite=bone, suffix=".ply")
    store_bytes(node, file_bytes(lambda path: write_surface(path, surface), "bone.ply"))


def camera_problem(views: Sequence[Radiograph]) -> str | None:
    if len({view.record.get("study") for view in views}) > 1:
        return "the scene holds the views of two studies: close it, and open one of them"
    if bare := [view.name for view in views if not view.record.get("camera")]:
        return f"no camera yet for {', '.join(bare)}"
    origins = {view.record["origin"] for view in views}
    if origins & ROUGH_ORIGINS and origins & {"phantom", "file"}:
        return "cameras from distances and angles share no frame with those from a phantom or a file: use one kind"
    if len({view.record.get("centred") for view in views if view.record["origin"] in ROUGH_ORIGINS}) > 1:
        return "only some views state the table's position: give --centre for each"
    shots: dict[str, Radiograph] = {}
    for view in views:
        entry = view.record
        first = shots.setdefault(repr((entry["camera"], entry["moment"])), view)
        if first is not view and entry["origin"] != "study":
            return f"{first.name} and {view.name} have one camera: if they are two instants, give each its own moment"
    return None


def side_problem(views: Sequence[Radiograph], side: str) -> str | None:
    for view in views:
        if (stated := view.record.get("side")) not in (None, side):
            return f"the DICOM Laterality of {view.name} is {stated}, but the side chosen is {side}"
    return None


def gather_study(scene: Scene, side: str, bones: Sequence[str], fractured: Sequence[str], scratch: Path) -> Study:
    """Files that the study refers to are written to `scratch`."""
    marks.adopt_marks(scene)
    views = radiographs(scene)
    if problem := camera_problem(views) or (side and side_problem(views, side)):
        raise InputError(problem)
    notes = [note for view in views if view.record["origin"] == "study" for note in view.record.get("notes", ())]
    notes += [ROUGH_NOTE for view in views if view.record["origin"] in ROUGH_ORIGINS]
    start, opposite = {}, {}
    for bone in bones:
        if model := nodes.find_one(scene, "start model", bone=bone):
            start[bone] = frames.world_pose(model)
        if node := nodes.find_one(scene, "extra", opposite=bone):
            opposite[bone] = scratch / f"{bone}{nodes.record(node)['suffix']}"
            opposite[bone].write_bytes(stored_bytes(node))
    broken = tuple(bone for bone in bones if bone in fractured)
    return Study(side, tuple(bones), tuple(map(_view, views)), start, broken, opposite, tuple(dict.fromkeys(notes)))


def add_start(scene: Scene, model: ShapeModel, pose: np.ndarray | None = None) -> Node:
    """A transform with handles that carries the mean of `model`. By default it stands upright in the first view."""
    if pose is None:
        views = radiographs(scene)
        _, down, beam = unit(views[0].pose[:3, :3].T)
        beam *= np.sign(beam @ (views[0].pose[:3, 3] - focus_of(views)))
        turn = np.column_stack([np.cross(beam, -down), beam, -down])
        pose = make_pose(turn, focus_of(views) - turn @ model.mean.centroid)
    transform = nodes.add_node(scene, "LinearTransform", f"{model.bone} start", "start", bone=model.bone)
    frames.set_pose(transform, pose)
    transform.SetCenterOfTransformation(frames.flipped(model.mean.centroid))
    transform.CreateDefaultDisplayNodes()
    transform.GetDisplayNode().SetEditorVisibility(True)
    transform.GetDisplayNode().SetEditorScalingEnabled(False)
    mean = nodes.add_model(scene, f"{model.bone} mean", "start model", transform, color=START_COLOR, bone=model.bone)
    mean.SetAndObserveTransformNodeID(transform.GetID())
    set_start_model(scene, model)
    return transform


def set_start_model(scene: Scene, model: ShapeModel) -> None:
    for mean in nodes.find(scene, "start model", bone=model.bone):
        frames.write_surface_node(mean, model.mean)
        nodes.update_record(mean, side=model.side)
    draw_starts(scene)


def draw_starts(scene: Scene) -> None:
    for mean in nodes.find(scene, "start model"):
        surface = frames.read_surface_node(mean)
        for view in radiographs(scene):
            if camera := view.camera:
                view.draw("start outline", outline_in_image(surface, camera, view.size)[0], mean, color=START_COLOR)


def _view(view: Radiograph) -> View:
    entry = view.record
    segments = {bone: tuple(names) for bone, names in entry.get("segments", {}).items()}
    with about(view.name):
        camera = Camera.from_json(entry["camera"])
        given = View(view.image, camera, view.name, entry["moment"], segments=segments, **marks.read_help(view))
    discs = np.array(entry.get("discs", ()))
    return replace(given, ignored=covered(given, discs[:, :2], discs[:, 2])) if len(discs) else given

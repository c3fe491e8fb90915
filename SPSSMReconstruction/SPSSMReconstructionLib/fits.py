"""A fit in the scene: a text node with its report and files, which owns its bones and their outlines."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spssm.analysis.display import FitDisplay
from spssm.errors import InputError
from spssm.imaging.camera import Camera
from spssm.imaging.study import Study
from spssm.shape.model import ShapeModel
from spssm.shape.partition import Partition
from spssm.shape.surface import Surface
from SPSSMReconstructionLib import frames, nodes
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.nodes import Node, Scene
from SPSSMReconstructionLib.radiographs import Radiograph, radiographs
from SPSSMReconstructionLib.stored_files import MODEL_ROLE, store_bytes

FINISHED = "SPSSM.Fit"
"""The attribute by which selectors know a finished fit."""
SEEN = "Views"
UNCERTAINTY = "Uncertainty"
BONE_COLOR = (0.89, 0.85, 0.79)


@dataclass(frozen=True)
class Fit:
    node: Node

    @property
    def scene(self) -> Scene:
        return self.node.GetScene()

    @property
    def report(self) -> dict[str, Any]:
        return nodes.record(self.node)["report"]

    @property
    def bones(self) -> dict[str, Node]:
        return {nodes.record(node)["bone"]: node for node in nodes.find(self.scene, "bone", self.node)}

    @property
    def pieces(self) -> dict[tuple[str, str], Node]:
        """By bone and fragment: the fragments of a broken bone, and each other bone whole."""
        parts = [(nodes.record(node), node) for node in nodes.find(self.scene, "fragment", self.node)]
        broken = {(entry["bone"], entry["fragment"]): node for entry, node in parts}
        whole = self.bones.keys() - {bone for bone, _ in broken}
        return broken | {(bone, ""): self.bones[bone] for bone in whole}

    @property
    def starts(self) -> dict[str, np.ndarray]:
        return {bone: np.array(pose) for bone, pose in nodes.record(self.node)["starts"].items()}

    @property
    def outdated(self) -> bool:
        """Whether views have come, gone or changed since."""
        return nodes.record(self.node)["stamps"] != [view.stamp for view in radiographs(self.scene)]

    def has_seen(self, view: Radiograph) -> bool:
        """Whether the view is still as this fit took it."""
        return view.stamp in nodes.record(self.node)["stamps"]

    def is_of(self, side: str, fractured: list[str]) -> bool:
        """Whether it took the patient for this side, and these of its bones for broken."""
        taken = nodes.record(self.node)
        return taken.get("side") == side and set(taken["fractured"]) == set(fractured) & taken["starts"].keys()

    def surface(self, bone: str) -> Surface:
        """In the study's frame, whatever transform the user has put it under."""
        if bone not in self.bones:
            raise InputError(f"the {bone} of {self.node.GetName()} is no longer in the scene")
        return own_surface(self.bones[bone])

    def outline(self, view: Radiograph) -> Node | None:
        return nodes.find_one(self.scene, "outline", self.node, view.node)

    def start_drrs(self) -> Job:
        views, tasks, pieces = [], [], self.pieces
        for view in radiographs(self.scene):
            if (outline := self.outline(view)) and self.has_seen(view):
                entry = nodes.record(outline)
                moves = [(pieces.get((bone, fragment)), np.array(pose)) for bone, fragment, pose in entry["moves"]]
                bones = [own_surface(piece).transformed(pose) for piece, pose in moves if piece]
                views.append(view)
                tasks.append((view.image, Camera.from_json(entry["camera"]), bones))

        def add(pictures: list[np.ndarray]) -> Iterator[None]:
            for view, picture in zip(views, pictures, strict=True):
                if view.scene and self.scene:
                    view.add_picture(f"{view.name} DRR", "drr", picture, self.node)
                    yield

        return Job("spssm.analysis.display:model_radiographs", {"views": tasks}, add)

    def draw_axes(self, chosen: list[tuple[str, str]]) -> None:
        """The lines and spheres that these bones' measurements were read from."""
        axes = [self.report["axes"][bone][key] for bone, key in chosen if key in self.report["axes"].get(bone, {})]
        lines = [np.array(line)[None] for each in axes for line in each["lines"].values()]
        turn = np.linspace(0, 2 * np.pi, 49)
        ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
        for sphere in (sphere for each in axes for sphere in each["spheres"]):
            rings = [sphere["centre"] + sphere["radius"] * np.roll(ring, axis, axis=1) for axis in range(3)]
            lines += [np.stack([points[:-1], points[1:]], axis=1) for points in rings]
        node = nodes.find_one(self.scene, "axes", self.node)
        if not lines:
            nodes.remove(self.scene, [node] if node else [])
            return
        node = node or nodes.add_model(self.scene, "axes", "axes", self.node, color=(1.0, 1.0, 0.2))
        node.SetAndObservePolyData(frames.lines_polydata(np.concatenate(lines)))
        node.GetDisplayNode().SetLineWidth(3)
        node.GetDisplayNode().SetLighting(False)

    def show(self, display: FitDisplay, views: list[Radiograph]) -> Iterator[None]:
        """Draws one node at each step."""
        for name, bone in display.bones.items():
            polydata = frames.surface_polydata(bone.surface)
            nodes.set_colors(self.scene, polydata, bone.colors[bone.surface.triangles[:, 0]])
            frames.set_point_array(polydata, SEEN, bone.seen.astype(np.uint8))
            if bone.uncertainty is not None:
                frames.set_point_array(polydata, UNCERTAINTY, bone.uncertainty)
            if (node := self.bones.get(name)) is None:
                node = self._add_model(name, "bone", bone=name)
                yield
            node.SetAndObservePolyData(polydata)
            yield
            for fragment, surface in bone.fragments.items():
                piece = self._add_model(f"{fragment} {name}", "fragment", bone=name, fragment=fragment)
                frames.write_surface_node(piece, surface)
                yield
        for view, shown in zip(views, display.views, strict=True):
            outline = view.draw("outline", shown.lines, self.node, color=shown.colors)
            if display.report:
                nodes.update_record(outline, camera=shown.camera.to_json(), moves=shown.moves)
            yield

    def _add_model(self, name: str, role: str, **entries: Any) -> Node:
        return nodes.add_model(
            self.scene, f"{name}, {self.node.GetName()}", role, self.node, color=BONE_COLOR, **entries
        )


def own_surface(node: Node) -> Surface:
    return frames.polydata_surface(node.GetPolyData(), node.GetName())


def fits(scene: Scene) -> list[Fit]:
    return [Fit(node) for node in nodes.find(scene, "fit") if node.GetAttribute(FINISHED)]


def running_fit(scene: Scene) -> Fit | None:
    return next((Fit(node) for node in nodes.find(scene, "fit") if not node.GetAttribute(FINISHED)), None)


def start_fit(
    scene: Scene,
    study: Study,
    models: Mapping[str, tuple[Node, ShapeModel]],
    partition: Partition | str | None,
    method: str,
    name: str,
    finished: Callable[[Fit], None] = lambda fit: None,
) -> Job:
    """`study` is the scene's. The fit shows as it converges, and unless it finishes it leaves nothing."""
    views = radiographs(scene)
    if interrupted := running_fit(scene):
        nodes.remove(scene, [interrupted.node])
    taken = {"stamps": [view.stamp for view in views], "side": study.side, "fractured": study.fractured}
    fit = Fit(nodes.add_node(scene, "Text", name, "fit", **taken))
    for node, _ in models.values():
        fit.node.AddNodeReferenceID(MODEL_ROLE, node.GetID())

    def check_nodes() -> None:
        if fit.scene is None or not all(view.scene for view in views):
            raise InputError("the fit was stopped, because one of its nodes was deleted")

    def preview(display: FitDisplay) -> Iterator[None]:
        check_nodes()
        for _ in fit.show(display, views):
            yield
            check_nodes()

    def done(display: FitDisplay) -> Generator[None, None, Fit]:
        yield from preview(display)
        for view, shown in [] if fits(scene) else zip(views, display.views, strict=True):
            view.window_on(shown.lines[:, 0])
            yield
            check_nodes()
        store_bytes(fit.node, display.files)
        starts = {bone: each.start for bone, each in display.bones.items()}
        nodes.update_record(fit.node, report=display.report, starts=starts)
        fit.node.SetAttribute(FINISHED, "1")
        finished(fit)
        return fit

    def tidy() -> None:
        if fit.scene and not fit.node.GetAttribute(FINISHED):
            nodes.remove(scene, [fit.node])

    arguments = {"study": study, "models": {bone: model for bone, (_, model) in models.items()}, "method": method}
    return Job("spssm.analysis.display:fit_for_display", arguments | {"partition": partition}, done, preview, tidy)

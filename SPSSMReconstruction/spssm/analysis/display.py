"""A reconstruction as a viewer needs it: plain arrays that are quick to pass between processes and to draw."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from spssm.fitting.choices import ModelChoice, PartitionChoice
from spssm.fitting.reconstruction import reconstruct
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.fitting.views.contours import contour_lines
from spssm.imaging.camera import Camera
from spssm.imaging.mesh_projector import shell_attenuation, spongy_core, thickness
from spssm.imaging.study import Study
from spssm.progress import Progress, silent
from spssm.shape.surface import Surface


@dataclass(frozen=True, eq=False)
class BoneDisplay:
    surface: Surface
    colors: np.ndarray
    """(V, 3) uint8, by segment."""
    seen: np.ndarray
    start: np.ndarray
    uncertainty: np.ndarray | None = None
    fragments: Mapping[str, Surface] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ViewDisplay:
    lines: np.ndarray
    """(N, 2, 2) pixels."""
    colors: np.ndarray
    camera: Camera
    moves: list[tuple[str, str, np.ndarray]]
    """Each bone and fragment in the view, with the pose that takes its surface to the view's moment."""


@dataclass(frozen=True, eq=False)
class FitDisplay:
    bones: Mapping[str, BoneDisplay]
    views: list[ViewDisplay]
    report: Mapping[str, Any] = field(default_factory=dict)
    files: bytes = b""
    """A zip of what `spssm reconstruct` writes."""


def fit_for_display(
    study: Study,
    models: Mapping[str, ModelChoice],
    partition: PartitionChoice | None,
    method: str,
    progress: Progress = silent,
    preview: Callable[[FitDisplay], None] | None = None,
) -> FitDisplay:
    from spssm.analysis.results.output import fragment_surfaces, write_with_margins

    watch = (lambda so_far: preview(displayed(so_far))) if preview else None
    result = reconstruct(study, models, partition, method, lambda done, step: progress(0.9 * done, step), watch)
    progress(0.9, "Measuring")
    shown, bones, files = displayed(result), {}, io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="spssm-") as folder, zipfile.ZipFile(files, "w") as archive:
        report, margins = write_with_margins(result, Path(folder))
        for file in sorted(Path(folder).iterdir()):
            archive.write(file, file.name)
    for name, bone in result.bones.items():
        uncertainty = own.surface.astype(np.float32) if (own := margins[name]) else None
        bones[name] = replace(shown.bones[name], uncertainty=uncertainty, fragments=fragment_surfaces(bone))
    return FitDisplay(bones, shown.views, report, files.getvalue())


def displayed(result: Reconstruction) -> FitDisplay:
    bones = {
        name: BoneDisplay(Surface(bone.surface.vertices, bone.surface.triangles), _colors(bone), bone.seen, bone.start)
        for name, bone in result.bones.items()
    }
    return FitDisplay(bones, [_view(result, number) for number in range(len(result.views))])


def outline_in_image(surface: Surface, camera: Camera, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The `contour_lines` that lie within a (width, height) image."""
    lines, vertices = contour_lines(surface, camera)
    inside = ((lines >= -0.5) & (lines <= np.subtract(size, 0.5))).all(axis=(1, 2))
    return lines[inside], vertices[inside]


def model_radiographs(
    views: Sequence[tuple[np.ndarray, Camera, Sequence[Surface]]], progress: Progress = silent
) -> list[np.ndarray]:
    """For each image, a uint8 DRR of these bones through its camera, with bone bright or dark as in the image."""
    pictures = []
    for done, (image, camera, bones) in enumerate(views):
        progress(done / len(views), "Projecting the model")
        size, sums = (image.shape[1], image.shape[0]), np.zeros(image.shape)
        for bone in bones:
            sums += shell_attenuation(thickness(bone, camera, size), thickness(spongy_core(bone), camera, size))
        grey = np.rint(255 * sums / max(sums.max(), 1e-9)).astype(np.uint8)
        # Slopes, since soft tissue and the collimator sway the grey values themselves.
        slopes = zip(np.gradient(image[::4, ::4]), np.gradient(sums[::4, ::4]), strict=True)
        pictures.append(grey if sum(np.vdot(*pair) for pair in slopes) >= 0 else 255 - grey)
    return pictures


def _colors(bone: BoneResult) -> np.ndarray:
    palette = np.rint([np.multiply(segment.color, 255) for segment in bone.partition.segments]).astype(np.uint8)
    return palette[bone.partition.labels]


def _view(result: Reconstruction, number: int) -> ViewDisplay:
    given, camera = result.study.views[number], result.views[number].camera
    lines, colors, moves = [np.zeros((0, 2, 2))], [np.zeros((0, 3), np.uint8)], []
    for bone, surface, held in result.shown_in(number):
        own, vertices = outline_in_image(surface, camera, given.size)
        lines.append(own[held[vertices]])
        colors.append(_colors(bone)[vertices[held[vertices]]])
    for name, bone in result.bones.items():
        first_poses = {placement.fragment: pose for placement, pose in reversed(list(bone.poses.items()))}
        moves += [
            (name, placement.fragment, pose @ np.linalg.inv(first_poses[placement.fragment]))
            for placement, pose in bone.poses.items()
            if placement.moment == given.moment and given.shows(name, placement.fragment)
        ]
    return ViewDisplay(np.concatenate(lines), np.concatenate(colors), camera, moves)

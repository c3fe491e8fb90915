"""The papers' imaging set-ups, and studies simulated in them.

Cameras are placed round a limb that stands upright in LPS, with +z proximal. Carry them to any other pose with
`Camera.transformed`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spssm.imaging.camera import Camera, look_at
from spssm.imaging.exposure import Exposure, expose
from spssm.imaging.mesh_projector import shell_attenuation, spongy_core, thickness
from spssm.imaging.study import Study, View
from spssm.shape.deformities import MEDIAL
from spssm.shape.surface import Surface


@dataclass(frozen=True)
class Shot:
    """A view that is yet to be exposed."""

    name: str
    camera: Camera
    size: tuple[int, int]


def shots_around(
    target: ArrayLike,
    angles_deg: Sequence[float],
    size: tuple[int, int],
    field_mm: float,
    distance_mm: float,
    name: str = "view",
) -> list[Shot]:
    """Level beams through `target`, where the image is `field_mm` high.

    At 0° the beam runs from front to back, and at 90° from the patient's left to right.
    """
    shots = []
    for angle in angles_deg:
        direction = -np.sin(np.radians(angle)), np.cos(np.radians(angle)), 0
        camera = look_at(target, direction, (0, 0, 1), distance_mm, size[1] * distance_mm / field_mm, size)
        shots.append(Shot(f"{name} {angle:.0f}°", camera, size))
    return shots


def bone_end_shots(
    bone: Surface, side: str, apart_deg: float = 30.0, size: tuple[int, int] = (1240, 960)
) -> list[Shot]:
    """The first paper's set-up: each end from the front and from further out, with the source 600 mm away."""
    angles, z = (0.0, -MEDIAL[side] * apart_deg), bone.vertices[:, 2]
    shots = []
    for name, level in (("proximal", z.max() - 70), ("distal", z.min() + 70)):
        seen = bone.vertices[np.abs(z - level) < 70, :2]
        target = np.append((seen.min(axis=0) + seen.max(axis=0)) / 2, level)
        shots += shots_around(target, angles, size, field_mm=172.8, distance_mm=600, name=name)
    return shots


def orthogonal_pair_shots(joint: ArrayLike, pairs: int = 1, size: tuple[int, int] = (512, 512)) -> list[Shot]:
    """The second paper's set-up: pairs of views at right angles, spread evenly round the limb, pair by pair."""
    angles = [90 * pair / pairs + turn for pair in range(pairs) for turn in (0, 90)]
    return shots_around(joint, angles, size, field_mm=256, distance_mm=800)


def simulated_study(
    bones: Mapping[str, Surface],
    side: str,
    shots: Sequence[Shot],
    masks: bool = False,
    exposure: Exposure | None = None,
    seed: int = 0,
) -> Study:
    """Radiographs of dry bones, given as closed surfaces by name, and their exact masks if asked for."""
    cores = {name: spongy_core(bone) for name, bone in bones.items()}
    views = []
    for number, shot in enumerate(shots):
        paths = {name: thickness(bone, shot.camera, shot.size) for name, bone in bones.items()}
        layers = [shell_attenuation(paths[name], thickness(cores[name], shot.camera, shot.size)) for name in bones]
        image = expose(np.sum(layers, axis=0), exposure, seed * len(shots) + number).astype(np.float32)
        seen = {name: path > 0 for name, path in paths.items() if masks and path.any()}
        views.append(View(image, shot.camera, shot.name, masks=seen))
    return Study(side, tuple(bones), tuple(views))

"""The papers' imaging set-ups, and studies simulated in them.

Cameras are placed round a limb that stands upright in LPS, with +z proximal. Carry them to any other pose with
`Camera.transformed`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from spssm.errors import InputError
from spssm.imaging.camera import Camera, look_at
from spssm.imaging.ct import CT
from spssm.imaging.ct_projector import line_integrals, pixel_rays
from spssm.imaging.exposure import Exposure, expose
from spssm.imaging.mesh_projector import shell_attenuation, spongy_core, thickness
from spssm.imaging.study import Study, View
from spssm.rigid import make_pose, transform_points
from spssm.shape.deformities import MEDIAL
from spssm.shape.surface import Surface

CT_MARGIN_MM = 6.0
UP = np.array([0.0, 0.0, 1.0])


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


def long_axis(points: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(np.cov(points.T))[1][:, -1]


def framing_shots(
    points: np.ndarray,
    limb_axis: np.ndarray,
    angles_deg: Sequence[float],
    size: tuple[int, int],
    distance_mm: float,
    target: ArrayLike | None = None,
    field_mm: float | None = None,
) -> list[Shot]:
    """`shots_around` a limb in any pose. Unless told otherwise they aim at the middle of `points` and show them all."""
    tilt = make_pose(Rotation.align_vectors(limb_axis * np.copysign(1, limb_axis[2]), (0, 0, 1))[0].as_matrix())
    upright = transform_points(tilt.T, points)
    middle = (upright.min(axis=0) + upright.max(axis=0)) / 2
    centre = middle if target is None else transform_points(tilt.T, np.asarray(target, float))
    if field_mm is None:
        radius, reach = np.linalg.norm((upright - centre)[:, :2], axis=1).max(), np.abs(upright - centre)[:, 2].max()
        field_mm = 2.1 * max(reach, radius * size[1] / size[0], 10) * (1 + radius / distance_mm)
    shots = shots_around(centre, angles_deg, size, field_mm, distance_mm)
    return [replace(shot, camera=shot.camera.transformed(tilt)) for shot in shots]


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
        if not any(path.any() for path in paths.values()):
            raise InputError(f"no bone lies in the field of {shot.name}")
        layers = [shell_attenuation(paths[name], thickness(cores[name], shot.camera, shot.size)) for name in bones]
        image = expose(np.sum(layers, axis=0), exposure, seed * len(shots) + number).astype(np.float32)
        seen = {name: path > 0 for name, path in paths.items() if masks and path.any()}
        views.append(View(image, shot.camera, shot.name, masks=seen))
    return Study(side, tuple(bones), tuple(views))


def ct_study(
    ct: CT, side: str, bones: Sequence[str], shots: Sequence[Shot], exposure: Exposure | None = None, seed: int = 0
) -> Study:
    """Radiographs of a CT, collimated so that a bone leaves the field before the volume cuts it off."""
    bone_points = ct.bone_points()
    views = []
    for number, shot in enumerate(shots):
        camera, size = shot.camera, shot.size
        ahead = bone_points[camera.depth(bone_points) > 0]
        pixels = camera.project(ahead)
        seen = ahead[((pixels >= 0) & (pixels < size)).all(axis=1)]
        if not len(seen):
            raise InputError(f"no bone lies in the field of {shot.name}")
        distance = np.median(np.linalg.norm(seen - camera.source, axis=1))
        field = ct.contains(camera.source + distance * pixel_rays(camera, size).T, CT_MARGIN_MM).reshape(size[::-1])
        if not field.any():
            raise InputError(f"the field of {shot.name} holds only the rim of the CT")
        sums = line_integrals(ct.attenuation, ct.index_to_lps, camera, size)
        image = expose(sums, exposure, seed * len(shots) + number, field).astype(np.float32)
        views.append(View(image, camera, shot.name))
    return Study(side, tuple(bones), tuple(views))

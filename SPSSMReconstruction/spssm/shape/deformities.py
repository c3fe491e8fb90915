"""Smooth deformities and fractures of long bones, for demonstrations and experiments.

Bones stand upright as the shipped models do: +x to the patient's left, +y posterior, +z proximal. `in_own_pose` serves
a bone that lies otherwise. A height is a fraction of the bone's length, from its lower end.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from spssm.errors import InputError
from spssm.rigid import procrustes, unit
from spssm.shape.model import ShapeModel
from spssm.shape.surface import Surface

MEDIAL = {"left": -1.0, "right": 1.0}
"""The sign of x towards the body's midline."""


def in_own_pose(bone: Surface, model: ShapeModel, deform: Callable[[Surface], Surface]) -> Surface:
    """Deform a bone in any pose that is in correspondence with `model`, and of its side."""
    upright = procrustes(bone.vertices, model.mean.vertices)
    return deform(bone.transformed(upright)).transformed(np.linalg.inv(upright))


def twisted(bone: Surface, side: str, degrees: float, heights: tuple[float, float] = (0.3, 0.75)) -> Surface:
    """Torsion spread over the shaft between two heights. The lower end stays; a positive angle adds anteversion."""
    low, high = (shaft_centre(bone, height) for height in heights)
    turn = -MEDIAL[side] * np.radians(degrees) * unit(high - low)
    return _turned(bone, turn, low, _smooth_step(bone.vertices[:, 2], low[2], high[2]))


def with_scaled_head(femur: Surface, side: str, factor: float) -> Surface:
    """The head scaled about its centre, fading out along the neck."""
    centre, radius = head_sphere(femur, side)
    offsets = femur.vertices - centre
    shares = _smooth_step(np.linalg.norm(offsets, axis=1), 1.9 * radius, 1.1 * radius)
    return femur.with_vertices(femur.vertices + (factor - 1) * shares[:, None] * offsets)


def with_coxa_vara(femur: Surface, side: str, degrees: float) -> Surface:
    """The head and neck turned down about the neck's base. A negative angle gives coxa valga."""
    centre, radius = head_sphere(femur, side)
    distances = np.linalg.norm(femur.vertices - centre, axis=1)
    ring = femur.vertex_areas * (np.abs(distances - 1.3 * radius) < 0.1 * radius)
    neck = unit(centre - np.average(femur.vertices, axis=0, weights=ring))
    turn = np.radians(degrees) * unit(np.cross((0, 0, 1), neck))
    return _turned(femur, turn, centre - 2 * radius * neck, _smooth_step(distances, 2.4 * radius, 1.15 * radius))


def with_malunion(bone: Surface, height: float, degrees: float, towards: ArrayLike = (1.0, 0.0, 0.0)) -> Surface:
    """The part above `height` tilted `towards` a level direction, with a bend 50 mm long."""
    centre = shaft_centre(bone, height)
    turn = np.radians(degrees) * unit(np.cross((0, 0, 1), np.asarray(towards, float)))
    return _turned(bone, turn, centre, _smooth_step(bone.vertices[:, 2], centre[2] - 25, centre[2] + 25))


def fractured(bone: Surface, height: float, normal: ArrayLike = (0.0, 0.0, 1.0)) -> tuple[Surface, Surface]:
    """The closed proximal and distal fragments, in place, of a break in the plane with this upward `normal`."""
    from spssm.shape.caps import cut

    centre, up = shaft_centre(bone, height), unit(np.asarray(normal, float))
    return cut(bone, centre, up), cut(bone, centre, -up)


def shaft_centre(bone: Surface, height: float) -> np.ndarray:
    """The middle of the bone's cross-section at this height."""
    if not 0 < height < 1:
        raise InputError(f"a height is a fraction of the bone's length, between 0 and 1, not {height}")
    z = bone.vertices[:, 2]
    level = z.min() + height * np.ptp(z)
    weights = bone.vertex_areas / (1 + ((z - level) / 5) ** 4)
    return np.append(np.average(bone.vertices[:, :2], axis=0, weights=weights), level)


def head_sphere(femur: Surface, side: str) -> tuple[np.ndarray, float]:
    """The centre and radius of the femoral head."""
    top = (femur.vertices @ (MEDIAL[side], 0, 1)).argmax()
    radius = 0.052 * np.ptp(femur.vertices[:, 2])
    centre = femur.vertices[top] - radius * unit(np.array([MEDIAL[side], 0, 1]))
    near = np.linalg.norm(femur.vertices - centre, axis=1) < 2 * radius
    points, normals = femur.vertices[near], femur.normals[near]
    for tolerance in (0.3, 0.2, 0.1, 0.1, 0.05, 0.05):
        offsets = points - centre
        on_sphere = np.abs(np.linalg.norm(offsets, axis=1) - radius) < tolerance * radius
        on_head = points[on_sphere & (np.einsum("nd,nd->n", unit(offsets), normals) > 0.95)]
        terms = np.column_stack([2 * on_head, np.ones(len(on_head))])
        solution = np.linalg.lstsq(terms, (on_head**2).sum(axis=1))[0]
        centre, radius = solution[:3], np.sqrt(solution[3] + solution[:3] @ solution[:3])
    return centre, float(radius)


def _smooth_step(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    ramp = np.clip((values - zero_at) / (one_at - zero_at), 0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def _turned(bone: Surface, rotation_vector: np.ndarray, pivot: np.ndarray, shares: np.ndarray) -> Surface:
    turns = Rotation.from_rotvec(np.outer(shares, rotation_vector))
    return bone.with_vertices(pivot + turns.apply(bone.vertices - pivot))

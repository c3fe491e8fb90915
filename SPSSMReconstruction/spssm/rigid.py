"""Poses: 4×4 matrices that act on column vectors (x, y, z, 1)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation


def make_pose(linear: ArrayLike, translation: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = linear, translation
    return pose


def transform_points(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]


def turn_about(rotation_vector: ArrayLike, centre: ArrayLike, shift: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    """The pose that turns about `centre` (the vector's length is the angle in radians) and then shifts."""
    rotation = Rotation.from_rotvec(rotation_vector).as_matrix()
    return make_pose(rotation, np.add(centre, shift) - rotation @ centre)


def rotation_vector(pose: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(pose[:3, :3]).as_rotvec()


def procrustes(
    source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None, scale: bool = False
) -> np.ndarray:
    """The pose T that minimises Σ wᵢ |T sourceᵢ − targetᵢ|² over (N, 3) points. It never mirrors."""
    weights = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = weights @ source, weights @ target
    centred = source - source_centre
    left, singular, right = np.linalg.svd(((target - target_centre) * weights[:, None]).T @ centred)
    signs = np.array([1.0, 1.0, np.sign(np.linalg.det(left @ right))])
    linear = (left * signs) @ right
    if scale:
        linear *= (singular @ signs) / (weights @ (centred**2).sum(axis=1))
    return make_pose(linear, target_centre - linear @ source_centre)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along the last axis at length one; a zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-20)[..., None]

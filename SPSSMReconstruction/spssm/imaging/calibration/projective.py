"""Projective maps from a phantom's beads, in space or in a plane, to pixels; and the matches that they suggest."""

import numpy as np
from scipy.spatial import KDTree


def fit_maps(points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The linear estimate (..., 3, D + 1) from points (..., N, D) and pixels (..., N, 2)."""
    to_points, to_pixels = _normaliser(points), _normaliser(pixels)
    known, seen = _lifted(points) @ to_points.mT, (_lifted(pixels) @ to_pixels.mT)[..., :2]
    blank = np.zeros_like(known)
    design = np.concatenate(
        [
            np.concatenate([known, blank, -seen[..., :1] * known[..., :-1]], axis=-1),
            np.concatenate([blank, known, -seen[..., 1:] * known[..., :-1]], axis=-1),
        ],
        axis=-2,
    )
    values = seen.mT.reshape(*seen.shape[:-2], -1, 1)
    # X-ray perspective is mild, which steadies a fit to few points.
    ridge = np.diag([1e-9] * 2 * known.shape[-1] + [3e-3] * points.shape[-1])
    entries = np.linalg.solve(design.mT @ design + ridge, design.mT @ values)[..., 0]
    return np.linalg.inv(to_pixels) @ _lifted(entries).reshape(*entries.shape[:-1], 3, -1) @ to_points


def apply_map(maps: np.ndarray, points: np.ndarray) -> np.ndarray:
    scaled = _lifted(points) @ maps.mT
    return scaled[..., :2] / np.maximum(scaled[..., 2:], 1e-6)


def nearest_matches(expected: np.ndarray, spots: np.ndarray, tolerance: float) -> np.ndarray:
    """For each expected pixel the index of its spot, or −1 if none is near or another bead or spot could be meant."""
    if len(spots) < 2:
        return np.full(len(expected), -1)
    distances, nearest = KDTree(spots).query(expected, 2)
    rivals = KDTree(expected).query(spots[nearest[:, 0]], 2)[0][:, 1]
    clear = (distances[:, 0] < tolerance) & (np.minimum(distances[:, 1], rivals) > 2 * distances[:, 0])
    return np.where(clear, nearest[:, 0], -1)


def _lifted(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)


def _normaliser(points: np.ndarray) -> np.ndarray:
    """The map that centres points and gives them unit spread."""
    centre = points.mean(axis=-2)
    spread = np.sqrt(points.var(axis=-2).mean(axis=-1))[..., None] + 1e-9
    matrix = np.eye(points.shape[-1] + 1) / spread[..., None]
    matrix[..., :-1, -1], matrix[..., -1, -1] = -centre / spread, 1
    return matrix

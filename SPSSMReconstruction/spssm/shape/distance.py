"""Closest points on a surface, and how far two surfaces are apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree

from spssm.rigid import unit
from spssm.shape.surface import Surface

Region = tuple[ArrayLike, float]
"""The centre and radius of a ball."""

ERROR_SAMPLES = 5000
_PAIRS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """N places on `surface`: a triangle (N,) and the weights (N, 3) of its corners."""

    surface: Surface
    triangles: np.ndarray
    weights: np.ndarray

    @property
    def points(self) -> np.ndarray:
        return self.interpolation @ self.surface.vertices

    @property
    def normals(self) -> np.ndarray:
        return unit(self.surface.area_vectors[self.triangles])

    @property
    def interpolation(self) -> sparse.csr_array:
        """(N, V): carries values from the vertices to these places."""
        count = len(self.triangles)
        entries = self.weights.ravel(), self.surface.triangles[self.triangles].ravel(), np.arange(0, 3 * count + 1, 3)
        return sparse.csr_array(entries, shape=(count, len(self.surface.vertices)))


class Locator:
    """Exact closest points on one surface, for many queries."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._corners = surface.vertices[surface.triangles]
        centres, self._radii, self._owners = _covering_balls(self._corners)
        self._tree = KDTree(centres, balanced_tree=False, compact_nodes=False)

    def closest(self, points: np.ndarray) -> SurfacePoints:
        """The nearest place to each of `points` (N, 3)."""
        distances = np.full(len(points), np.inf)
        triangles, weights = np.zeros(len(points), int), np.zeros((len(points), 3))
        unsure, tried, largest = np.arange(len(points)), 0, self._radii.max()
        while len(unsure) and tried < len(self._radii):
            ranks = np.arange(tried + 1, min(max(4 * tried, 2), len(self._radii)) + 1)
            still_unsure = []
            for batch in np.array_split(unsure, 1 + len(unsure) * len(ranks) // _PAIRS_AT_ONCE):
                to_centres, balls = self._tree.query(points[batch], ranks)
                rows, columns = np.nonzero(to_centres - self._radii[balls] < distances[batch, None])
                asked, candidates = batch[rows], self._owners[balls[rows, columns]]
                found, found_weights = _closest_on_triangles(points[asked], self._corners[candidates])
                np.minimum.at(distances, asked, found)
                best = found == distances[asked]
                triangles[asked[best]], weights[asked[best]] = candidates[best], found_weights[best]
                # No ball farther than the last one tried can reach nearer than this.
                still_unsure.append(batch[to_centres[:, -1] - largest < distances[batch]])
            unsure, tried = np.concatenate(still_unsure), ranks[-1]
        return SurfacePoints(self.surface, triangles, weights)

    def distances(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - self.closest(points).points, axis=1)

    def signed_distances(self, points: np.ndarray) -> np.ndarray:
        """Positive outside."""
        places = self.closest(points)
        offsets = points - places.points
        outward = np.einsum("nd,nd->n", offsets, places.interpolation @ self.surface.normals)
        return np.copysign(np.linalg.norm(offsets, axis=1), outward)


def even_samples(surface: Surface, count: int, among: np.ndarray | None = None) -> SurfacePoints:
    """Places spread by area, over the triangles marked in `among` (T,) if given. Pose and mirroring move none."""
    running_area = np.cumsum(surface.triangle_areas if among is None else surface.triangle_areas * among)
    triangles = np.searchsorted(running_area, (np.arange(count) + 0.5) / count * running_area[-1])
    weights = np.random.default_rng(0).dirichlet(np.ones(3), count)
    corner_ranks = surface.triangles[triangles].argsort(axis=1).argsort(axis=1)
    return SurfacePoints(surface, triangles, np.take_along_axis(weights, corner_ranks, axis=1))


def mean_squared_distance(source: Surface, target: Surface, among: np.ndarray | None = None) -> float:
    """From `source`, or its triangles marked in `among`, to `target`. Infinite if none is marked."""
    if among is not None and not among.any():
        return np.inf
    return float(np.mean(Locator(target).distances(even_samples(source, ERROR_SAMPLES, among).points) ** 2))


def surface_error(first: Surface, second: Surface, region: Region | None = None) -> float:
    """The RMS distance in mm from each surface to the other, by area, with no realignment.

    With a `region`, distances start only from triangles whose centre is in it, and may end anywhere.
    """

    def inside(surface: Surface) -> np.ndarray | None:
        if region is None:
            return None
        return np.linalg.norm(surface.vertices[surface.triangles].mean(axis=1) - region[0], axis=1) < region[1]

    there, back = (mean_squared_distance(a, b, inside(a)) for a, b in ((first, second), (second, first)))
    return float(np.sqrt((there + back) / 2))


def _covering_balls(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres, radii and triangle indices of balls of like size that hold the triangles (T, 3, 3)."""
    owners, limit, balls = np.arange(len(corners)), None, []
    while len(corners):
        centres = (corners[:, 0] + corners[:, 1] + corners[:, 2]) / 3
        spokes = corners - centres[:, None]
        radii = np.sqrt(np.einsum("tcd,tcd->tc", spokes, spokes).max(axis=1))
        limit = limit or 1.5 * np.sqrt(np.mean(radii**2))
        large = radii > limit
        balls.append((centres[~large], radii[~large], owners[~large]))
        corners = corners[large]
        longest = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2).argmax(axis=1)
        start, end, apex = (corners[np.arange(len(corners)), (longest + step) % 3] for step in range(3))
        halves = [np.stack([tip, (start + end) / 2, apex], axis=1) for tip in (start, end)]
        corners, owners = np.concatenate(halves), np.tile(owners[large], 2)
    centres, radii, owners = map(np.concatenate, zip(*balls, strict=True))
    return centres, radii, owners


def _closest_on_triangles(points: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances (N,) and corner weights (N, 3), for each point and its own triangle (N, 3, 3)."""
    first, second, offset = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], points - corners[:, 0]
    pairs = (first, first), (first, second), (second, second), (first, offset), (second, offset)
    a, b, c, d, e = (np.einsum("nd,nd->n", *pair) for pair in pairs)
    tiny, zero = 1e-30, np.zeros(len(points))
    determinant = np.maximum(a * c - b * b, tiny)
    face_u, face_v = (c * d - b * e) / determinant, (a * e - b * d) / determinant
    in_face = (face_u >= 0) & (face_v >= 0) & (face_u + face_v <= 1)
    across = np.clip((a - b - d + e) / np.maximum(a - 2 * b + c, tiny), 0, 1)
    # The point is corner + u · first + v · second: on the face, or else on one of the three edges.
    u = np.array([np.where(in_face, face_u, 0), np.clip(d / (a + tiny), 0, 1), zero, 1 - across])
    v = np.array([np.where(in_face, face_v, 0), zero, np.clip(e / (c + tiny), 0, 1), across])
    best = (u * (a * u + 2 * (b * v - d)) + v * (c * v - 2 * e)).argmin(axis=0), np.arange(len(points))
    u, v = u[best], v[best]
    gaps = offset - u[:, None] * first - v[:, None] * second
    return np.sqrt(np.einsum("nd,nd->n", gaps, gaps)), np.column_stack([1 - u - v, u, v])

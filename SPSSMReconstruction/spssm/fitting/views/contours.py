"""Occluding contours: where the rays from a source graze a surface, inside the silhouette as well as on it."""

from dataclasses import dataclass

import numpy as np

from spssm.imaging.camera import Camera
from spssm.rigid import transform_points, unit
from spssm.shape.surface import Surface


@dataclass(frozen=True, eq=False)
class Contour:
    """One row per point. Points and normals are in the world; the rest is in the stored image's pixels."""

    vertices: np.ndarray
    """The mesh vertex nearest each point."""
    points: np.ndarray
    normals: np.ndarray
    """Outward, and square to the ray."""
    pixels: np.ndarray
    outward: np.ndarray
    """The image of one mm along the normal."""
    along: np.ndarray
    """The image of one mm along the contour."""

    def __len__(self) -> int:
        return len(self.vertices)

    def __getitem__(self, rows: np.ndarray | slice) -> "Contour":
        return Contour(*(column[rows] for column in vars(self).values()))


def grazing_edges(facing: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where `facing` (V,) changes sign: the nearer vertex, each once; the edge's other end; and how far towards it."""
    front = facing < 0
    first, second = edges.compress(np.not_equal(*front.take(edges).T), axis=0).T
    swap = np.abs(facing[first]) > np.abs(facing[second])
    near, kept = np.unique(np.where(swap, second, first), return_index=True)
    far = np.where(swap, first, second)[kept]
    return near, far, facing[near] / (facing[near] - facing[far])


def facing_source(surface: Surface, source: np.ndarray) -> np.ndarray:
    """(V,) normal · ray, which is zero on a contour."""
    return np.einsum("vd,vd->v", surface.normals, surface.vertices - source.astype(surface.vertices.dtype))


def occluding_contour(surface: Surface, pose: np.ndarray, camera: Camera) -> Contour:
    """The contour of `surface`, placed in the world by `pose`."""
    source = transform_points(np.linalg.inv(pose), camera.source)
    near, far, share = grazing_edges(facing_source(surface, source), surface.topology.edges)

    def between(values: np.ndarray) -> np.ndarray:
        return values[near] + share[:, None] * (values[far] - values[near])

    points = transform_points(pose, between(surface.vertices))
    rays = unit(points - camera.source)
    tangents = unit(np.cross(rays, between(surface.normals) @ pose[:3, :3].T))
    normals = np.cross(tangents, rays)
    pixels, outward, along = camera.project(np.stack([points, points + normals, points + tangents]))
    return Contour(near, points, normals, pixels, outward - pixels, along - pixels)[camera.depth(points) > 1]


def contour_lines(surface: Surface, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """For drawing: pixel segments (N, 2, 2) of the contour of a surface in the world, and a vertex (N,) near each."""
    facing = facing_source(surface, camera.source)
    ends = np.stack([surface.triangles, np.roll(surface.triangles, -1, axis=1)], axis=-1)
    first, second = ends[(facing[ends[..., 0]] < 0) != (facing[ends[..., 1]] < 0)].T
    share = (facing[first] / (facing[first] - facing[second]))[:, None]
    points = (surface.vertices[first] * (1 - share) + surface.vertices[second] * share).reshape(-1, 2, 3)
    in_front = (camera.depth(points) > 1).all(axis=1)
    return camera.project(points[in_front]), first[::2][in_front]

"""Triangle surfaces in millimetres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from spssm.rigid import transform_points, unit

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
"""Swaps left and right in LPS."""


@dataclass(frozen=True, eq=False)
class Topology:
    """What surfaces in correspondence share, worked out once."""

    triangles: np.ndarray
    vertex_count: int

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """(V, T): one where a vertex is a corner of a triangle."""
        count = len(self.triangles)
        entries = np.ones(3 * count, np.float32), self.triangles.ravel(), np.arange(0, 3 * count + 1, 3)
        return sparse.csc_array(entries, shape=(self.vertex_count, count)).tocsr()

    @cached_property
    def edges(self) -> np.ndarray:
        """(E, 2): each edge once, lower index first."""
        starts, ends = self.triangles.ravel().astype(np.int64), self.triangles[:, [1, 2, 0]].ravel()
        keys = np.unique(np.minimum(starts, ends) * self.vertex_count + np.maximum(starts, ends))
        return np.column_stack(np.divmod(keys, self.vertex_count))

    def graph(self, weights: np.ndarray | None = None) -> sparse.csr_array:
        """(V, V) symmetric, with a weight (default one) per edge."""
        weights = np.ones(len(self.edges)) if weights is None else weights
        first, second = self.edges.T.astype(np.int32)
        upper = sparse.csr_array((weights, (first, second)), shape=(self.vertex_count,) * 2)
        return (upper + upper.T).tocsr()

    @cached_property
    def neighbour_mean(self) -> sparse.csr_array:
        """(V, V): averages values over each vertex's neighbours."""
        graph = self.graph()
        return (sparse.diags_array(1 / np.maximum(graph.sum(axis=1), 1)) @ graph).tocsr()


@dataclass(frozen=True, eq=False)
class Surface:
    """Vertices (V, 3) and triangles (T, 3), counter-clockwise as seen from outside."""

    vertices: np.ndarray
    triangles: np.ndarray

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.triangles, len(self.vertices))

    def with_vertices(self, vertices: np.ndarray) -> "Surface":
        moved = Surface(vertices, self.triangles)
        moved.__dict__["topology"] = self.topology
        return moved

    def transformed(self, pose: np.ndarray) -> "Surface":
        """Normals stay outward under a pose that mirrors."""
        vertices = transform_points(pose, self.vertices)
        if np.linalg.det(pose[:3, :3]) < 0:
            return Surface(vertices, np.ascontiguousarray(self.triangles[:, ::-1]))
        return self.with_vertices(vertices)

    def mirrored(self) -> "Surface":
        return self.transformed(MIRROR)

    def part(self, kept: np.ndarray) -> "Surface":
        """The triangles whose corners are all `kept` (V,), with unused vertices dropped."""
        used, triangles = np.unique(self.triangles[kept[self.triangles].all(axis=1)], return_inverse=True)
        return Surface(self.vertices[used], triangles.reshape(-1, 3))

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """(T, 3): each triangle's normal times its area."""
        first, second, third = (self.vertices.take(corner, axis=0) for corner in self.triangles.T)
        return np.cross(second - first, third - first) / 2

    @cached_property
    def triangle_areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        return self.topology.incidence @ self.triangle_areas / 3

    @cached_property
    def normals(self) -> np.ndarray:
        """(V, 3) outward unit normals."""
        return unit(self.topology.incidence @ self.area_vectors)

    @cached_property
    def edge_graph(self) -> sparse.csr_array:
        """Edge lengths, for distances along the surface with `scipy.sparse.csgraph`."""
        first, second = self.topology.edges.T
        return self.topology.graph(np.linalg.norm(self.vertices[first] - self.vertices[second], axis=1))

    @property
    def centroid(self) -> np.ndarray:
        return np.average(self.vertices, axis=0, weights=self.vertex_areas)

    @property
    def volume(self) -> float:
        """Of a closed surface; negative if it is inside out."""
        return float(np.sum(self.vertices[self.triangles[:, 0]] * self.area_vectors) / 3)


def spread_points(points: np.ndarray, spacing: float) -> np.ndarray:
    """Indices of points (N, D), each the farthest from those before it, until none is `spacing` away."""
    points = (points - points.mean(axis=0)).astype(np.float32)
    squared_lengths = np.einsum("nd,nd->n", points, points)
    chosen, nearest = [], np.full(len(points), np.inf, np.float32)
    index = int(squared_lengths.argmax())
    while nearest[index] > spacing**2:
        chosen.append(index)
        np.minimum(nearest, squared_lengths + squared_lengths[index] - points @ (2 * points[index]), out=nearest)
        index = int(nearest.argmax())
    return np.array(chosen)

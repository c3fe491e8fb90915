"""A round brush whose radius is measured along the surface."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from spssm.shape.distance import SurfacePoints
from spssm.shape.editing.lines import Lines, level_lines
from spssm.shape.surface import Surface

MIN_RADIUS_MM, MAX_RADIUS_MM = 1.0, 50.0


@dataclass(frozen=True, eq=False)
class Footprint:
    vertices: np.ndarray
    """Indices of those within the radius of any of the places, and of the nearest to each."""
    rim: Lines
    """The circle round the last place."""


class Brush:
    """Its work grows with the area near the stroke, and hardly with the size of the mesh."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._graph = surface.edge_graph.maximum(_shortcuts(surface)).tocsr()
        self._columns = np.ascontiguousarray(surface.vertices.T, np.float32)
        self._margin = float(np.quantile(surface.edge_graph.data, 0.99))
        self._incidence = surface.topology.incidence

    def footprint(self, places: SurfacePoints, radius: float) -> Footprint:
        corners = self.surface.triangles[places.triangles]
        points = np.einsum("nc,ncd->nd", places.weights, self.surface.vertices[corners])
        anchors = corners[np.arange(len(corners)), places.weights.argmax(axis=1)]
        reach = radius + self._margin
        near = self._in_box(points.min(axis=0) - reach, points.max(axis=0) + reach, anchors)
        to_stroke, to_last = self._distances(near, points, anchors, reach)[[0, -1]]
        values = np.full(len(self.surface.vertices), reach, np.float32)
        values[near] = np.minimum(to_last, reach)
        around = np.unique(self._incidence[near[(to_last > radius - self._margin) & (to_last <= radius)]].indices)
        rim = level_lines(self.surface.triangles[around], values, radius)
        return Footprint(np.concatenate([near[to_stroke <= radius], anchors]), rim)

    def _in_box(self, low: np.ndarray, high: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        low, high = low.astype(np.float32)[:, None], high.astype(np.float32)[:, None]
        inside = np.logical_and.reduce((self._columns >= low) & (self._columns <= high))
        inside[anchors] = True
        return np.flatnonzero(inside)

    def _distances(self, near: np.ndarray, points: np.ndarray, anchors: np.ndarray, limit: float) -> np.ndarray:
        """Of the vertices `near`: a row for all the points and, if there are several, one for the last."""
        outside = len(near)
        local = np.full(len(self.surface.vertices), outside, np.int32)
        local[near] = np.arange(outside)
        # A point lies between vertices, so it joins the graph as a node with straight links to those round it.
        round_anchors = self._graph[anchors]
        owners = np.concatenate([np.arange(len(points)).repeat(np.diff(round_anchors.indptr)), np.arange(len(points))])
        linked = np.concatenate([round_anchors.indices, anchors])
        lengths = np.linalg.norm(self.surface.vertices[linked] - points[owners], axis=1)
        rows = self._graph[near]
        weights, columns, counts = [rows.data], [local.take(rows.indices)], [[0], np.diff(rows.indptr), [0]]
        for first in sorted({0, len(points) - 1}):
            shortest = np.full(outside + 1, np.inf)
            np.minimum.at(shortest, local[linked[owners >= first]], lengths[owners >= first])
            targets = np.flatnonzero(shortest < np.inf).astype(np.int32)
            weights, columns, counts = [*weights, shortest[targets]], [*columns, targets], [*counts, [len(targets)]]
        starts = np.concatenate(counts).cumsum(dtype=np.int32)
        size = len(starts) - 1
        graph = sparse.csr_array((np.concatenate(weights), np.concatenate(columns), starts), shape=(size, size))
        return dijkstra(graph, indices=np.arange(outside + 1, size), limit=limit)[:, :outside]


def _shortcuts(surface: Surface) -> sparse.csr_array:
    """(V, V): straight paths across each pair of triangles, unfolded. Along edges alone a circle is a hexagon."""
    count = len(surface.vertices)
    starts, ends, apexes = (np.roll(surface.triangles, -turn, axis=1).ravel().astype(np.int64) for turn in range(3))
    keys = np.minimum(starts, ends) * count + np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    twins = np.flatnonzero(np.diff(keys[order]) == 0)
    first, second = order[twins], order[twins + 1]
    origins = surface.vertices[starts[first]]
    hinges = surface.vertices[ends[first]] - origins
    lengths = np.maximum(np.linalg.norm(hinges, axis=1), 1e-9)
    arms = surface.vertices[np.stack([apexes[first], apexes[second]])] - origins
    along = np.einsum("snd,nd->sn", arms, hinges) / lengths
    across = np.sqrt(np.maximum(np.einsum("snd,snd->sn", arms, arms) - along**2, 1e-18))
    crossing = (along * across[::-1]).sum(axis=0) / across.sum(axis=0)
    valid = np.flatnonzero((crossing > 0) & (crossing < lengths))
    pairs = apexes[first], apexes[second]
    valid = valid[np.unique((np.minimum(*pairs) * count + np.maximum(*pairs))[valid], return_index=True)[1]]
    spans = np.hypot(along[0] - along[1], across.sum(axis=0))[valid]
    links = sparse.csr_array((spans, tuple(side[valid].astype(np.int32) for side in pairs)), shape=(count, count))
    return links + links.T

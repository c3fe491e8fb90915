"""Regions of a mesh, as masks (V,): a side of a plane, a connected part, the inside of a closed curve."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from spssm.errors import InputError
from spssm.rigid import unit
from spssm.shape.deformities import shaft_centre
from spssm.shape.model import ShapeModel
from spssm.shape.surface import Surface

Plane = tuple[np.ndarray, np.ndarray]
"""A point and a normal."""


def pieces(surface: Surface, labels: np.ndarray) -> np.ndarray:
    """(V,): a number for each connected piece of equal `labels`."""
    edges = surface.topology.edges
    first, second = edges[labels[edges[:, 0]] == labels[edges[:, 1]]].T.astype(np.int32)
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(len(labels),) * 2)
    return connected_components(graph, directed=False)[1]


def connected_part(surface: Surface, labels: np.ndarray, vertex: int) -> np.ndarray:
    numbers = pieces(surface, labels)
    return numbers == numbers[vertex]


def plane_side(surface: Surface, plane: Plane, vertex: int, connected: bool) -> np.ndarray:
    """The side of the plane that `vertex` is on, or only the part of it that is `connected` to the vertex."""
    ahead = (surface.vertices - plane[0]) @ plane[1] > 0
    return connected_part(surface, ahead, vertex) if connected else ahead == ahead[vertex]


def standard_cuts(model: ShapeModel) -> dict[str, tuple[Plane, int]]:
    """The first paper's cuts, as far as the model has their places, each with a vertex of the part cut off."""
    mean = model.mean
    cuts = {"mid-shaft": ((shaft_centre(mean, 0.5), np.array([0.0, 0.0, 1.0])), int(mean.vertices[:, 2].argmax()))}
    if "head_centre" in model.landmarks:
        centre = model.landmark("head_centre", mean.vertices)
        distances = np.linalg.norm(mean.vertices - centre, axis=1)
        radius = distances[model.landmarks["head_centre"]].mean()
        collar = np.abs(distances - 1.3 * radius) < 0.1 * radius
        if collar.any():
            outward = unit(centre - np.average(mean.vertices[collar], axis=0, weights=mean.vertex_areas[collar]))
            pole = np.linalg.norm(mean.vertices - centre - radius * outward, axis=1).argmin()
            cuts["neck"] = (centre - radius * outward, outward), int(pole)
    return cuts


def enclosed(surface: Surface, vertices: np.ndarray) -> np.ndarray:
    """The loop of shortest paths through these vertices, and all that it parts from the bulk of the mesh."""
    if len(set(vertices)) < 3:
        raise InputError("a closed curve needs three points at different places on the bone")
    loop = np.zeros(len(surface.vertices), bool)
    for start, end in zip(vertices, np.roll(vertices, 1), strict=True):
        if start != end:
            loop[_path(surface, start, end)] = True
    numbers = pieces(surface, loop)
    return loop | (numbers != np.bincount(numbers, surface.vertex_areas * ~loop).argmax())


def _path(surface: Surface, start: int, end: int) -> list[int]:
    chord = np.linalg.norm(surface.vertices[start] - surface.vertices[end])
    for limit in (3 * chord, np.inf):
        previous = dijkstra(surface.edge_graph, indices=start, limit=limit, return_predecessors=True)[1]
        if previous[end] >= 0:
            path = [end]
            while path[-1] != start:
                path.append(previous[path[-1]])
            return path
    raise InputError("the curve's points lie on separate pieces of the mesh")

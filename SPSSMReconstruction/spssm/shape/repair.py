"""From a mesh as people save it to one closed surface that faces outward."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spssm.errors import InputError
from spssm.shape.surface import Surface

MIN_EXTENT_MM, MAX_EXTENT_MM = 3.0, 2000.0
MAX_COORDINATE = 1e9
MAX_ISLAND_SHARE = 0.25
"""Of the main piece's area. Anything larger outside it may be the bone that was meant."""


def repaired(surface: Surface, name: str) -> Surface:
    """Seams welded, islands and cavities dropped, holes and open cuts closed. A sound surface stays as it is."""
    if not (np.abs(surface.vertices) < MAX_COORDINATE).all():
        raise InputError(f"{name} has coordinates that are out of all range")
    if len(_unpaired_edges(surface)):
        surface = _welded(surface)
    if len(surface.triangles) < 4 or not surface.triangle_areas.sum() > 0:
        raise InputError(f"{name} holds no surface")
    surface = _main_piece(surface, name)
    extent = np.ptp(surface.vertices, axis=0).max()
    if not MIN_EXTENT_MM <= extent <= MAX_EXTENT_MM:
        unit = "metres" if extent < MIN_EXTENT_MM else "micrometres"
        raise InputError(f"{name} is {extent:.3g} units long, perhaps {unit}: save it in millimetres")
    if len(_unpaired_edges(surface)):
        surface = _closed(_wound_alike(surface), name)
    if abs(surface.volume) < 1e-3 * surface.triangle_areas.sum() ** 1.5:
        raise InputError(f"{name} encloses no volume")
    return surface if surface.volume > 0 else Surface(surface.vertices, surface.triangles[:, ::-1].copy())


def _directed_edges(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    return surface.triangles.ravel(), surface.triangles[:, [1, 2, 0]].ravel()


def _unpaired_edges(surface: Surface) -> np.ndarray:
    """(N, 2): the edges that no triangle runs back along."""
    starts, ends = _directed_edges(surface)
    runs = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(len(surface.vertices),) * 2)
    return np.column_stack((runs > runs.T).nonzero())


def _welded(surface: Surface) -> Surface:
    """Vertices keep their order, and so any correspondence with other files."""
    _, firsts, groups = np.unique(surface.vertices, axis=0, return_index=True, return_inverse=True)
    triangles = firsts[groups.ravel()][surface.triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    distinct = np.unique(np.sort(triangles, axis=1), axis=0, return_index=True)[1]
    return Surface(surface.vertices, triangles[np.sort(distinct)])


def _main_piece(surface: Surface, name: str) -> Surface:
    count, pieces = connected_components(surface.topology.graph(), directed=False)
    if count == 1:
        return surface
    areas = np.bincount(pieces, surface.vertex_areas)
    main = surface.part(pieces == areas.argmax())
    for piece in np.flatnonzero((areas > MAX_ISLAND_SHARE * areas.max()) & (np.arange(count) != areas.argmax())):
        if not _encloses(main, surface.vertices[pieces == piece][0]):
            raise InputError(f"{name} holds several large pieces: save one bone in each file")
    return main


def _encloses(surface: Surface, point: np.ndarray) -> bool:
    """By the solid angle that the surface fills as seen from the point."""
    rays = surface.vertices[surface.triangles].mean(axis=1) - point
    return bool(abs(np.sum(rays * surface.area_vectors / np.linalg.norm(rays, axis=1)[:, None] ** 3)) > 2 * np.pi)


def _wound_alike(surface: Surface) -> Surface:
    """Each triangle stands in a graph twice, as it is and reversed, joined to the neighbours that agree with it."""
    starts, ends = _directed_edges(surface)
    keys = np.minimum(starts, ends) * len(surface.vertices) + np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    _, firsts, uses = np.unique(keys[order], return_index=True, return_counts=True)
    one, other = order[firsts[uses == 2]], order[firsts[uses == 2] + 1]
    count, disagree = len(surface.triangles), starts[one] == starts[other]
    rows = np.concatenate([one // 3, one // 3 + count])
    columns = np.concatenate([other // 3 + count * disagree, other // 3 + count * ~disagree])
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(2 * count, 2 * count))
    groups = connected_components(graph, directed=False)[1]
    reverse = groups[:count] > groups[count:]
    return Surface(surface.vertices, np.where(reverse[:, None], surface.triangles[:, ::-1], surface.triangles))


def _closed(surface: Surface, name: str) -> Surface:
    """Each hole gets a fan. A large one must be a flat cut, since a fan would otherwise stand in for anatomy."""
    edges = _unpaired_edges(surface)
    if not len(edges):
        return surface
    rims = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(surface.vertices),) * 2)
    holes = np.unique(connected_components(rims, directed=False)[1][edges[:, 0]], return_inverse=True)[1]
    summing = sparse.csr_array((np.ones(len(edges)), (holes, np.arange(len(edges)))))
    centres = summing @ surface.vertices[edges[:, 0]] / np.bincount(holes)[:, None]
    fans = Surface(
        np.vstack([surface.vertices, centres]), np.column_stack([edges[:, ::-1], holes + len(surface.vertices)])
    )
    areas, flat_areas = summing @ fans.triangle_areas, np.linalg.norm(summing @ fans.area_vectors, axis=1)
    own_area = surface.triangle_areas.sum()
    if areas.sum() > 0.3 * own_area or ((areas > 0.05 * own_area) & (flat_areas < 0.5 * areas)).any():
        raise InputError(f"{name} is not a closed surface: a large part of it is missing")
    return Surface(fans.vertices, np.vstack([surface.triangles, fans.triangles]))

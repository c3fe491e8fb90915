"""Even, well-shaped meshes for surfaces in correspondence."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from spssm.errors import InputError
from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata, to_polydata

VERTEX_COUNT = 10_000
"""Of a model's mesh: enough to fit detail."""


def remesh(surface: Surface, vertex_count: int, carried: np.ndarray | None = None) -> tuple[Surface, np.ndarray]:
    """A closed surface again with about `vertex_count` evenly spread vertices, and `carried` (V, C) values on them.

    The new mesh is the dual of a centroidal Voronoi diagram on a finely divided copy.
    """
    spacing = np.sqrt(surface.triangle_areas.sum() / vertex_count)
    fine, values = _divided(surface, spacing / 2.5, surface.vertices if carried is None else carried)
    shares = fine.vertex_areas / fine.vertex_areas.sum()
    seeds = np.random.default_rng(0).choice(len(shares), vertex_count, replace=False, p=shares)
    tree = KDTree(fine.vertices)
    for step in range(60):
        nearest = dijkstra(fine.edge_graph, indices=seeds, min_only=True, return_predecessors=True)[2]
        cells = np.searchsorted(np.sort(seeds), nearest)
        averaging = sparse.csr_array((fine.vertex_areas + 1e-12, (cells, np.arange(len(cells)))))
        averaging = sparse.diags_array(1 / averaging.sum(axis=1)) @ averaging
        corners = cells[fine.triangles]
        dual = Surface(averaging @ fine.vertices, corners[(corners != np.roll(corners, 1, axis=1)).all(axis=1)])
        flawed = _flawed_vertices(dual)
        if step >= 20 and not flawed.any():
            return dual, averaging @ values
        seeds = np.unique(tree.query(dual.vertices[~flawed] if step >= 20 else dual.vertices)[1])
    raise InputError("the surface cannot be remeshed: it is not closed, or has very thin parts")


def _divided(surface: Surface, longest_edge: float, values: np.ndarray) -> tuple[Surface, np.ndarray]:
    from vtkmodules.vtkFiltersModeling import vtkAdaptiveSubdivisionFilter

    polydata, array = to_polydata(surface), numpy_to_vtk(values, deep=True)
    array.SetName("carried")
    polydata.GetPointData().AddArray(array)
    divide = vtkAdaptiveSubdivisionFilter()
    divide.SetInputData(polydata)
    divide.SetMaximumEdgeLength(longest_edge)
    divide.SetMaximumTriangleArea(longest_edge**2)
    divide.Update()
    return from_polydata(divide.GetOutput()), vtk_to_numpy(divide.GetOutput().GetPointData().GetArray("carried"))


def _flawed_vertices(surface: Surface) -> np.ndarray:
    """Those without one closed fan of four or more triangles, and those on a folded triangle."""
    triangle_counts = surface.topology.incidence.sum(axis=1)
    flawed = (triangle_counts != surface.topology.graph().sum(axis=1)) | (triangle_counts < 4)
    facing = np.einsum("tcd,td->tc", surface.normals[surface.triangles], surface.area_vectors)
    flawed[surface.triangles[facing <= 0]] = True
    return flawed

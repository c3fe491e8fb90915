"""Cutting a bone across, and the cap that closes the cut."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from vtkmodules.vtkCommonDataModel import vtkPlane, vtkPlaneCollection

from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata, to_polydata


def cut(surface: Surface, point: np.ndarray, normal: np.ndarray) -> Surface:
    """What lies on the side of a plane that `normal` points to, closed by a flat face."""
    from vtkmodules.vtkFiltersGeneral import vtkClipClosedSurface

    plane, planes = vtkPlane(), vtkPlaneCollection()
    plane.SetOrigin(*point)
    plane.SetNormal(*normal)
    planes.AddItem(plane)
    clip = vtkClipClosedSurface()
    clip.SetInputData(to_polydata(surface))
    clip.SetClippingPlanes(planes)
    clip.Update()
    return from_polydata(clip.GetOutput())


def spanned(surface: Surface, cap: np.ndarray) -> Surface:
    """The surface with its vertices `cap` stretched like a membrane between those round them."""
    if not len(cap):
        return surface
    averaging, vertices = surface.topology.neighbour_mean[cap], surface.vertices.copy()
    vertices[cap] = 0
    vertices[cap] = spsolve((sparse.eye_array(len(cap)) - averaging[:, cap]).tocsc(), averaging @ vertices)
    return surface.with_vertices(vertices)

"""VTK's triangles as arrays. It is apart from `Surface` so that the process that reads files need not load scipy."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData


def triangle_arrays(polydata: vtkPolyData) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (V, 3) and triangles (T, 3). `polydata` must hold no other polygons."""
    triangles = vtk_to_numpy(polydata.GetPolys().GetConnectivityArray()).astype(np.int64).reshape(-1, 3)
    return vtk_to_numpy(polydata.GetPoints().GetData()).astype(float), triangles

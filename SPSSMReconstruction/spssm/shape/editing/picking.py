"""Where lines of sight first meet a surface. A ray is (2, 3): its near end and its far end."""

import numpy as np
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkGenericCell, vtkStaticCellLocator

from spssm.shape.distance import SurfacePoints
from spssm.shape.surface import Surface
from spssm.shape.surface_files import to_polydata

_HALVINGS = 7
_Hit = tuple[int, list[float], np.ndarray]
"""The triangle, its corners' weights and the point."""


class Picker:
    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._centre = surface.vertices.mean(axis=0)
        self._size = np.linalg.norm(np.ptp(surface.vertices, axis=0))
        self._cell, self._locator = vtkGenericCell(), vtkStaticCellLocator()
        self._locator.SetDataSet(to_polydata(surface))
        self._locator.BuildLocator()

    def pick(self, ray: np.ndarray) -> SurfacePoints | None:
        return self._places([self._hit(ray)])

    def sweep(self, first: np.ndarray, last: np.ndarray, spacing: float) -> SurfacePoints | None:
        """The visible places, about `spacing` apart, that a ray passes on its way from `first` to `last`."""
        direction = last[1] - last[0]
        depth = np.clip((self._centre - last[0]) @ direction / (direction @ direction), 0, 1)
        travel = min(np.linalg.norm((1 - depth, depth) @ (last - first)), 4 * self._size)
        rays = np.linspace(first, last, int(1.5 * travel / spacing) + 2)
        hits = [self._hit(first)]
        for index in range(1, len(rays)):
            self._extend(hits, rays[index - 1], rays[index], self._hit(rays[index]), spacing, _HALVINGS)
        return self._places(hits)

    def _extend(
        self, hits: list[_Hit | None], start: np.ndarray, end: np.ndarray, hit: _Hit | None, spacing: float, depth: int
    ) -> None:
        """Append the `hit` of the ray `end`, after more from between if the surface slopes away from the eye."""
        previous = hits[-1]
        apart = np.linalg.norm(hit[2] - previous[2]) > spacing if hit and previous else hit is not previous
        if apart and depth:
            middle = (start + end) / 2
            self._extend(hits, start, middle, self._hit(middle), spacing, depth - 1)
            self._extend(hits, middle, end, hit, spacing, depth - 1)
        else:
            hits.append(hit)

    def _hit(self, ray: np.ndarray) -> _Hit | None:
        point, inner, triangle = [0.0] * 3, [0.0] * 3, reference(0)
        outputs = reference(0.0), point, inner, reference(0), triangle, self._cell
        if not self._locator.IntersectWithLine(*ray.tolist(), 1e-6, *outputs):
            return None
        return int(triangle), [1 - inner[0] - inner[1], inner[0], inner[1]], np.array(point)

    def _places(self, hits: list[_Hit | None]) -> SurfacePoints | None:
        found = [hit for hit in hits if hit]
        if not found:
            return None
        return SurfacePoints(self.surface, np.array([hit[0] for hit in found]), np.array([hit[1] for hit in found]))

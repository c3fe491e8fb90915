"""Geometry on the named parts of a bone. Correspondence only says where to look; the shape gives the answer.

Everything is a weighted mean over the surface, so it varies smoothly with the shape. Directions come from
anatomy and never from a cross product, so mirroring changes nothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spssm.analysis.measurements.parts import Part
from spssm.rigid import unit
from spssm.shape.surface import Surface

_SOFTNESS_MM = 0.3


@dataclass(frozen=True, eq=False)
class Patch:
    """The points (N, 3) of a part on one shape, and the area (N,) that each stands for."""

    points: np.ndarray
    areas: np.ndarray

    @cached_property
    def centre(self) -> np.ndarray:
        return self.areas @ self.points / self.areas.sum()

    def weighted(self, logarithms: np.ndarray) -> "Patch":
        return Patch(self.points, self.areas * np.exp(logarithms - logarithms.max()))

    def farthest(self, direction: np.ndarray) -> np.ndarray:
        """The extreme point. The soft maximum of a rounded tip lies its softness too deep, which is added back."""
        return self.weighted(self.points @ direction / _SOFTNESS_MM).centre + _SOFTNESS_MM * direction

    def section_centre(self, point: np.ndarray, axis: np.ndarray, thickness: float = 4.0) -> np.ndarray:
        """The centre of the outline in the plane through `point` across `axis`."""
        return self.weighted(-0.5 * ((self.points - point) @ axis / thickness) ** 2).centre

    def sphere(self) -> tuple[np.ndarray, float]:
        """Centre and radius. What lies a millimetre or more off it, such as the fovea, counts for little."""
        origin, weights = self.centre, self.areas
        offsets = self.points - origin
        rows, squares = np.column_stack([2 * offsets, np.ones(len(offsets))]), (offsets**2).sum(axis=1)
        for _ in range(5):
            solution = _least_squares(rows, squares, weights)
            centre, radius = solution[:3], float(np.sqrt(solution[3] + solution[:3] @ solution[:3]))
            weights = self.areas / (1 + (np.sqrt(squares - 2 * offsets @ centre + centre @ centre) - radius) ** 2)
        return origin + centre, radius

    def gradient(self, up: np.ndarray, along: np.ndarray, across: np.ndarray) -> float:
        """The rise per mm `along` of the plane that fits best."""
        offsets = self.points - self.centre
        rows = offsets @ np.column_stack([along, across])
        return float(_least_squares(rows, offsets @ up, self.areas)[0])


@dataclass(frozen=True, eq=False)
class Reading:
    """A value and what shows it: named straight lines (2, 3), and spheres as centre and radius."""

    value: float | np.ndarray
    lines: Mapping[str, np.ndarray]
    spheres: tuple[tuple[np.ndarray, float], ...] = ()

    @classmethod
    def of_span(cls, name: str, line: np.ndarray) -> "Reading":
        return cls(float(np.linalg.norm(line[1] - line[0])), {name: line})


class Anatomy:
    """One shape with its parts."""

    def __init__(self, surface: Surface, parts: Mapping[str, Part]) -> None:
        self.patches = {
            name: Patch(surface.vertices.take(part.vertices, 0), surface.vertex_areas[part.vertices] * part.shares)
            for name, part in parts.items()
        }

    def shaft_line(self, name: str) -> np.ndarray:
        """(2, 3): the centres of two cross-sections, each 1.1 standard deviations from the part's middle."""
        patch = self.patches[name]
        offsets = patch.points - patch.centre
        spreads, axes = np.linalg.eigh((offsets.T * patch.areas) @ offsets / patch.areas.sum())
        # Parts list their vertices from proximal to distal.
        axis = axes[:, 2] * np.sign((patch.points[0] - patch.points[-1]) @ axes[:, 2])
        levels = patch.centre + np.outer([1.1, -1.1], np.sqrt(spreads[2]) * axis)
        for _ in range(2):
            line = np.array([patch.section_centre(level, axis) for level in levels])
            axis = direction(line[1], line[0])
        return line

    def width_line(self, medial_part: str, lateral_part: str) -> np.ndarray:
        """(2, 3): the points of two parts that are farthest apart."""
        medial, lateral = self.patches[medial_part], self.patches[lateral_part]
        line = np.array([medial.centre, lateral.centre])
        for _ in range(3):
            outward = direction(*line)
            line = np.array([medial.farthest(-outward), lateral.farthest(outward)])
        return line

    def extent(self, top_part: str, bottom_part: str, axis_line: np.ndarray) -> Reading:
        """The length along a line (2, 3) that runs from proximal to distal."""
        up = direction(axis_line[1], axis_line[0])
        tips = np.array([self.patches[top_part].farthest(up), self.patches[bottom_part].farthest(-up)])
        return Reading.of_span("length", axis_line[0] + np.outer((tips - axis_line[0]) @ up, up))


@dataclass(frozen=True)
class Definition:
    key: str
    label: str
    unit: str
    meaning: str
    parts: tuple[str, ...]
    read: Callable[..., Reading]
    """Takes the bone's `Anatomy`."""


def _least_squares(rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = rows.T * weights
    return np.linalg.solve(weighted @ rows, weighted @ values)


def direction(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return unit(end - start)


def across(vector: np.ndarray, *axes: np.ndarray) -> np.ndarray:
    """The unit vector along what is left without its components on these orthonormal axes."""
    return unit(vector - sum((vector @ axis) * axis for axis in axes))


def angle_in_plane(vector: np.ndarray, zero: np.ndarray, quarter_turn: np.ndarray) -> float:
    return float(np.degrees(np.arctan2(vector @ quarter_turn, vector @ zero)))

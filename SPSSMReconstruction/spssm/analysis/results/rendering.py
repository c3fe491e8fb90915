"""Shaded pictures of a surface, without OpenGL."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from spssm.rigid import unit
from spssm.shape.surface import Surface

_LIGHT = unit(np.array([-0.35, -0.45, -1.0]))
"""Towards the lamp, which is above and to the left of the eye."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A parallel projection."""

    axes: np.ndarray
    """(3, 3) rows: the picture's right, its down, and the line of sight."""
    corner: np.ndarray
    """(3,) mm along those of the top-left corner."""
    pixels_per_mm: float
    size: tuple[int, int]

    @classmethod
    def around(cls, points: np.ndarray, sight: np.ndarray, up: np.ndarray, most: tuple[int, int]) -> "Frame":
        """The frame that holds `points` (N, 3) in at most this width and height."""
        axes = np.array([np.cross(sight, up), -up, sight], float)
        local = points @ axes.T
        low, extent = local.min(axis=0) - 8, np.ptp(local, axis=0)[:2] + 16
        scale = float(np.min(most / extent))
        return cls(axes, low, scale, (round(extent[0] * scale), round(extent[1] * scale)))

    def place(self, points: np.ndarray) -> np.ndarray:
        """(..., 3): column, row and depth."""
        return (points @ self.axes.T - self.corner) * self.pixels_per_mm


def shaded(surface: Surface, colors: np.ndarray, frame: Frame) -> Image.Image:
    """On white, with a colour (V, 3) from 0 to 255 per vertex."""
    (width, height), placed = frame.size, frame.place(surface.vertices).astype(np.float32)
    triangles = surface.triangles[surface.area_vectors @ frame.axes[2] < 0]
    # Far triangles come first, so that near ones overwrite them.
    corners = triangles[np.argsort(-placed[triangles, 2].sum(axis=1))].T
    x, y = placed[:, 0][corners], placed[:, 1][corners]
    (left, right), (top, bottom) = (
        np.ceil([values.min(axis=0), values.max(axis=0)]).clip(0, limit).astype(np.int32)
        for values, limit in ((x, width), (y, height))
    )
    counts = (right - left) * (bottom - top)

    def each_pixel(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, counts, axis=-1)

    rows, columns = np.divmod(np.arange(counts.sum()) - each_pixel(counts.cumsum() - counts), each_pixel(right - left))
    rows, columns = rows + each_pixel(top), columns + each_pixel(left)
    x, y = each_pixel(x) - columns.astype(np.float32), each_pixel(y) - rows.astype(np.float32)
    areas = np.array([x[j] * y[i] - x[i] * y[j] for i, j in ((1, 2), (2, 0), (0, 1))])
    inside = np.flatnonzero((areas.min(axis=0) >= 0) & (areas.max(axis=0) > 0))
    weights, owners = areas[:, inside], each_pixel(corners)[:, inside]
    lit = (colors * (0.4 + 0.6 * (surface.normals @ (_LIGHT @ frame.axes)).clip(0))[:, None]).astype(np.float32)
    pixels = np.full((height * width, 3), 255, np.uint8)
    pixels[(rows * width + columns)[inside]] = np.einsum(
        "cn,cnd->nd", weights / weights.sum(axis=0), lit.take(owners, 0)
    )
    return Image.fromarray(pixels.reshape(height, width, 3))

"""A grid of square cells, free of distortion, over part of a view: where bones are projected."""

from dataclasses import dataclass

import numpy as np

from spssm.imaging.camera import Camera

SIZE_STEP = 8
"""Canvases come in few sizes, so that they can share filters."""


@dataclass(frozen=True, eq=False)
class Canvas:
    camera: Camera
    """Projects onto the cells."""
    size: tuple[int, int]
    corner: np.ndarray
    """The undistorted pixel of the first cell."""
    step: float
    """Pixels per cell."""

    @classmethod
    def over(cls, pixels: np.ndarray, camera: Camera, step: float, margin_cells: float) -> "Canvas":
        """Round these undistorted pixels (N, 2)."""
        corner = pixels.min(axis=0) - margin_cells * step
        width, height = SIZE_STEP * np.ceil((np.ptp(pixels, axis=0) / step + 2 * margin_cells) / SIZE_STEP)
        to_cells = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]], [0, 0, step]])
        return cls(Camera(to_cells @ camera.projection), (int(width), int(height)), corner, step)

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        """Undistorted ones."""
        return self.corner + self.step * cells

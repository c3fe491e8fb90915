"""Outlines that the user gave, as masks or polylines, and their match to a model's contour."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from spssm.fitting.views.contours import Contour
from spssm.fitting.views.gradients import Raster
from spssm.rigid import unit

SPACING_MM = 2.0
NORMAL_MM = 7.0
"""In matching, a turn of one radian between normals counts like this distance."""


@dataclass(frozen=True, eq=False)
class Outline:
    """Evenly spaced points and unit normals (N, 2), in the stored image's pixels."""

    pixels: np.ndarray
    normals: np.ndarray
    oriented: bool = True
    """Whether the normals are known to point out of the bone."""

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: np.ndarray) -> "Outline":
        return Outline(self.pixels[rows], self.normals[rows], self.oriented)


def mask_outline(coverage: Raster, cell_mm: float) -> Outline:
    """The sub-pixel level line at one half of a mask that was reduced with anti-aliasing."""
    found = ndimage.find_objects((coverage.values > 0).astype(np.uint8))
    if not found:
        return Outline(np.zeros((0, 2)), np.zeros((0, 2)))
    box = tuple(slice(max(span.start - 6, 0), span.stop + 6) for span in found[0])
    smooth = ndimage.gaussian_filter(coverage.values[box], 1.0, mode="nearest")
    inside = smooth > 0.5
    rows, columns = np.nonzero(inside & ~ndimage.binary_erosion(inside, border_value=1))
    slopes = np.column_stack([slope[rows, columns] for slope in np.gradient(smooth)[::-1]])
    steepness = np.maximum((slopes**2).sum(axis=1), 0.02)
    cells = np.column_stack([columns, rows]) - slopes * ((smooth[rows, columns] - 0.5) / steepness)[:, None]
    kept = np.unique(np.floor(cells * cell_mm / (1.25 * SPACING_MM)) @ (1, 1e5), return_index=True)[1]
    return Outline(coverage.pixels(cells[kept] + (box[1].start, box[0].start)), -unit(slopes[kept]))


def polyline_outline(lines: list[np.ndarray], pixel_mm: float) -> Outline:
    pixels, normals = [np.zeros((0, 2))], [np.zeros((0, 2))]
    for line in lines:
        lengths = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
        stops = np.linspace(0, lengths[-1], int(np.clip(lengths[-1] * pixel_mm / SPACING_MM, 0, 2000)) + 2)
        points = np.column_stack([np.interp(stops, lengths, values) for values in line.T])
        pixels.append(points)
        normals.append(unit(np.gradient(points, axis=0))[:, ::-1] * (1, -1))
    return Outline(np.concatenate(pixels), np.concatenate(normals), oriented=False)


def nearest_pairs(
    pixels: np.ndarray, normals: np.ndarray, among: Outline, pixel_mm: float, oriented: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the distance in mm to the nearest of `among` that faces the same way, and its index."""
    signs = (1,) if oriented and among.oriented else (1, -1)
    places = np.vstack([np.hstack([among.pixels * pixel_mm, among.normals * sign * NORMAL_MM]) for sign in signs])
    distances, nearest = KDTree(places).query(np.hstack([pixels * pixel_mm, normals * NORMAL_MM]))
    return distances, nearest % len(among)


def offsets_to(contour: Contour, outline: Outline) -> np.ndarray:
    """mm along each contour point's normal to its own row of `outline`."""
    outward = unit(contour.outward)
    # The mean of both normals is exact on a circle, even where the two points have slid apart.
    between = unit(outward + outline.normals * np.sign(np.sum(outward * outline.normals, axis=1))[:, None])
    return np.sum((outline.pixels - contour.pixels) * between, axis=1) / np.linalg.norm(contour.outward, axis=1)

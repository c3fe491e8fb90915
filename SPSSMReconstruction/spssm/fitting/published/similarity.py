"""How like a radiograph the DRR of a homogeneous bone is: weighted edge matching, and gradient correlation."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from spssm.fitting.published.common import canvas_round, placed
from spssm.fitting.solving.problem import Fit, Sighting
from spssm.fitting.views.gradients import Raster, reduced
from spssm.imaging.mesh_projector import thickness
from spssm.shape.surface import Surface

CELL_MM = 0.7
MARGIN_MM = 10.0
CLEARANCE_MM = 5.0
BAND_MM = 2.5
IMAGE_THRESHOLDS = (1.5, 4.0)
"""Canny's two, in units of the local noise."""
DRR_THRESHOLDS = (2.0, 4.0)
"""In mm of bone per mm across the image."""
TOUCHING = np.ones((3, 3), bool)


def sobel(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slopes per cell, across and down, without the outermost cells. Slices are far quicker here than a filter."""
    across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    return (across[:-2] + 2 * across[1:-1] + across[2:]) / 8, (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 8


def canny_lengths(across: np.ndarray, down: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Canny's edges from slopes: the flat index of each edge cell, and how many cells its connected edge has."""
    squared = across**2 + down**2
    strong, width = squared > low**2, squared.shape[1]
    strong[[0, -1]] = strong[:, [0, -1]] = False
    cells = np.flatnonzero(strong)
    octants = np.rint(np.arctan2(down.take(cells), across.take(cells)) * 4 / np.pi).astype(int)
    steps, own = np.array([1, width + 1, width, width - 1])[octants % 4], squared.take(cells)
    cells = cells[(own > squared.take(cells + steps)) & (own >= squared.take(cells - steps))]
    ridges = np.zeros(squared.shape, bool)
    ridges.flat[cells] = True
    edges = ndimage.label(ridges, TOUCHING)[0].take(cells)
    kept = np.bincount(edges, squared.take(cells) > high**2)[edges] > 0
    return cells[kept], np.bincount(edges)[edges[kept]]


class Target:
    """One radiograph round where the start puts one bone, ready to be compared with many DRRs."""

    def __init__(self, fit: Fit, sighting: Sighting) -> None:
        view, points = sighting.view, placed(fit.bones[sighting.bone])
        camera, shown = fit.camera(view), fit.shown(sighting)
        in_field = shown & view.usable.nearest(camera.project(points))
        self.canvas = canvas_round(points[in_field] if in_field.any() else points, fit, sighting, CELL_MM, MARGIN_MM)
        pixels = camera.distort(self.canvas.pixels(np.indices(self.canvas.size, float).T))

        def resampled(raster: Raster) -> np.ndarray:
            return ndimage.map_coordinates(raster.values, raster.cells(pixels).T[::-1], order=1, mode="nearest").T

        # Where a model is cut short, or a segment is not shown, the DRR has edges that the patient has not.
        unshown = KDTree(camera.project(points[~shown]))
        clear = np.isinf(unshown.query(pixels, distance_upper_bound=CLEARANCE_MM / view.pixel_mm)[0])
        self.usable = (view.usable.nearest(pixels) & clear)[1:-1, 1:-1]
        field = view.fine
        off_edge = np.ones(field.values.shape, bool)
        off_edge.flat[canny_lengths(field.values.real, field.values.imag, *IMAGE_THRESHOLDS)[0]] = False
        distances = ndimage.distance_transform_edt(off_edge) * view.pixel_mm / field.scale.mean()
        self.band = np.maximum(1 - resampled(Raster(distances, field.scale))[1:-1, 1:-1] / BAND_MM, 0)
        grey = view.polarity * resampled(reduced(view.view.image, 1 / self.canvas.step))
        self.slopes = [_standardised(slope[self.usable]) for slope in sobel(grey)]

    def reaches(self, points: np.ndarray, margin_mm: float) -> np.ndarray:
        """(N,): which points are drawn on the canvas or within this margin of it."""
        half = np.array(self.canvas.size) / 2
        return (np.abs(self.canvas.camera.project(points) - half) < half + margin_mm / CELL_MM).all(axis=1)

    def edge_score(self, bone: Surface) -> float:
        """WEMS, from 0 to 1: the share of the DRR's edges, weighted by length, in the band round the image's."""
        cells, lengths = canny_lengths(*self._drr_slopes(bone), *DRR_THRESHOLDS)
        weights = lengths * self.usable.take(cells)
        return float(weights @ self.band.take(cells) / max(weights.sum(), 1))

    def gradient_correlation(self, bone: Surface) -> float:
        """From −1 to 1: the mean of the normalised cross-correlations of the slopes across and down."""
        pairs = zip(self._drr_slopes(bone), self.slopes, strict=True)
        return float(np.mean([_standardised(drawn[self.usable]) @ given for drawn, given in pairs]))

    def _drr_slopes(self, bone: Surface) -> tuple[np.ndarray, np.ndarray]:
        return sobel(thickness(bone, self.canvas.camera, self.canvas.size).astype(np.float32) / np.float32(CELL_MM))


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.sum() / max(len(values), 1)
    return centred / max(np.linalg.norm(centred), 1e-12)

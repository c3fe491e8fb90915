"""The part of a radiograph that the beam reached."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from spssm.fitting.views.gradients import reduced, resized

GRID = 192
TOLERANCES = (0.015, 0.04, 0.09, 0.2)


def exposed_field(image: np.ndarray) -> np.ndarray:
    """False outside a round or collimated field.

    What the beam missed is flat, reaches a corner and leaves a convex field. Air round a bone leaves no convex shape.
    """
    small = reduced(image, GRID / max(image.shape)).values
    field = np.ones(small.shape, bool)
    rim = np.concatenate([small[[0, -1]].ravel(), small[:, [0, -1]].ravel()])
    for extreme in (small.min(), small.max()):
        apart = np.abs(small - extreme) / (np.ptp(small) + 1e-12)
        # Scatter greys the unexposed part, by an amount that is not known.
        for tolerance in TOLERANCES:
            if np.abs(rim - extreme).min() > tolerance * np.ptp(small):
                continue
            labels = ndimage.label(ndimage.maximum_filter(ndimage.minimum_filter(apart > tolerance, 3), 3))[0]
            largest = labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
            if not 0.25 < largest.mean() < 0.998:
                continue
            hull = _convex_hull(largest)
            if ndimage.binary_fill_holes(largest).sum() > 0.97 * hull.sum() and _is_cut_sharply(apart, hull):
                field &= hull
    return np.ones(image.shape, bool) if field.all() else resized(field, image.shape) > 0.5


def _is_cut_sharply(apart: np.ndarray, hull: np.ndarray) -> bool:
    """A collimator's edge is a step, and what lies behind it is flat. Thick tissue and skin fade."""
    inside, outside = ndimage.minimum_filter(hull, 5), ~ndimage.maximum_filter(hull, 3)
    if not outside.any():
        return False
    inner_rim = inside & ~ndimage.minimum_filter(inside, 3)
    low, high = np.percentile(apart[outside], (5, 95))
    return bool(np.percentile(apart[inner_rim], 90) - high > max(high - low, 0.08))


def _convex_hull(region: np.ndarray) -> np.ndarray:
    points = np.argwhere(region & ~ndimage.binary_erosion(region))[:, ::-1]
    canvas = Image.new("1", region.shape[::-1])
    ImageDraw.Draw(canvas).polygon(points[ConvexHull(points).vertices].ravel().tolist(), fill=1)
    return np.asarray(canvas) > 0

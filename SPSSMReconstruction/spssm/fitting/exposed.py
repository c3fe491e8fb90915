"""The part of a radiograph that the beam reached."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from spssm.fitting.gradients import reduced, resized

GRID = 256


def exposed_field(image: np.ndarray) -> np.ndarray:
    """False outside a round or collimated field.

    What the beam missed is flat, reaches a corner and leaves a convex field. Air round a bone leaves no convex shape.
    """
    small = reduced(image, GRID / max(image.shape)).values
    tolerance = 0.02 * np.ptp(small)
    field = np.ones(small.shape, bool)
    for level in np.unique(small[[0, 0, -1, -1], [0, -1, 0, -1]]):
        if min(level - small.min(), small.max() - level) > 4 * tolerance:
            continue
        labels, count = ndimage.label(ndimage.binary_opening(np.abs(small - level) > tolerance, border_value=1))
        if not count:
            continue
        largest = ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax())
        if not 0.3 < largest.mean() < 0.995:
            continue
        hull = _convex_hull(largest)
        if largest.sum() > 0.96 * hull.sum():
            field &= hull
    return np.ones(image.shape, bool) if field.all() else resized(field, image.shape) > 0.5


def _convex_hull(region: np.ndarray) -> np.ndarray:
    points = np.argwhere(region & ~ndimage.binary_erosion(region))[:, ::-1]
    canvas = Image.new("1", region.shape[::-1])
    ImageDraw.Draw(canvas).polygon(points[ConvexHull(points).vertices].ravel().tolist(), fill=1)
    return np.asarray(canvas) > 0

"""The fitted contours drawn over the radiographs."""

import numpy as np
from PIL import Image, ImageDraw

from spssm.fitting.contours import contour_lines
from spssm.fitting.gradients import reduced
from spssm.fitting.result import Reconstruction

LONGEST_SIDE_PX = 1400


def overlay_picture(result: Reconstruction, view: int) -> np.ndarray:
    """(H, W, 3) uint8: one view with each contour in its segment's colour, and ignored regions in blue."""
    given, camera = result.study.views[view], result.views[view].camera
    small = reduced(given.image, LONGEST_SIDE_PX / max(given.size))
    low, high = np.percentile(small.values[::4, ::4], (0.2, 99.8))
    grey = np.clip((small.values - low) * np.float32(255 / max(high - low, 1e-9)), 0, 255).astype(np.uint8)
    picture = Image.fromarray(grey).convert("RGB")
    if given.ignored is not None:
        tint = Image.fromarray(given.ignored.astype(np.uint8) * 70).resize(picture.size)
        picture.paste((60, 90, 255), mask=tint)
    pen = ImageDraw.Draw(picture)
    for bone, surface, held in result.shown_in(view):
        lines, vertices = contour_lines(surface, camera)
        lines = np.rint(small.cells(lines))
        drawn = held[vertices] & (np.abs(lines) < 2 * LONGEST_SIDE_PX).all(axis=(1, 2))
        colors = [tuple(round(255 * channel) for channel in segment.color) for segment in bone.partition.segments]
        for line, label in zip(
            lines[drawn].reshape(-1, 4).tolist(), bone.partition.labels[vertices[drawn]], strict=True
        ):
            pen.line(line, fill=colors[label], width=1 + (max(picture.size) > 1000))
    return np.asarray(picture)

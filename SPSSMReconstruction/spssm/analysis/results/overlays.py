"""The fitted contours drawn over the radiographs."""

import numpy as np
from PIL import Image
from scipy import ndimage

from spssm.fitting.result import Reconstruction
from spssm.fitting.views.contours import contour_lines
from spssm.fitting.views.exposed import GRID, exposed_field
from spssm.fitting.views.gradients import Raster, reduced, resized

SIDES_PX = (768, 1400)
"""The limits of a picture's longer side."""
GREYS = 64
FLATTENING = 0.7
"""The share of slow changes in brightness, which are mostly soft tissue, that is taken out."""
_IGNORED_TINT = np.array([0.7, 0.8, 1.0]), np.array([0, 10, 70])


def overlay_picture(result: Reconstruction, view: int) -> Image.Image:
    """One view with each contour in its segment's colour, and ignored regions in blue.

    It has a palette, because a third of the bytes takes a third of the time to compress.
    """
    given, camera = result.study.views[view], result.views[view].camera
    zoom = float(np.clip(max(given.size), *SIDES_PX)) / max(given.size)
    size = max(round(given.size[0] * zoom), 1), max(round(given.size[1] * zoom), 1)
    sharp = _at_size(given.image, size)
    coarse = reduced(sharp, GRID / max(size)).values
    small = Raster(coarse, np.divide(coarse.shape[::-1], given.size))
    field = Raster(exposed_field(small.values), small.scale)

    def exposed(pixels: np.ndarray) -> np.ndarray:
        return field.nearest(pixels) & ((pixels > -1) & (pixels < given.size)).all(axis=-1)

    strokes, colors, on_bone = [], [(0.0, 0.0, 0.0)], [np.zeros((0, 2))]
    for bone, surface, held in result.shown_in(view):
        held = held & (bone.seen > 0)
        lines, vertices = contour_lines(surface, camera)
        drawn = held[vertices] & exposed(lines).all(axis=1)
        own = [segment.color for segment in bone.partition.segments]
        colors += [color for color in dict.fromkeys(own) if color not in colors]
        inks = 2 * GREYS + np.array([colors.index(color) for color in own])[bone.partition.labels[vertices[drawn]]]
        strokes.append(((lines[drawn] + 0.5) * zoom - 0.5, inks))
        points = surface.vertices[np.flatnonzero(held)[:: len(held) // 2500 + 1]]
        pixels = camera.project(points[camera.depth(points) > 1])
        on_bone.append(pixels[exposed(pixels)])

    levels = _toned(sharp, small, field.values, np.concatenate(on_bone))
    if given.ignored is not None:
        levels[np.asarray(Image.fromarray(given.ignored).resize(size))] += GREYS
    radius = max(size) / 900
    for lines, inks in strokes:
        _stroke(levels, lines, np.full(len(inks), 2 * GREYS), radius + 0.9)
    for lines, inks in strokes:
        _stroke(levels, lines, inks, radius)
    picture = Image.fromarray(levels)
    picture.putpalette(_palette(np.array(colors)))
    return picture


def _at_size(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A large image is first averaged in whole blocks, which is several times as quick."""
    picture = Image.fromarray(image.astype(np.float32, copy=False))
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=1))


def _toned(sharp: np.ndarray, small: Raster, exposed: np.ndarray, on_bone: np.ndarray) -> np.ndarray:
    """Levels below `GREYS`, spent on the brightness at and round the stored image's pixels `on_bone` (N, 2)."""
    around = on_bone + np.random.default_rng(0).normal(0, 0.025 * GRID / small.scale.max(), on_bone.shape)

    def window(raster: Raster, percent: float) -> tuple[float, float]:
        low, high = np.percentile(raster.nearest(around) if len(around) else raster.values, (percent, 100 - percent))
        return float(low), float(max(high - low, 1e-9))

    low, span = window(small, 1)
    low, span = low - 0.15 * span, 1.3 * span
    coarse = np.clip((small.values - low) / span, 0, 1)
    # What lies outside the field would leave a dark band along its inside, and a halo round it.
    total, share = ndimage.gaussian_filter(np.stack([coarse * exposed, exposed], dtype="f4"), 0.05 * GRID, axes=(1, 2))
    background = FLATTENING * np.where(exposed, total / np.maximum(share, 1e-6), coarse)
    darkest, contrast = window(Raster(coarse - background, small.scale), 0.5)
    gain = 0.8 * GREYS / contrast

    levels = np.clip(sharp, low, low + span, dtype=np.float32)
    levels *= gain / span
    levels -= resized(gain * (background + darkest + low / span) - 0.1 * GREYS, sharp.shape)
    return np.clip(levels, 0, GREYS - 1, out=levels).astype(np.uint8)


def _stroke(canvas: np.ndarray, lines: np.ndarray, inks: np.ndarray, radius: float) -> None:
    """Draw segments (N, 2, 2) with a round pen. Pillow's lines would snap their ends to whole pixels."""
    steps = lines[:, 1] - lines[:, 0]
    counts = np.linalg.norm(steps, axis=1).astype(int) + 1
    owners = np.repeat(np.arange(len(lines)), counts)
    shares = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) / counts[owners]
    x, y = (lines[owners, 0] + shares[:, None] * steps[owners]).T
    reach = np.arange(-int(radius + 0.5), int(radius + 0.5) + 1)[:, None]
    columns, rows = (
        np.rint(centres + reach).clip(0, size - 1) for centres, size in zip((x, y), canvas.shape[::-1], strict=True)
    )
    across, down, point = np.nonzero(((columns - x) ** 2)[:, None] + (rows - y) ** 2 < radius**2)
    canvas[rows[down, point].astype(int), columns[across, point].astype(int)] = inks[owners[point]]


def _palette(colors: np.ndarray) -> bytes:
    """The greys, the same tinted, and then the `colors` (N, 3) at full brightness."""
    greys = np.linspace(0, 255, GREYS)[:, None] * np.ones(3)
    vivid = 255 * colors / np.maximum(colors.max(axis=1, keepdims=True), 1e-3)
    return np.vstack([greys, greys * _IGNORED_TINT[0] + _IGNORED_TINT[1], vivid]).clip(0, 255).astype("u1").tobytes()

"""Round spots in a radiograph, of unknown size and polarity, to a fraction of a pixel."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import expit

from spssm.imaging.study import View

MAX_SPOTS = 8000
SCALES = (1.6, 2.3)
"""Gaussian widths searched at each level of the pyramid, in that level's pixels."""
WINDOW = 1.7
"""The reach of the patch that a disc is fitted to, in radii."""


@dataclass(frozen=True, eq=False)
class Spots:
    pixels: np.ndarray
    radii: np.ndarray
    contrasts: np.ndarray
    """Positive for a spot that is brighter than its surroundings."""
    misfits: np.ndarray
    """What a disc leaves unexplained, as a fraction of the contrast."""

    def __len__(self) -> int:
        return len(self.radii)

    def __getitem__(self, chosen: np.ndarray) -> "Spots":
        return Spots(self.pixels[chosen], self.radii[chosen], self.contrasts[chosen], self.misfits[chosen])


def find_beads(image: np.ndarray) -> Spots:
    """The image's main family of spots: beads, or the holes of a grid. They are 3 to 50 pixels wide per megapixel."""
    spots = find_spots(image, 1.5, 25 * max(1, np.sqrt(image.size) / 1000))
    if not len(spots):
        return spots
    votes = np.abs(spots.contrasts) / (spots.misfits + 0.03) ** 2
    family = np.sign(spots.contrasts) == np.sign(votes @ np.sign(spots.contrasts))
    radius, contrast = (
        np.quantile(values[family], 0.5, weights=votes[family], method="inverted_cdf")
        for values in (spots.radii, np.abs(spots.contrasts))
    )
    return spots[family & (np.abs(np.log2(spots.radii / radius)) < 1.1) & (np.abs(spots.contrasts) > 0.15 * contrast)]


def find_spots(image: np.ndarray, min_radius: float, max_radius: float, max_misfit: float = 0.12) -> Spots:
    """Every round spot with a sharp edge and a radius in this range, strongest first."""
    pyramid: list[np.ndarray] = [np.asarray(image, np.float32)]
    while 2 ** len(pyramid) * SCALES[0] < max_radius and min(pyramid[-1].shape) >= 32:
        even = pyramid[-1][: pyramid[-1].shape[0] // 2 * 2, : pyramid[-1].shape[1] // 2 * 2]
        pyramid.append((even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4)
    seeds = np.concatenate(
        [np.empty((0, 4))]
        + [
            _blobs(layer, scale, 2**level)
            for level, layer in enumerate(pyramid)
            for scale in SCALES
            if layer.size < 5e6 and 2**level * scale * 2.5 > min_radius
        ]
    )
    seeds = seeds[np.argsort(-np.abs(seeds[:, 3]), kind="stable")[: 4 * MAX_SPOTS]]
    seeds = seeds[_unrivalled(seeds[:, :2], seeds[:, 2], seeds[:, 3])][:MAX_SPOTS]
    spots = _fit_discs(pyramid, seeds[:, :2], seeds[:, 2])
    spots = spots[(spots.misfits < 2 * max_misfit) & (spots.radii > 0.7 * min_radius)]
    spots = _fit_discs(pyramid, spots.pixels, spots.radii)
    margin = np.minimum(spots.pixels, np.array(image.shape[::-1]) - 1 - spots.pixels).min(axis=1)
    sized = (spots.radii >= min_radius) & (spots.radii <= max_radius)
    spots = spots[(spots.misfits < max_misfit) & sized & (margin > 1.2 * spots.radii)]
    return spots[_unrivalled(spots.pixels, spots.radii, spots.contrasts)]


def covered(view: View, pixels: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """What the view ignores, together with these spots and the blur round them."""
    size, mask = view.size, np.zeros(view.image.shape, bool) if view.ignored is None else view.ignored.copy()
    for (column, row), reach in zip(pixels, 1.1 * radii + 2.5, strict=True):
        rows = np.arange(max(int(row - reach), 0), min(int(row + reach) + 2, size[1]))
        columns = np.arange(max(int(column - reach), 0), min(int(column + reach) + 2, size[0]))
        mask[np.ix_(rows, columns)] |= np.hypot(columns - column, rows[:, None] - row) <= reach
    return mask


def _blobs(layer: np.ndarray, scale: float, step: int) -> np.ndarray:
    """Rows of column, row, radius and signed strength: peaks of the lesser curvature, which edges and wires lack."""
    smooth = ndimage.gaussian_filter(layer, scale, truncate=3)
    twice = 2 * smooth[1:-1, 1:-1]
    across, down = smooth[1:-1, 2:] + smooth[1:-1, :-2] - twice, smooth[2:, 1:-1] + smooth[:-2, 1:-1] - twice
    twist = (smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]) / 2
    bulge = across + down
    strength = np.abs(bulge) - np.sqrt((across - down) ** 2 + twist**2)
    lively = np.abs(twist[::5, ::5][twist[::5, ::5] != 0])
    if not lively.size:
        return np.empty((0, 4))
    # Where spots fill the image, as on a grid, the median measures them and not the noise.
    floor = max(min(5 * np.median(lively), 0.3 * np.quantile(strength[::3, ::3], 0.999)), 0.03 * strength.max())
    rows, columns = np.nonzero(strength[1:-1, 1:-1] > floor)
    rows, columns = rows + 1, columns + 1
    for shift_down, shift_across in np.ndindex(3, 3):
        peak = strength[rows, columns] >= strength[rows + shift_down - 1, columns + shift_across - 1]
        rows, columns = rows[peak], columns[peak]
    pixels = (np.column_stack([columns, rows]) + 1.5) * step - 0.5
    signed = -np.sign(bulge[rows, columns]) * strength[rows, columns] * scale**2
    return np.column_stack([pixels, np.full(len(rows), np.sqrt(2) * scale * step), signed])


def _unrivalled(pixels: np.ndarray, radii: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Which spots share their place with no earlier spot of the same sign."""
    if len(pixels) < 2:
        return np.ones(len(pixels), bool)
    distances, others = KDTree(pixels).query(pixels, min(8, len(pixels)))
    same = (distances < np.maximum(radii[:, None], radii[others])) & (strengths[:, None] * strengths[others] > 0)
    return ~(same & (others < np.arange(len(pixels))[:, None])).any(axis=1)


def _fit_discs(pyramid: list[np.ndarray], pixels: np.ndarray, radii: np.ndarray) -> Spots:
    """Gauss-Newton, for all spots at once, of a domed disc with a soft edge on a sloping background."""
    lattice = np.mgrid[-8:9, -8:9].reshape(2, -1).T * (WINDOW / 8)
    x, y = lattice[np.linalg.norm(lattice, axis=1) <= WINDOW + 1e-6].T.astype(np.float32)
    patches = np.empty((len(radii), len(x)), np.float32)
    levels = np.clip(np.log2(radii / 4).astype(int), 0, len(pyramid) - 1)
    for level in np.unique(levels):
        these = levels == level
        places = pixels[these].T[::-1, :, None] + radii[these, None] * np.array([y, x])[:, None]
        patches[these] = ndimage.map_coordinates(
            pyramid[level], (places + 0.5) / 2**level - 0.5, order=1, mode="nearest"
        )
    patches -= patches.mean(axis=1, keepdims=True)
    patches /= (spread := patches.std(axis=1, keepdims=True) + 1e-20)

    shape = np.tile(np.array([0, 0, 1, 0.12], np.float32), (len(radii), 1))  # centre, radius, edge softness
    design = np.empty((len(radii), 9, len(x)), np.float32)
    design[:, 2], design[:, 3], design[:, 4] = 1, x, y
    for _ in range(5):
        across, down = x - shape[:, :1], y - shape[:, 1:2]
        distance = np.sqrt(across**2 + down**2 + 1e-6)
        inside = (shape[:, 2:3] - distance) / shape[:, 3:]
        design[:, 0] = disc = expit(inside)
        design[:, 1] = disc * (distance**2 - 0.5)
        weights = _solve(design[:, :5], patches, 1e-3)
        residual = patches - (weights[:, None] @ design[:, :5])[:, 0]
        edge = (weights[:, :1] + weights[:, 1:2] * (distance**2 - 0.5)) * disc * (1 - disc) / shape[:, 3:]
        outward = edge / distance - 2 * weights[:, 1:2] * disc
        design[:, 5], design[:, 6], design[:, 7], design[:, 8] = outward * across, outward * down, edge, -edge * inside
        step = np.clip(_solve(design, residual, 0.1)[:, 5:], -0.25, 0.25)
        shape = np.clip(shape + step, [-0.7, -0.7, 0.4, 0.04], [0.7, 0.7, 1.5, 0.3]).astype(np.float32)
    misfits = residual.std(axis=1) / (np.abs(weights[:, 0]) + 1e-9)
    misfits[shape[:, 3] > 0.299] *= 2  # a smudge, or the texture of bone
    return Spots(pixels + radii[:, None] * shape[:, :2], radii * shape[:, 2], weights[:, 0] * spread[:, 0], misfits)


def _solve(design: np.ndarray, values: np.ndarray, damping: float) -> np.ndarray:
    normal = (design @ design.transpose(0, 2, 1)).astype(float) + damping * np.eye(design.shape[1])
    return np.linalg.solve(normal, design @ values[..., None])[..., 0].astype(np.float32)

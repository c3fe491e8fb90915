"""How well the projected bone agrees with the shading inside its outline.

The bone is a dense shell round a spongy core. Image and projection are compared after a band-pass, which removes
soft tissue, and with gains that vary slowly over the image, which remove the tone curve and the bone's density.
Moving a vertex along its normal adds its area's worth of bone at its pixel, so derivatives are sparse.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy import ndimage, sparse

from spssm.fitting.solving.problem import Fit, Sighting
from spssm.fitting.views.canvas import Canvas
from spssm.imaging.camera import Camera
from spssm.imaging.mesh_projector import thickness
from spssm.shape.surface import Surface

CELL_MM = 1.0
MARGIN_MM = 6.0
BAND_CELLS = (1.0, 2.0)
"""The band-pass keeps what the first of these Gaussians leaves and a second one then removes."""
GAIN_CELLS = 20.0
"""Gains vary over about this distance."""
INDEPENDENT_SHARE = 0.12
"""What a pixel counts for, since its neighbours repeat its errors."""
CLEAR_OF_SOURCE_MM = 20.0
CORE_SHARE = 0.2
"""The spongy core's attenuation as a share of the cortex's, before the image says otherwise."""


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of a view round one bone, undistorted, on a grid of `CELL_MM`."""

    sighting: Sighting
    camera: Camera
    """Projects onto the grid."""
    detail: np.ndarray
    """The band-passed image, with bone bright."""
    usable: np.ndarray


@dataclass(frozen=True, eq=False)
class Shell:
    """The two faces of a bone's cortex in the model's frame, and their pose in the world."""

    outer: Surface
    inner: Surface
    pose: np.ndarray

    def lies_before(self, camera: Camera) -> bool:
        """Near a source, the far end of a slanting bone can lie behind it, where nothing can be projected."""
        return bool(Camera(camera.projection @ self.pose).depth(self.outer.vertices).min() > CLEAR_OF_SOURCE_MM)

    def paths(self, projection: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        camera = Camera(projection @ self.pose)
        return np.array([thickness(surface, camera, size) for surface in (self.outer, self.inner)], np.float32)


@dataclass(frozen=True, eq=False)
class Shading:
    """A patch's linearised least squares: weights · (residual − band_pass(by_surface · d + by_cortex · t))².

    d and t are the vertices' outward moves and their gains in cortex thickness, in mm.
    """

    patch: Patch
    projected: np.ndarray
    """The band-passed bone."""
    residual: np.ndarray
    weights: np.ndarray
    by_surface: sparse.csc_array
    by_cortex: sparse.csc_array

    def weighted(self, image: np.ndarray) -> np.ndarray:
        """weights · image, less what a change of gain would explain, since that says nothing of the shape.

        It takes the gain out of the normal equations, so that a step in thickness need not wait for the gain to follow.
        """
        gain = _smoothed(
            _smoothed(self.weights * self.projected * image, GAIN_CELLS / 3) / self._energy, GAIN_CELLS / 3
        )
        return self.weights * (image - gain * self.projected)

    @cached_property
    def _energy(self) -> np.ndarray:
        energy = _smoothed(self.weights * self.projected**2, GAIN_CELLS / 3)
        return energy + 0.1 * energy.mean() + 1e-12


def band_pass(values: np.ndarray) -> np.ndarray:
    """Its own transpose."""
    fine = _smoothed(values, BAND_CELLS[0])
    return fine - _smoothed(fine, BAND_CELLS[1])


def cut_patch(fit: Fit, sighting: Sighting) -> Patch | None:
    view, camera, contour = sighting.view, fit.camera(sighting.view), fit.contour(sighting)
    if len(contour) < 30:
        return None
    cell = CELL_MM * camera.focal_px / np.median(camera.depth(contour.points))
    canvas = Canvas.over(camera.undistort(contour.pixels), camera, cell, MARGIN_MM / CELL_MM)
    stored = camera.distort(canvas.pixels(_halves(canvas.size)))
    cells = view.image.cells(stored)
    grey = ndimage.map_coordinates(view.image.values, (cells[..., 1], cells[..., 0]), order=1, mode="nearest")
    usable = ndimage.minimum_filter(view.usable_for(sighting.bone).nearest(stored[::2, ::2]), 11, mode="constant")
    grey = _paired(grey) * view.polarity
    return Patch(sighting, canvas.camera, band_pass(grey - grey.mean()), usable)


def linearised(patch: Patch, own: Shell, others: list[Shell], shown: np.ndarray) -> Shading | None:
    """The view shows the vertices `shown` (V,) of `own`, and `others` may overlap it. None if too little shows."""
    if not own.lies_before(patch.camera):
        return None
    height, width = patch.detail.shape
    doubled = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]]) @ patch.camera.projection
    paths = np.array(
        [shell.paths(doubled, (2 * width, 2 * height)) for shell in (own, *others) if shell.lies_before(patch.camera)]
    )
    splat = partial(_splat, Camera(patch.camera.projection @ own.pose), (height, width))
    outer, inner = map(_paired, paths.sum(axis=0))
    bone, core = band_pass(outer - (1 - CORE_SHARE) * inner), band_pass(CORE_SHARE * inner)
    inside = patch.usable & ndimage.maximum_filter(paths[0, 0, ::2, ::2] > 0, 5)
    weights = inside.astype(np.float32)
    if not shown.all():
        weights *= _smoothed(splat(own.outer, ~shown).sum(axis=1).reshape(weights.shape), 2.3) == 0
    counted = weights > 0
    if counted.sum() < 100:
        return None
    # Sharp rims never match exactly, since the cortex's profile is not known.
    rims, blurring = 0.25**2 * _smoothed(bone**2, 1.15), ndimage.laplace(bone)
    for _ in range(2):
        gain, core_gain = _local_gains(patch.detail, bone, core, weights)
        residual = patch.detail / gain - bone - core_gain * core
        # A blur that the projection lacks would pass for an edge that lies further in.
        blur = np.sum(weights * blurring * residual) / (np.sum(weights * blurring**2) + 1e-12)
        bone, residual = bone + blur * blurring, residual - blur * blurring
        # Texture sets the floor. Where another bone or a wire crosses, the residual itself does.
        floor = 2 * max(np.median(residual[counted] ** 2), 0.03**2)
        weights = counted / (floor + rims + _smoothed(residual**2, 2.0))
    core_share = CORE_SHARE * (1 + np.median(core_gain[counted]))
    hollow = splat(own.inner, shown * (1 - core_share))
    weights = (weights * INDEPENDENT_SHARE).astype(np.float32)
    return Shading(patch, bone, residual, weights, splat(own.outer, shown) - hollow, hollow)


def _local_gains(
    image: np.ndarray, bone: np.ndarray, core: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """image ≈ gain · (bone + core_gain · core) round each pixel, drawn to the patch's overall gain."""
    bb, ib = (_smoothed(weights * each, GAIN_CELLS) for each in (bone * bone, image * bone))
    overall, slack = max(ib.sum() / bb.sum(), 1e-9), 0.1 * bb.mean()
    gain = np.clip((ib + slack * overall) / (bb + slack), overall / 4, overall * 4)
    cc, rc = (_smoothed(weights * each, GAIN_CELLS) for each in (core * core, (image / gain - bone) * core))
    return gain, np.clip(rc / (cc + 0.3 * cc.mean() + 1e-12), -1, 1 / CORE_SHARE - 1)


def _splat(camera: Camera, shape: tuple[int, int], surface: Surface, shares: np.ndarray) -> sparse.csc_array:
    """(pixels, V): the path in mm that moving each vertex outwards by a mm adds, spread bilinearly."""
    height, width = shape
    pixels = camera.project(surface.vertices)
    amounts = shares * surface.vertex_areas * (camera.focal_px / camera.depth(surface.vertices)) ** 2
    used = (amounts != 0) & ((pixels >= 0) & (pixels < (width - 1, height - 1))).all(axis=1)
    corner = pixels[used].astype(np.int32)
    across, down = (pixels[used] - corner).T
    values = np.column_stack([(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down])
    rows = (corner @ (1, width))[:, None] + (0, 1, width, width + 1)
    entries = (values * amounts[used, None]).astype(np.float32).ravel(), rows.ravel(), np.append(0, 4 * used.cumsum())
    return sparse.csc_array(entries, shape=(height * width, len(used)))


def _smoothed(values: np.ndarray, cells: float) -> np.ndarray:
    """By a Gaussian. Patches are so small that two matrix products beat the filter several times over."""
    height, width = values.shape
    return _gaussian(height, cells) @ values.astype(np.float32, copy=False) @ _gaussian(width, cells)


@lru_cache(maxsize=256)
def _gaussian(length: int, cells: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), cells, mode="constant", truncate=2.75)


def _halves(size: tuple[int, int]) -> np.ndarray:
    """(2H, 2W, 2): the centres of each cell's four quarters."""
    return np.stack(np.meshgrid(*(np.arange(2 * length) / 2 - 0.25 for length in size)), axis=-1)


def _paired(values: np.ndarray) -> np.ndarray:
    return (values[::2, ::2] + values[1::2, ::2] + values[::2, 1::2] + values[1::2, 1::2]) / 4

"""A radiograph's gradients in units of the local noise, whatever its tone curve and soft tissue."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage

WORKING_MM = 0.4
"""Finer images are reduced to this pixel size at the bone."""


@dataclass(frozen=True, eq=False)
class Raster:
    """Values on a coarser grid over the same image."""

    values: np.ndarray
    scale: np.ndarray
    """Grid cells per stored pixel, across and down."""

    def cells(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels + 0.5) * self.scale - 0.5

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        return (cells + 0.5) / self.scale - 0.5

    def nearest(self, pixels: np.ndarray) -> np.ndarray:
        """Values at stored pixels (..., 2). Points off the image get the border's."""
        column, row = np.moveaxis(np.clip(self.cells(pixels) + 0.5, 0, np.array(self.values.shape[::-1]) - 1), -1, 0)
        return self.values[row.astype(int), column.astype(int)]


def resized(
    values: np.ndarray, shape: tuple[int, ...], resample: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32, copy=False)).resize((shape[1], shape[0]), resample))


def reduced(values: np.ndarray, factor: float) -> Raster:
    shape = np.maximum(np.round(np.array(values.shape) * min(factor, 1)), 8).astype(int)
    return Raster(resized(values, tuple(shape)), (shape / values.shape)[::-1])


def interpolate(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Bilinear samples of a complex image at cells given as column + i row."""
    height, width = values.shape
    across, down = np.clip(cells.real, 0, width - 1.001), np.clip(cells.imag, 0, height - 1.001)
    left, top = np.floor(across), np.floor(down)
    across, down = across - left, down - top
    index, flat = top.astype(np.intp) * width + left.astype(np.intp), values.ravel()
    upper, lower = flat.take(index), flat[width:].take(index)
    upper += across * (flat[1:].take(index) - upper)
    lower += across * (flat[width + 1 :].take(index) - lower)
    return upper + down * (lower - upper)


def running_median(values: np.ndarray, size: int) -> np.ndarray:
    """Along rows and then columns, which is near a square median and far quicker."""
    for _ in range(2):
        windows = sliding_window_view(np.pad(values, ((0, 0), (size // 2,) * 2), "reflect"), size, axis=1)
        values = np.sort(windows)[..., size // 2].T
    return values


def edge_field(image: np.ndarray, usable: np.ndarray, cell_mm: float, blur_mm: float) -> np.ndarray:
    """Complex gradients (∂column + i ∂row), less the slope of the soft tissue, over the local noise and texture."""
    smooth = ndimage.gaussian_filter(image, max(blur_mm / cell_mm, 0.5), mode="nearest", truncate=3)
    slopes = np.gradient(smooth)[::-1]
    sparse_shape = tuple(np.maximum(np.round(np.array(image.shape) * cell_mm / 1.6), 8).astype(int))
    energy = np.zeros(sparse_shape, np.float32)
    for slope in slopes:
        samples = resized(slope, sparse_shape, Image.Resampling.NEAREST)
        trend = running_median(samples, 7)
        slope -= resized(trend, image.shape)
        energy += (samples - trend) ** 2
    noise = np.sqrt(ndimage.uniform_filter(running_median(energy, 7), 3).clip(0))
    # Saturated air has no noise: there, the floor keeps specks from counting as edges.
    floor = 0.5 * np.percentile(noise, 60) + 0.002 * np.sqrt(np.percentile(energy, 99.8)) + 1e-12
    gain = resized(1 / np.hypot(noise, floor), image.shape) * usable
    field = np.empty(image.shape, np.complex64)
    field.real, field.imag = slopes[0] * gain, slopes[1] * gain
    return field

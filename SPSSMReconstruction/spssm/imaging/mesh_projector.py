"""Path lengths of X-rays through closed meshes.

A ray's length inside a closed mesh is the sum of the distances at which it leaves minus those at which it enters. So
triangles are rasterised in any order, with no depth sorting, and their signed depths are added up.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from spssm.errors import InputError
from spssm.imaging.camera import Camera
from spssm.shape.surface import Surface

CORTEX_PER_MM = 0.05
SPONGY_PER_MM = 0.01
THIN_CORTEX_MM = 0.9
SHAFT_CORTEX_MM = 5.5


def thickness(surface: Surface, camera: Camera, size: tuple[int, int]) -> np.ndarray:
    """[row, column]: millimetres inside `surface` of the ray through each pixel's centre, and exactly zero beside it.

    `size` is (width, height). With a distorted camera, values are interpolated from rays half a pixel apart.
    """
    if not camera.distortion:
        return _pinhole_thickness(surface, camera.projection, size)
    to_grid, grid_size, places = _undistorted_grid(camera, size)
    fine = _pinhole_thickness(surface, to_grid @ camera.projection, grid_size)
    inside = ndimage.map_coordinates(fine, places, order=0) > 0
    return inside * ndimage.map_coordinates(fine, places, order=1)


def spongy_core(bone: Surface) -> Surface:
    """The inner face of a long bone's cortex, which is thick where the bone is slender and thin at its ends."""
    centred = bone.vertices - bone.centroid
    axis = np.linalg.eigh((centred.T * bone.vertex_areas) @ centred)[1][:, -1]
    heights = centred @ axis - (centred @ axis).min()
    slab_mm = 5.0
    slabs = (heights / slab_mm).astype(int)
    girths = ndimage.maximum_filter1d(np.bincount(slabs, bone.vertex_areas), 7)
    slab_extra = np.interp(girths / girths.min(), (1.1, 1.6), (SHAFT_CORTEX_MM - THIN_CORTEX_MM, 0))
    extra = np.interp(heights / slab_mm - 0.5, np.arange(len(girths)), ndimage.gaussian_filter1d(slab_extra, 4))
    # The shaft's share lies across the axis, so that a broken end gets no thick lid.
    across = bone.normals - np.outer(bone.normals @ axis, axis)
    return bone.with_vertices(bone.vertices - THIN_CORTEX_MM * bone.normals - extra[:, None] * across)


def shell_attenuation(outer_mm: np.ndarray, core_mm: np.ndarray) -> np.ndarray:
    """Line integrals of a dense shell round a spongy core, from the `thickness` of a bone and of its `spongy_core`."""
    return CORTEX_PER_MM * outer_mm - (CORTEX_PER_MM - SPONGY_PER_MM) * np.minimum(core_mm, outer_mm)


@lru_cache(maxsize=8)
def _undistorted_grid(camera: Camera, size: tuple[int, int]) -> tuple[np.ndarray, tuple[int, int], np.ndarray]:
    """A finer pinhole grid over a distorted image: the matrix to it, its size, and each pixel's (row, column) on it."""
    places = np.moveaxis(2 * camera.undistort(np.indices(size, float).T), -1, 0)
    low = np.floor(places.min(axis=(1, 2)))
    width, height = (places.max(axis=(1, 2)) - low + 2).astype(int)
    return np.array([[2, 0, -low[0]], [0, 2, -low[1]], [0, 0, 1]]), (width, height), (places - low[:, None, None])[::-1]


def _pinhole_thickness(surface: Surface, projection: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    width, height = size
    scaled = projection[:, :3] @ surface.vertices.T + projection[:, 3:]
    if not scaled[2].min() > 0:
        raise InputError("the surface reaches behind the X-ray source")
    # Unlike depth, its inverse is linear in the pixel across a triangle.
    nearness = 1 / scaled[2]
    rows, starts, counts, first, slopes = _spans(scaled[0] * nearness, scaled[1] * nearness, nearness, surface, size)
    spans, steps = _expanded(counts)
    depths = 1 / (first.take(spans) + slopes.take(spans) * steps)
    summed = np.bincount((rows * width + starts).take(spans) + steps, depths, width * height).astype(float, copy=False)
    hit = np.flatnonzero(summed != 0)
    hit_rows = hit // width
    inverse = np.linalg.inv(projection[:, :3])
    per_depth = np.sqrt(sum((a * (hit - hit_rows * width) + b * hit_rows + c) ** 2 for a, b, c in inverse))
    summed[hit] = np.maximum(summed[hit] * per_depth * np.sign(np.linalg.det(inverse)), 0)
    return summed.reshape(height, width)


def _spans(
    x: np.ndarray, y: np.ndarray, nearness: np.ndarray, surface: Surface, size: tuple[int, int]
) -> tuple[np.ndarray, ...]:
    """Each run of pixels in a triangle: row, first column, length, and signed nearness at the first and per column.

    Runs are half-open, and both triangles on an edge find its crossing by the same arithmetic, so no pixel is
    missed or counted twice.
    """
    next_rows = np.ceil(y).clip(0, size[1]).astype(np.intp)
    a, b, c = surface.triangles.T
    row_a, row_b, row_c = next_rows.take(a), next_rows.take(b), next_rows.take(c)
    first_rows = np.minimum(np.minimum(row_a, row_b), row_c)
    owners, rows = _expanded(np.maximum(np.maximum(row_a, row_b), row_c) - first_rows)
    rows += first_rows.take(owners)
    a, b, c = a.take(owners), b.take(owners), c.take(owners)
    below_a, below_b, below_c = (corner_rows.take(owners) > rows for corner_rows in (row_a, row_b, row_c))

    def crossing(upper: np.ndarray, lower: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        top, left, near = y.take(upper), x.take(upper), nearness.take(upper)
        share = (rows - top) / (y.take(lower) - top)
        return left + share * (x.take(lower) - left), near + share * (nearness.take(lower) - near)

    def edge(on_ab: np.ndarray, on_bc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return c + on_ab * (a - c) + on_bc * (b - c), a + on_ab * (b - a) + on_bc * (c - a)

    # Going round a triangle, one edge crosses the row downwards and one upwards.
    down_x, down_near = crossing(*edge(below_a < below_b, below_b < below_c))
    up_x, up_near = crossing(*edge(below_a > below_b, below_b > below_c)[::-1])
    down, up = (np.ceil(column).clip(0, size[0]).astype(np.intp) for column in (down_x, up_x))
    starts, signs = np.minimum(down, up), np.sign(down - up)
    slopes = (down_near - up_near) / (down_x - up_x + (down_x == up_x))
    return rows, starts, np.abs(down - up), signs * (up_near + slopes * (starts - up_x)), signs * slopes


def _expanded(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each item's run, and its place in that run."""
    runs = np.repeat(np.arange(len(counts)), counts)
    return runs, np.arange(len(runs)) - (np.cumsum(counts) - counts).take(runs)

"""Line integrals through voxel volumes.

Rays are sampled where they cross each slice of the volume. Rays whose slopes form a regular grid cross every slice in
a scaled and shifted copy of that grid, so interpolation is one sparse product per slice axis (perspective shear-warp).
The pixels are then read off the grid of slopes, which is as fine as they are.
"""

from functools import lru_cache

import numpy as np
from scipy import ndimage, sparse

from spssm.imaging.camera import Camera

SLICES_AT_ONCE = 16


def line_integrals(voxels: np.ndarray, index_to_world: np.ndarray, camera: Camera, size: tuple[int, int]) -> np.ndarray:
    """[row, column]: ∫ value d(mm) from the source through each pixel. Outside the volume the value is zero.

    `index_to_world` (4, 4) takes (i, j, k, 1) of `voxels[k, j, i]` to mm, as in ITK and Slicer.
    """
    to_index = np.linalg.inv(index_to_world)[2::-1]
    source = to_index @ np.append(camera.source, 1)
    directions = to_index[:, :3].astype(np.float32) @ pixel_rays(camera, size)
    spacings = 1 / np.linalg.norm(to_index[:, :3], axis=1)
    sums = np.zeros(directions.shape[1], np.float32)
    # Slices that face the central ray serve all rays but those that cross them very obliquely.
    facing = np.abs(directions)
    waiting = np.ones(len(sums), bool)
    for axis in np.argsort(-facing[:, :: max(len(sums) // 999, 1)].mean(axis=1)):
        order = [axis, *(other for other in range(3) if other != axis)]
        served = waiting & (2 * facing[axis] >= np.maximum(facing[order[1]], facing[order[2]]))
        waiting &= ~served
        for sign in (1, -1):
            rays = np.flatnonzero(served & (sign * directions[axis] > 0))
            if len(rays):
                forward = facing[axis].take(rays)
                slopes = np.array([directions[other].take(rays) / forward for other in order[1:]])
                steps = spacings[axis] / spacings[order[1:]] / camera.focal_px
                sums[rays] = _slice_sums(voxels.transpose(order), source[order], sign, slopes, steps) / forward
    return sums.reshape(size[::-1])


@lru_cache(maxsize=2)
def pixel_rays(camera: Camera, size: tuple[int, int]) -> np.ndarray:
    """(3, N): unit directions through all pixels, row by row."""
    return np.ascontiguousarray(
        camera.rays(np.ascontiguousarray(np.indices(size, float).T)).reshape(-1, 3).T, np.float32
    )


def _slice_sums(slices: np.ndarray, source: np.ndarray, sign: int, slopes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Sums over the slices ahead of the source, for rays that move `slopes` (2, N) voxels sideways per slice."""
    sums = np.zeros(slopes.shape[1], np.float32)
    distances = sign * (np.arange(len(slices)) - source[0])
    ahead = np.flatnonzero(distances > 0)
    if not len(ahead):
        return sums
    borders = np.array([(-1, -1), slices.shape[1:]]) - source[1:]
    reach = np.concatenate([borders / distances[ahead[0]], borders / distances[ahead[-1]]])
    low, high = np.maximum(reach.min(axis=0), slopes.min(axis=1)), np.minimum(reach.max(axis=0), slopes.max(axis=1))
    if (low > high).any():
        return sums
    first, second = (
        np.arange(start, stop + 2 * step, step) for start, stop, step in zip(low, high, steps, strict=True)
    )
    grid = np.zeros((len(second), len(first)), np.float32)
    for start in range(ahead[0], ahead[-1] + 1, SLICES_AT_ONCE):
        chosen = slice(start, min(start + SLICES_AT_ONCE, ahead[-1] + 1))
        block = np.ascontiguousarray(slices[chosen], np.float32)
        count, rows, columns = block.shape
        row_weights = _interpolation(source[1] + np.outer(first, distances[chosen]), rows, summed=False)
        resampled = (row_weights @ block.reshape(-1, columns)).reshape(len(first), count * columns)
        column_weights = _interpolation(source[2] + np.outer(second, distances[chosen]), columns, summed=True)
        grid += column_weights @ np.ascontiguousarray(resampled.T)
    seen = np.flatnonzero(((slopes >= low[:, None]) & (slopes <= high[:, None])).all(axis=0))
    places = (slopes.take(seen, axis=1) - low[:, None]) / steps[:, None]
    sums[seen] = ndimage.map_coordinates(grid, places[::-1], order=1)
    return sums


def _interpolation(places: np.ndarray, length: int, summed: bool) -> sparse.csr_array:
    """Linear weights for `places` (rays, slices) in slices of this length laid end to end.

    There is a row per ray and slice, or per ray if the slices are `summed`.
    """
    before = np.floor(places)
    indices = np.stack([before, before + 1], axis=-1).astype(np.int32)
    weights = np.stack([before + 1 - places, places - before], axis=-1).astype(np.float32)
    weights *= (indices >= 0) & (indices < length)
    indices = indices.clip(0, length - 1) + length * np.arange(places.shape[1], dtype=np.int32)[:, None]
    starts = np.arange(0, indices.size + 1, 2 * places.shape[1] if summed else 2, dtype=np.int32)
    shape = len(starts) - 1, length * places.shape[1]
    matrix = sparse.csr_array((weights.ravel(), indices.ravel(), starts), shape=shape)
    matrix.eliminate_zeros()
    return matrix

"""Bones and soft tissue as voxels of attenuation per mm, made from signed distances (negative inside)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from spssm.rigid import make_pose
from spssm.shape.surface import Surface

WATER_PER_MM = 0.018


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray
    index_to_world: np.ndarray

    def moved(self, pose):
        return replace(self, index_to_world=pose @ self.index_to_world)


@dataclass(frozen=True)
class Density:
    """Attenuations are per mm, above that of the soft tissue that the bone displaces."""

    cortex: float
    spongy: float
    thin_mm: float
    shaft_mm: float

    @classmethod
    def random(cls, rng):
        return cls(*rng.uniform((0.045, 0.008, 0.8, 4.5), (0.065, 0.013, 1.4, 7.0)).tolist())


class Grid:
    """A box of voxels indexed [z, y, x], and simple solids in it."""

    def __init__(self, low, high, spacing):
        self.low, self.spacing = np.asarray(low, float), spacing
        counts = np.ceil((np.asarray(high) - self.low) / spacing).astype(int) + 1
        self.shape = tuple(counts[::-1])
        x, y, z = (np.float32(start + spacing * np.arange(n)) for start, n in zip(self.low, counts, strict=True))
        self.axes = x[None, None, :], y[None, :, None], z[:, None, None]

    def offsets(self, point):
        return [axis - float(value) for axis, value in zip(self.axes, point, strict=True)]

    def ellipsoid(self, centre, radii):
        scaled = sum((offset / float(radius)) ** 2 for offset, radius in zip(self.offsets(centre), radii, strict=True))
        return (np.sqrt(scaled) - 1) * float(min(radii))

    def rod(self, start, end, start_radius, end_radius):
        offsets, along = self.offsets(start), np.subtract(end, start, dtype=float)
        height = sum(offset * float(part) for offset, part in zip(offsets, along / (along @ along), strict=True))
        share = height.clip(0, 1)
        squared = sum(offset**2 for offset in offsets) + share * (share - 2 * height) * float(along @ along)
        return np.sqrt(np.maximum(squared, 0)) - float(start_radius) - share * float(end_radius - start_radius)

    def lumps(self, rng, size_mm):
        """A smooth random field of about unit size."""
        field = rng.standard_normal([int(count * self.spacing / size_mm) + 4 for count in self.shape])
        for axis, count in enumerate(self.shape):
            gaps = np.arange(count)[:, None] * self.spacing / size_mm + 1 - np.arange(field.shape[axis])
            field = np.moveaxis(np.tensordot(np.exp(-(gaps**2)), field, (1, axis)), 0, axis)
        return np.ascontiguousarray(0.7 * field, np.float32)

    def distance_to(self, surface: Surface):
        """To the tangent plane near the surface, and to the nearest point elsewhere."""
        points, normals = _dense_samples(surface, self.spacing)
        cells = np.rint((points - self.low) / self.spacing).astype(int)[:, ::-1]
        within = np.flatnonzero(((cells >= 0) & (cells < self.shape)).all(axis=1))
        owners = np.full(self.shape, -1, np.int32)
        owners[tuple(cells[within].T)] = within
        nearest = owners[tuple(ndimage.distance_transform_edt(owners < 0, return_distances=False, return_indices=True))]
        offsets = [axis - np.float32(column).take(nearest) for axis, column in zip(self.axes, points.T, strict=True)]
        height = sum(
            offset * np.float32(column).take(nearest) for offset, column in zip(offsets, normals.T, strict=True)
        )
        length = np.sqrt(sum(offset**2 for offset in offsets))
        regions = ndimage.label(length > 1.6 * self.spacing)[0]
        sides = np.float32(np.sign(np.bincount(regions.ravel(), np.sign(height).ravel())))
        assert set(sides[1:]) >= {-1, 1}, "the samples do not part the inside from the outside"
        return np.where(regions > 0, sides.take(regions) * length, height)

    def volume(self, voxels, division=1):
        return Volume(voxels, make_pose(np.eye(3) * self.spacing / division, self.low))

    def bone(self, distance, shaft, density, rng):
        """At half this grid's spacing. `shaft` is one where the cortex is thickest and marrow fills the bone."""
        cortex_mm = density.thin_mm + shaft * (density.shaft_mm - density.thin_mm)
        cortex_mm = cortex_mm * (1 + 0.1 * self.lumps(rng, 22))
        spongy = density.spongy * (1 - shaft) * (1 + 0.2 * self.lumps(rng, 12) + 0.2 * self.lumps(rng, 3))
        inside, core = (_share_inside(_halved(field), self.spacing / 2) for field in (distance, distance + cortex_mm))
        struts = _halved(spongy) * (2 * rng.random(core.shape, np.float32))
        return self.volume(density.cortex * (inside - core) + core * struts, 2)

    def flesh(self, distance, rng):
        """Muscle under a layer of fat."""
        distance = distance + 1.5 * self.lumps(rng, 50)
        muscle = _share_inside(distance + 12 + 3 * self.lumps(rng, 35), 2 * self.spacing)
        return self.volume(WATER_PER_MM * (0.88 * _share_inside(distance, 1.5 * self.spacing) + 0.12 * muscle))


def blended(solids, radius_mm):
    """The union of solids, with its creases filled."""
    union = solids[0]
    for solid in solids[1:]:
        union = np.minimum(union, solid) - np.maximum(radius_mm - np.abs(union - solid), 0) ** 2 / (4 * radius_mm)
    return union


def long_bone(surface, density, rng, between=(-np.inf, np.inf)):
    """An upright femur or tibia, or the part `between` two values of z."""
    low, high = surface.vertices.min(axis=0) - 4, surface.vertices.max(axis=0) + 4
    bottom, top = low[2], high[2]
    low[2], high[2] = max(bottom, between[0]), min(top, between[1])
    grid = Grid(low, high, 1.4)
    from_end = np.minimum(grid.axes[2] - bottom, top - grid.axes[2]) / (top - bottom)
    ramp = np.float32(np.clip((from_end - 0.1) / 0.22, 0, 1))
    return grid.bone(grid.distance_to(surface), ramp * ramp * (3 - 2 * ramp), density, rng)


def beyond_plane(volume, point, normal):
    """The part of an unturned volume on the side of the plane that `normal` points to."""
    spacing, low = volume.index_to_world[0, 0], volume.index_to_world[:3, 3]
    grid = Grid(low, low + spacing * (np.array(volume.voxels.shape[::-1]) - 1.5), spacing)
    height = sum(offset * float(part) for offset, part in zip(grid.offsets(point), normal, strict=True))
    voxels = volume.voxels * _share_inside(-height, spacing)
    kept = np.flatnonzero(voxels.any(axis=(1, 2)))
    return Volume(voxels[kept[0] : kept[-1] + 1], volume.index_to_world @ make_pose(np.eye(3), (0, 0, kept[0])))


def _dense_samples(surface, spacing):
    """Points and normals no more than `spacing` apart, so that the voxels near them form a shell without holes."""
    corners = np.hstack([surface.vertices, surface.normals])[surface.triangles]
    longest = np.linalg.norm(corners[..., :3] - np.roll(corners[..., :3], 1, axis=1), axis=2).max(axis=1)
    divisions, samples = np.ceil(longest / spacing).astype(int).clip(1), []
    for count in np.unique(divisions):
        shares = np.array([(a, b, count - a - b) for a in range(count + 1) for b in range(count + 1 - a)]) / count
        samples.append((shares @ corners[divisions == count]).reshape(-1, 6))
    return np.hsplit(np.vstack(samples), 2)


def _share_inside(distance, width_mm):
    return (0.5 - distance / float(width_mm)).clip(0, 1)


def _halved(field):
    """Linear interpolation to half the spacing."""
    for axis in (2, 1, 0):
        shape = list(field.shape)
        shape[axis] = 2 * shape[axis] - 1
        finer = np.empty(shape, np.float32)
        coarse, fine = np.moveaxis(field, axis, 0), np.moveaxis(finer, axis, 0)
        fine[::2], fine[1::2] = coarse, (coarse[1:] + coarse[:-1]) / 2
        field = finer
    return field

"""Bone shafts in one image, and their axes in space."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spssm.fitting.ranking import best_unlike
from spssm.fitting.views.gradients import Raster, resized
from spssm.imaging.camera import Camera
from spssm.rigid import unit

DIRECTIONS = 24
CELL_MM = 1.5
SHAFT_WIDTHS_MM = (16.0, 44.0)
SHAFT_LENGTH_MM = 100.0
SHAFTS_PER_VIEW = 6


@dataclass(frozen=True, eq=False)
class OrientedEdges:
    """Edge strength from 0 to 1 on a coarse grid, per direction in which attenuation falls: (DIRECTIONS, H, W)."""

    strength: np.ndarray
    usable: Raster

    def reversed(self) -> "OrientedEdges":
        return OrientedEdges(np.roll(self.strength, DIRECTIONS // 2, axis=0), self.usable)


@dataclass(frozen=True, eq=False)
class Shaft:
    ends: np.ndarray
    """(2, 2) pixels on its centre line."""
    strength: float


@dataclass(frozen=True, eq=False)
class Axis:
    point: np.ndarray
    direction: np.ndarray
    strength: float


def direction_index(vectors: np.ndarray) -> np.ndarray:
    return np.rint(np.angle(vectors) * (DIRECTIONS / (2 * np.pi))).astype(int) % DIRECTIONS


def oriented_edges(field: np.ndarray, usable: Raster) -> OrientedEdges:
    """From an edge field of any resolution, on the grid of `usable`."""
    shape = usable.values.shape
    coarse = -(resized(field.real, shape) + 1j * resized(field.imag, shape))
    size = np.abs(coarse)
    size = size**2 / (size**2 + 1.2**2)
    turns = np.angle(coarse) * (DIRECTIONS / (2 * np.pi))
    apart = np.abs(turns - (np.arange(DIRECTIONS, dtype=np.float32) - DIRECTIONS // 2)[:, None, None])
    apart = np.roll(np.minimum(apart, DIRECTIONS - apart), DIRECTIONS // 2, axis=0)
    return OrientedEdges(size * np.clip(1.6 - apart / 1.2, 0, 1), usable)


def find_shafts(edges: OrientedEdges) -> list[Shaft]:
    """Straight runs of points that lie midway between two opposed edges, strongest first."""
    midway = _midway_strength(edges.strength)
    best, direction = midway.max(axis=0), midway.argmax(axis=0)
    rows, columns = np.nonzero(best > max(0.3 * best.max(), 1e-3))
    points, weights = np.column_stack([columns, rows]).astype(np.float32), best[rows, columns] ** 2
    shafts: list[Shaft] = []
    if len(points) < 10:
        return shafts
    # Each point votes for the lines within 15° of its own, in bins of angle, offset and distance along.
    turns = (direction[rows, columns, None] * 6 + np.arange(-6, 7)) % 72
    cos, sin = np.cos(turns * np.pi / 72), np.sin(turns * np.pi / 72)
    x, y = (points - np.array(best.shape[::-1]) / 2).T[:, :, None]
    radius, stride = int(np.hypot(*best.shape) / 2) + 2, SHAFT_LENGTH_MM / CELL_MM / 5
    across, along = (x * cos + y * sin + radius).astype(int), ((y * cos - x * sin + radius) / stride).astype(int)
    shape = (72, 2 * radius, int(2 * radius / stride) + 1)
    bins = np.ravel_multi_index((turns, across, along), shape)
    for _ in range(SHAFTS_PER_VIEW):
        votes = np.bincount(bins.ravel(), weights.repeat(bins.shape[1]), np.prod(shape)).astype("f4").reshape(shape)
        peak = np.unravel_index(ndimage.uniform_filter(votes, (1, 3, 5), mode="constant").argmax(), shape)
        on_line = (turns == peak[0]) & (np.abs(along - peak[2]) <= 2)
        members = (on_line & (np.abs(across - peak[1]) <= 2)).any(axis=1) & (weights > 0)
        if members.sum() < 10:
            break
        centre = np.average(points[members], axis=0, weights=weights[members])
        spreads, axes = np.linalg.eigh(np.cov(points[members].T, aweights=weights[members]))
        ends = centre + np.outer([-1, 1], axes[:, 1]) * np.sqrt(3 * spreads[1])
        shafts.append(Shaft(edges.usable.pixels(ends), float(weights[members].sum())))
        weights = weights * ~(on_line & (np.abs(across - peak[1]) <= 2)).any(axis=1)
    return shafts


def shaft_axes(cameras: list[Camera], shafts: list[list[Shaft]], most: int) -> list[Axis]:
    """Each shaft and its source span a plane, and two planes meet in an axis. Likeliest first, without repeats."""
    views = np.repeat(np.arange(len(shafts)), [len(own) for own in shafts])
    pairs = np.argwhere(views[:, None] < views)
    if not len(pairs):
        return []
    rays = np.array([camera.rays(shaft.ends) for camera, own in zip(cameras, shafts, strict=True) for shaft in own])
    sources = np.array([camera.source for camera in cameras])[views]
    shares = np.array([shaft.strength / own[0].strength for own in shafts for shaft in own])
    points, directions, agreement = _common_axes(sources[pairs], rays[pairs])
    strengths = agreement * np.sqrt(shares[pairs].prod(axis=1))

    def like(row: int) -> np.ndarray:
        apart = points - points[row]
        near = (np.linalg.norm(np.cross(apart, directions), axis=1) < 5) & (np.linalg.norm(apart, axis=1) < 80)
        return near & (np.abs(directions @ directions[row]) > np.cos(np.radians(5)))

    best = best_unlike(np.where(strengths > 0, strengths, -np.inf), like, most)
    return [Axis(points[row], directions[row], strengths[row]) for row in best]


def _common_axes(sources: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For pairs of sources (P, 2, 3) and rays to their shafts' ends (P, 2, 2, 3): points, directions and agreement.

    The agreement is from 0, where the two cannot be one shaft, to 1.
    """
    normals = unit(np.cross(rays[:, :, 0], rays[:, :, 1]))
    crossing = np.cross(normals[:, 0], normals[:, 1])
    opening, directions = np.linalg.norm(crossing, axis=1), unit(crossing)
    to_plane = np.einsum("pvd,pvd->pv", sources[:, ::-1] - sources, normals[:, ::-1])
    approach = np.einsum("pved,pvd->pve", rays, normals[:, ::-1])
    depths = to_plane[..., None] / np.copysign(np.maximum(np.abs(approach), 1e-9), approach)
    ends = sources[:, :, None] + depths[..., None] * rays
    spans = np.sort(np.einsum("pved,pd->pve", ends, directions))
    overlap = spans[..., 1].min(axis=1) - spans[..., 0].max(axis=1)
    possible = (opening >= 0.1) & (depths > 50).all(axis=(1, 2)) & (overlap >= -120) & (np.ptp(spans, (1, 2)) <= 400)
    agreement = np.clip(0.5 + overlap / 120, 0.15, 1) * np.minimum(1, opening / 0.7) ** 0.5
    return ends.mean(axis=(1, 2)), directions, agreement * possible


def _midway_strength(strength: np.ndarray) -> np.ndarray:
    half, (height, width) = DIRECTIONS // 2, strength.shape[1:]
    radii = np.arange(SHAFT_WIDTHS_MM[0] / 2, SHAFT_WIDTHS_MM[1] / 2, 1.0) / CELL_MM
    margin = int(radii[-1]) + 2
    padded = np.pad(strength, ((0, 0), (margin, margin), (margin, margin)))
    midway = np.zeros((half, height, width), np.float32)
    for index in range(half):
        normal = np.array([np.sin(np.pi * index / half), np.cos(np.pi * index / half)])
        for down, right in np.unique(np.rint(np.outer(radii, normal)).astype(int), axis=0):
            one = padded[index, margin + down :, margin + right :][:height, :width]
            other = padded[index + half, margin - down :, margin - right :][:height, :width]
            np.maximum(midway[index], np.minimum(one, other), out=midway[index])
    return midway

"""Where a bone surface, or one end of one, lies on an upright template: many starts, improved side by side."""

from itertools import product

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from spssm.rigid import make_pose, unit
from spssm.shape.deformation import grain_of
from spssm.shape.surface import Surface

_TURNS = Rotation.from_rotvec(np.outer(np.arange(8) * np.pi / 4, (0, 0, 1))).as_matrix()
_STUBBY = 2.2
"""Below this ratio of its two largest spreads, a piece's longest axis need not be the shaft's."""


class PoseSearch:
    """Iterative closest points against a table of the template's nearest vertex."""

    def __init__(self, template: Surface) -> None:
        self._template = template
        self._step = 4 * grain_of(template)
        self._origin = template.vertices.min(axis=0) - 7 * self._step
        cells = np.rint((template.vertices - self._origin) / self._step).astype(int)
        table = np.full(cells.max(axis=0) + 8, -1)
        table[tuple(cells.T)] = np.arange(len(cells))
        self._nearest = table[tuple(distance_transform_edt(table < 0, return_distances=False, return_indices=True))]

    def best(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The similarity that takes evenly spread `points` (N, 3) onto the template."""
        linear, shift = self._starts(points)
        first_sizes = np.linalg.norm(linear[:, 0], axis=1)
        for point_count, steps, kept in ((80, 4, max(len(linear) // 8, 12)), (160, 5, 6), (400, 4, 1)):
            chosen = np.linspace(0, len(points) - 1, point_count).astype(int)
            for _ in range(steps):
                linear, shift, misfits = self._improved(points[chosen], normals[chosen], linear, shift, first_sizes)
            order = np.argsort(misfits)[:kept]
            linear, shift, first_sizes = linear[order], shift[order], first_sizes[order]
        return make_pose(linear[0], shift[0])

    def _starts(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each likely direction is taken for the shaft's, and the points for the whole bone or for either end.

        An end starts both at the template's width and at its own size, since a deformity changes its width.
        """
        _, spreads, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        mixtures = [(1, 0, 0), (-1, 0, 0)]
        if spreads[0] < _STUBBY * spreads[1]:
            mixtures = [(a, b, c) for a, b, c in product((1, 0, -1), repeat=3) if 0 < a * a + b * b + c * c < 3]
        template = self._template.vertices[::8]
        length = np.ptp(template[:, 2])
        ends = {end: _end_of(template, end) for end in (1, -1)}
        linears, shifts = [], []
        for up in unit(np.array(mixtures) @ axes):
            across = unit(np.cross(up, axes[np.abs(axes @ up).argmin()]))
            frame = np.array([across, np.cross(up, across), up])
            upright = points @ frame.T
            anchors = [(template.mean(axis=0), upright.mean(axis=0), length / np.ptp(upright[:, 2]))]
            for end, (template_tip, template_width) in ends.items():
                tip, width = _end_of(upright, end)
                anchors += [(template_tip, tip, size) for size in (template_width / width, 1)]
            for there, here, size in anchors:
                linears.append(size * _TURNS @ frame)
                shifts.append(there - size * _TURNS @ here)
        return np.concatenate(linears), np.concatenate(shifts)

    def _improved(
        self, points: np.ndarray, normals: np.ndarray, linear: np.ndarray, shift: np.ndarray, first_sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One damped point-to-plane step for S starts, `linear` (S, 3, 3) and `shift` (S, 3), and misfits before it."""
        sizes = np.linalg.norm(linear[:, 0], axis=1)
        moved = points @ linear.swapaxes(1, 2) + shift[:, None]
        cells = np.rint((moved - self._origin) / self._step).astype(int)
        nearest = self._nearest.take(np.ravel_multi_index(cells.T, self._nearest.shape, mode="clip").T)
        facing = self._template.normals.take(nearest, axis=0)
        gaps = np.einsum("snd,snd->sn", self._template.vertices.take(nearest, axis=0) - moved, facing)
        agreement = np.einsum("snd,snd->sn", normals @ linear.swapaxes(1, 2), facing) / sizes[:, None]
        # Gaps count at the starting size, or shrinking to a speck would win.
        closeness = 1 / (1 + (gaps * (first_sizes / sizes)[:, None] / self._step) ** 2)
        misfits = 1 - np.mean(closeness * np.maximum(agreement, 0) ** 2, axis=1)

        centres = moved.mean(axis=1)
        lever = 8 * self._step
        arms = (moved - centres[:, None]) / lever
        growth = np.einsum("snd,snd->sn", arms, facing) + gaps / lever
        jacobian = np.concatenate([np.cross(arms, facing), facing, growth[..., None]], axis=2)
        weighted = (jacobian * (np.sqrt(closeness) * np.clip(agreement, 0.02, 1))[..., None]).swapaxes(1, 2)
        damping = len(points) * np.diag([0.001] * 6 + [0.02])
        steps = np.linalg.solve(weighted @ jacobian + damping, weighted @ gaps[..., None])[..., 0]
        resized = np.clip(sizes * np.exp(steps[:, 6] / lever), 0.75 * first_sizes, 1.3 * first_sizes) / sizes
        change = Rotation.from_rotvec(steps[:, :3] / lever).as_matrix() * resized[:, None, None]
        return change @ linear, np.einsum("sij,sj->si", change, shift - centres) + centres + steps[:, 3:6], misfits


def _end_of(points: np.ndarray, end: int) -> tuple[np.ndarray, float]:
    """The middle of the upper (`end` 1) or lower (−1) tip of upright points, and the largest spread across there."""
    height = points[:, 2] * end
    near = points[:, :2]
    for _ in range(2):
        width = np.sqrt(np.linalg.eigvalsh(np.cov(near.T))[-1])
        near = points[height >= min(height.max() - 2.5 * width, np.quantile(height, 0.95)), :2]
    return np.append(near.mean(axis=0), height.max() * end), width

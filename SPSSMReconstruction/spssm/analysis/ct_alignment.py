"""A reconstructed bone placed rigidly on the same bone in a CT or on a surface, whatever their poses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from spssm.analysis.setups import long_axis
from spssm.errors import InputError
from spssm.imaging.ct import CT
from spssm.rigid import make_pose, transform_points, turn_about, unit
from spssm.shape.distance import even_samples
from spssm.shape.surface import Surface

EDGE_HU = 150
END_MM = 100.0
VOTE_CELL_MM = 7.0
MAX_VOTERS = 12_000
NORMAL_MM = 6.0
"""What a unit of difference between normals counts for, against distance."""
NEAR_MM = 2.5


@dataclass(frozen=True, eq=False)
class Target:
    """Points (N, 3) on the outer faces of bones, with outward normals."""

    points: np.ndarray
    normals: np.ndarray
    covers: Callable[[np.ndarray], np.ndarray]
    """Whether the bone would show, if it were at these points."""
    limb_axes: tuple[np.ndarray, ...] = ()

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(np.hstack([self.points, NORMAL_MM * self.normals]), balanced_tree=False)


def surface_target(surface: Surface) -> Target:
    samples, axis = even_samples(surface, 40_000), long_axis(surface.vertices)
    low, high = np.sort(surface.vertices @ axis)[[0, -1]] + (-5, 5)
    return Target(samples.points, samples.normals, lambda at: (at @ axis > low) & (at @ axis < high), (axis,))


def ct_target(ct: CT, head_to_foot: np.ndarray) -> Target:
    spacing = np.linalg.norm(ct.index_to_lps[:3, 2::-1], axis=0)
    steps = np.maximum(1.6 // spacing, 1).astype(int)
    values = ndimage.uniform_filter(ct.hounsfield.clip(-100, 450), steps | 1)[tuple(slice(0, None, s) for s in steps)]
    values = ndimage.gaussian_filter(values.astype(np.float32), 0.7 / (spacing * steps))
    for layer in values:
        # The inner face of the cortex, and spongy bone, would only mislead.
        layer[ndimage.binary_fill_holes(layer > EDGE_HU) & (layer <= EDGE_HU)] = 2 * EDGE_HU
    image, contour = vtkImageData(), vtkFlyingEdges3D()
    image.SetDimensions(values.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    contour.SetInputData(image)
    contour.SetValue(0, EDGE_HU)
    contour.Update()
    faces, to_lps = contour.GetOutput(), ct.index_to_lps * (*steps[::-1], 1)
    if faces.GetNumberOfPoints() < 500:
        raise InputError("the CT shows no bone")
    points = transform_points(to_lps, vtk_to_numpy(faces.GetPoints().GetData()))
    normals = unit(vtk_to_numpy(faces.GetPointData().GetNormals()) @ np.linalg.inv(to_lps[:3, :3]))
    kept = _one_per_cell(points, normals, 1.5)
    return Target(points[kept], normals[kept], lambda at: ct.contains(at, 2), (head_to_foot,))


def align(
    bone: Surface, seen: np.ndarray, target: Target, hints: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, float]:
    """The rigid pose that lays the `seen` (V,) part of `bone` on the target, and the share of it that meets a face.

    `hints` are poses that are worth a try, such as that of the bone across the joint.
    """
    samples = even_samples(bone, 3000, seen[bone.triangles].all(axis=1))
    points, normals = samples.points, samples.normals
    everywhere, some = np.arange(len(points)), np.arange(0, len(points), 6)

    def settled(pose: np.ndarray, among: np.ndarray, reaches: tuple[float, ...]) -> np.ndarray:
        for reach in reaches:
            pose = _closer(pose, points[among], normals[among], target, reach)
        return pose

    def merit(pose: np.ndarray) -> float:
        met, covered = _support(pose, points[some], normals[some], target)
        return met - 0.55 * covered

    trials = [settled(pose, end, (10, 8, 6, 4, 3)) for pose, end in _starts(bone, points, normals, target)]
    best = [*sorted(trials, key=merit)[-8:], *hints]
    pose = max((settled(pose, some, (8, 8, 6, 6, 4, 4, 3, 3, 2, 2)) for pose in best), key=merit)
    pose = settled(pose, everywhere, (3,) * 4 + (2,) * 8)
    met, covered = _support(pose, points, normals, target)
    return pose, met / max(covered, 0.1 * len(points))


def _starts(
    bone: Surface, points: np.ndarray, normals: np.ndarray, target: Target
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Poses of each end, with its samples' indices. Pairs of points with like normals vote for the shift."""
    voters = _one_per_cell(target.points, target.normals, 5.0)
    voters = voters[:: len(voters) // MAX_VOTERS + 1]
    places, facings = target.points[voters], target.normals[voters].astype(np.float32)
    # Few normals of a shaft point along it.
    axes = [*target.limb_axes, np.linalg.eigh(facings.T @ facings)[1][:, 0]]
    axes = [axis for at, axis in enumerate(axes) if all(abs(axis @ other) < 0.985 for other in axes[:at])]
    own = long_axis(bone.vertices)
    for outward in (own, -own):
        end = np.flatnonzero(points @ outward > (bone.vertices @ outward).max() - END_MM)
        if len(end) < 0.1 * len(points):
            continue
        end = end[:: len(end) // 200 + 1]
        centre, ranked = points[end].mean(axis=0), []
        for axis in [sign * axis for axis in axes for sign in (1, -1)]:
            tilt = Rotation.align_vectors(axis, outward)[0]
            for turn in (Rotation.from_rotvec(np.outer(np.arange(16) * np.pi / 8, axis)) * tilt).as_matrix():
                mine, theirs = np.nonzero((normals[end] @ turn.T).astype(np.float32) @ facings.T > 0.9)
                for votes, shift in _peaks(places[theirs] - ((points[end] - centre) @ turn.T)[mine]):
                    ranked.append((votes, make_pose(turn, shift - turn @ centre)))
        yield from ((pose, end) for _, pose in sorted(ranked, key=lambda each: -each[0])[:96])


def _peaks(shifts: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """The two fullest places, as there may be two legs."""
    if not len(shifts):
        return
    low = shifts.min(axis=0)
    cells = ((shifts - low) / VOTE_CELL_MM).astype(int)
    shape = cells.max(axis=0) + 1
    counts = np.bincount(np.ravel_multi_index(cells.T, shape), minlength=shape.prod()).reshape(shape)
    votes = ndimage.gaussian_filter(counts.astype(np.float32), 0.7, radius=1)
    for _ in range(2):
        peak = np.unravel_index(votes.argmax(), shape)
        yield float(votes[peak]), low + np.add(peak, 0.5) * VOTE_CELL_MM
        votes[tuple(slice(max(at - 4, 0), at + 5) for at in peak)] = 0


def _pairs(
    pose: np.ndarray, points: np.ndarray, normals: np.ndarray, target: Target, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the points with a like face in reach: where they are, that face's normal, and the gap along it."""
    moved = transform_points(pose, points)
    query = np.hstack([moved, NORMAL_MM * normals @ pose[:3, :3].T])
    distances, nearest = target.tree.query(query, eps=0.3, distance_upper_bound=np.hypot(1.5 * reach, 0.6 * NORMAL_MM))
    paired = np.isfinite(distances) & target.covers(moved)
    moved, facing = moved[paired], target.normals[nearest[paired]]
    return moved, facing, np.einsum("nd,nd->n", target.points[nearest[paired]] - moved, facing)


def _closer(pose: np.ndarray, points: np.ndarray, normals: np.ndarray, target: Target, reach: float) -> np.ndarray:
    moved, facing, gaps = _pairs(pose, points, normals, target, reach)
    if len(gaps) < 12:
        return pose
    centre = moved.mean(axis=0)
    jacobian = np.hstack([np.cross(moved - centre, facing) / 30, facing])
    weighted = jacobian.T / (1 + (gaps / reach) ** 2)
    step = np.linalg.solve(weighted @ jacobian + 1e-3 * len(gaps) * np.eye(6), weighted @ gaps)
    return turn_about(step[:3] / 30, centre, step[3:]) @ pose


def _support(pose: np.ndarray, points: np.ndarray, normals: np.ndarray, target: Target) -> tuple[int, int]:
    gaps = _pairs(pose, points, normals, target, NEAR_MM)[2]
    return int((np.abs(gaps) < NEAR_MM).sum()), int(target.covers(transform_points(pose, points)).sum())


def _one_per_cell(points: np.ndarray, normals: np.ndarray, cell_mm: float) -> np.ndarray:
    """Indices. The two faces of a joint gap or a thin plate are kept apart."""
    cells = np.column_stack([(points - points.min(axis=0)) // cell_mm, normals @ (0.6, 0.5, 0.6) > 0]).astype(int)
    return np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), return_index=True)[1]

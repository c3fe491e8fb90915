"""One moment from several biplane pairs, through radio-opaque markers that move with the limb."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from spssm.errors import InputError
from spssm.imaging.calibration.beads import Spots, covered, find_beads
from spssm.imaging.camera import nearest_point
from spssm.imaging.study import View
from spssm.rigid import procrustes, rotation_vector, transform_points, unit

MAX_MARKERS = 30
RAY_GAP_MM = 1.0
RIGID_MM = 1.5
"""How far a marker may stray from the rigid motion."""
MIN_WIDTH_MM = 5.0
"""The markers' spread about the line that is nearest to them."""


def join_moments(views: Sequence[View]) -> tuple[list[View], list[str]]:
    """The views, all in the lowest moment and with their markers ignored, and a note on each transform."""
    moments = sorted({view.moment for view in views})
    if len(moments) < 2:
        raise InputError("markers join pairs taken at different moments: give --moments")
    if any(view.camera.uncertainty for view in views):
        raise InputError("markers need calibrated cameras, and these are rough")
    spots = {view: _markers(view) for view in views}
    clouds = {moment: _triangulate([view for view in views if view.moment == moment], spots) for moment in moments}
    poses, notes = {moments[0]: np.eye(4)}, []
    for moment in moments[1:]:
        try:
            poses[moment], errors = _register(*clouds[moment], *clouds[moments[0]])
        except InputError as error:
            raise InputError(
                f"moments {moments[0]} and {moment}: {error}; without --markers the fit estimates the motion"
            ) from error
        notes.append(
            f"Moment {moment} is joined to moment {moments[0]} by {len(errors)} markers, which turned "
            f"{np.degrees(np.linalg.norm(rotation_vector(poses[moment]))):.1f}° as one body "
            f"within {np.sqrt(np.mean(errors**2)):.2f} mm RMS."
        )
    joined = [
        replace(
            view,
            camera=view.camera.transformed(poses[view.moment]),
            moment=moments[0],
            ignored=covered(view, spots[view].pixels, spots[view].radii),
        )
        for view in views
    ]
    return joined, notes


def _markers(view: View) -> Spots:
    spots = find_beads(view.image)
    if len(spots) > MAX_MARKERS:
        raise InputError(f"{view.name} shows {len(spots)} round spots; markers are at most {MAX_MARKERS}")
    return spots


def _triangulate(views: list[View], spots: dict[View, Spots]) -> tuple[np.ndarray, int]:
    """Every point where two rays of the most widely spaced views meet, and how many of them can be real at once."""
    if len(views) < 2:
        raise InputError(f"markers need two views at each moment, and moment {views[0].moment} has one")
    pair = min(combinations(views, 2), key=lambda pair: abs(pair[0].camera.axis @ pair[1].camera.axis))
    sources = np.array([view.camera.source for view in pair])
    first, second = (view.camera.rays(spots[view].pixels) for view in pair)
    meet = np.abs(unit(np.cross(first[:, None], second)) @ (sources[1] - sources[0])) < RAY_GAP_MM
    count = int(meet[linear_sum_assignment(meet, maximize=True)].sum())
    if count < 3:
        raise InputError(f"only {count} markers show in both {pair[0].name} and {pair[1].name}, and 3 are needed")
    return np.array([nearest_point(sources, np.array([first[i], second[j]])) for i, j in np.argwhere(meet)]), count


def _register(
    moving: np.ndarray, moving_count: int, fixed: np.ndarray, fixed_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pose that carries most `moving` points onto `fixed` ones, from congruent triangles; and their errors."""
    within_moving, within_fixed = cdist(moving, moving), cdist(fixed, fixed)
    triangles = np.array(list(combinations(range(len(moving)), 3)))
    areas = np.linalg.norm(np.cross(*(moving[triangles[:, 1:]] - moving[triangles[:, :1]]).transpose(1, 0, 2)), axis=1)
    # Large triangles are steady, but those with a false point are large too, so a spread of them is tried.
    order = np.argsort(-areas)[: max(len(areas) // 2, 20)]
    matchings = {}
    for a, b, c in triangles[order[:: 1 + len(order) // 150]]:
        ab, ac, bc = (np.abs(within_fixed - within_moving[ends]) < RIGID_MM for ends in ((a, b), (a, c), (b, c)))
        for corners in np.argwhere(ab[:, :, None] & ac[:, None] & bc)[:20]:
            gaps = cdist(transform_points(procrustes(moving[[a, b, c]], fixed[corners]), moving), fixed)
            near = np.flatnonzero(gaps.min(axis=1) < RIGID_MM)
            matchings[tuple(near), tuple(gaps[near].argmin(axis=1))] = len(near)
    most, seen = max(matchings.values(), default=0), min(moving_count, fixed_count)
    if most < max(3, 0.75 * seen):
        raise InputError(f"only {most} of {seen} markers moved as one body, so the knee bent or the skin slid")
    best = [(moving[list(near)], fixed[list(onto)]) for (near, onto), count in matchings.items() if count == most]
    source, target = best[0]
    pose = procrustes(source, target)
    if np.linalg.svd(source - source.mean(axis=0), compute_uv=False)[1] < MIN_WIDTH_MM * np.sqrt(most):
        raise InputError("the markers lie too nearly on one line")
    if any(np.abs(transform_points(pose, rival) - onto).max() > 3 * RIGID_MM for rival, onto in best):
        raise InputError(f"the {most} markers seen in all four views fit in more than one way")
    return pose, np.linalg.norm(transform_points(pose, source) - target, axis=1)

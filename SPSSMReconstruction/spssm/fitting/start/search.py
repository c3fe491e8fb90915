"""Where a bone's end may be: sweeps along shaft axes, and a random climb from any rough pose."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from spssm.fitting.ranking import best_unlike
from spssm.fitting.start.templates import LOOSE, SLIDES_MM, TIGHT, Candidate, EndTemplate, jitters
from spssm.fitting.views.evidence import ViewEvidence
from spssm.fitting.views.shafts import Axis, shaft_axes
from spssm.rigid import unit

AXES = 10
WEAKEST_AXIS = 0.1
CLIMBERS = 16
SIZE_LIMITS = (0.55, 1.35)
CLIMB_MM = (4.0, 3.0, 3.0, 2.0, 2.0, 1.5, 1.0)


def swept(templates: Sequence[EndTemplate], views: Sequence[ViewEvidence]) -> list[Candidate]:
    """The best places along the shafts that the views show."""
    shafts = [view.search_maps(templates[0].bone).shafts for view in views]
    axes = shaft_axes([view.camera for view in views], shafts, AXES + 2 * len(views))
    axes = [axis for axis in axes if axis.strength > WEAKEST_AXIS * axes[0].strength]
    found = []
    for template in templates:
        rough = [each for axis in axes for sign in (1, -1) for each in _sweep(template, axis, sign, views)]
        found += climbed(distinct(rough, 12, 35, CLIMBERS), views)
    return distinct(found, 8, 20)


def seeded(template: EndTemplate, poses: np.ndarray, views: Sequence[ViewEvidence]) -> list[Candidate]:
    """The best places near rough poses (N, 4, 4)."""
    poses = poses[sum(template.in_view(poses, view) for view in views) >= min(2, len(views))]
    rough = [Candidate(template, {view.index: pose for view in views}, 0.0) for pose in poses]
    return distinct(climbed(distinct(climbed(rough, views, (8.0, 6.0, 4.0)), 6, 12, CLIMBERS), views), 8, 20)


def distinct(candidates: Sequence[Candidate], mm: float, degrees: float, most: int = 2 * CLIMBERS) -> list[Candidate]:
    """Best first, without near repeats."""
    ends, centres = np.array([each.template.end for each in candidates]), np.array([each.centre for each in candidates])
    rotations = unit(np.reshape([each.pose[:3, :3] for each in candidates], (-1, 3, 3))).reshape(-1, 9)

    def like(row: int) -> np.ndarray:
        near = (ends == ends[row]) & (np.linalg.norm(centres - centres[row], axis=1) <= mm)
        return near & ((rotations @ rotations[row] - 1) / 2 > np.cos(np.radians(degrees)))

    return [candidates[row] for row in best_unlike(np.array([each.reward for each in candidates]), like, most)]


def climbed(
    candidates: Sequence[Candidate], views: Sequence[ViewEvidence], reaches: Sequence[float] = CLIMB_MM
) -> list[Candidate]:
    """Candidates of one template, each moved towards the best of many small random changes, again and again."""
    if not candidates:
        return []
    template, random = candidates[0].template, np.random.default_rng(0)
    poses = {view.index: np.array([each.poses[view.index] for each in candidates]) for view in views}
    rough = [view for view in views if view.camera.uncertainty]
    for reach in reaches:
        changes, tolerance = jitters(template, 61, reach, random), LOOSE if reach > 2.5 else TIGHT
        for group in [views, *([view] for view in rough)]:
            if group is not views:
                changes[:, :3, :3] = np.eye(3)
                changes[:, :3, 3] = random.normal(0, reach, (len(changes), 3)) * (np.arange(61) != 30)[:, None]
            tried = {view.index: poses[view.index][:, None] @ changes for view in group}
            rewards = sum(template.rewards(tried[view.index], view, tolerance) for view in group)
            sizes = np.linalg.norm(tried[group[0].index][..., :3, 0], axis=-1)
            best = np.where((sizes > SIZE_LIMITS[0]) & (sizes < SIZE_LIMITS[1]), rewards, -np.inf).argmax(axis=1)
            poses |= {index: options[np.arange(len(best)), best] for index, options in tried.items()}
    totals = sum(template.rewards(poses[view.index][:, None], view, tolerance)[:, 0] for view in views)
    return [
        Candidate(template, {index: per_view[row] for index, per_view in poses.items()}, float(total))
        for row, total in enumerate(np.asarray(totals))
    ]


def _sweep(template: EndTemplate, axis: Axis, sign: int, views: Sequence[ViewEvidence]) -> list[Candidate]:
    poses = template.along_axis(axis, sign)
    visible = np.array([template.in_view(poses[0], view) for view in views])
    slides = np.flatnonzero(visible.sum(axis=0) >= 2)
    if not len(slides):
        return []
    poses, showing = poses[:, slides], [view for view, seen in zip(views, visible, strict=True) if seen[slides].any()]
    rewards = {view.index: template.rewards(poses, view, LOOSE) for view in showing}
    # A rough camera may see the end some way up or down the shaft.
    step = SLIDES_MM[1] - SLIDES_MM[0]
    play = {v.index: int(2 * v.camera.uncertainty.translation_mm / step) if v.camera.uncertainty else 0 for v in views}
    total = np.sum([ndimage.maximum_filter1d(rewards[index], 2 * play[index] + 1) for index in rewards], axis=0)
    peaks = np.argwhere(total == ndimage.maximum_filter(total, (3, 7), mode=("wrap", "nearest")))
    found = []
    for turn, slide in sorted(peaks, key=lambda peak: -total[tuple(peak)])[:3]:
        per_view = {view.index: poses[turn, slide] for view in views}
        for index, reward in rewards.items():
            low = max(slide - play[index], 0)
            per_view[index] = poses[turn, low + reward[turn, low : slide + play[index] + 1].argmax()]
        found.append(Candidate(template, per_view, float(total[turn, slide])))
    return found

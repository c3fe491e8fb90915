"""A second look for a small end segment, such as the femoral head.

It may lie far from where the population has it, and the socket round it gives a false edge of the same shape.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import ndimage

from spssm.fitting.shapes.prior import COARSE
from spssm.fitting.solving.observation import Stage
from spssm.fitting.solving.problem import Anchor, Fit, Sighting
from spssm.fitting.solving.refinement import TRIAL, all_pulls, refined
from spssm.fitting.start.trial import LEAST_POINTS, Trial, ranked
from spssm.fitting.views.contours import Contour
from spssm.fitting.views.edges import as_complex
from spssm.rigid import transform_points

STEP_MM = 1.2
STEPS = 22
RADII = np.exp(np.linspace(-0.36, 0.3, 12))
"""Against the mean's, at the bone's size."""
ALTERNATIVES = 3
UNSEEN_SUPPORT, SETTLED_SUPPORT = 0.2, 0.7
MOST_ROUNDS = 4
LEAST_GAIN = 8.0
REACHING = (Stage(COARSE, 6, 1.5, 1), Stage(COARSE, 4, 1.2, 1), *TRIAL[2:])
SETTLING = (Stage(COARSE, 1.5, 1.0, 1.0), Stage(COARSE, 1.2, 1.0, 0.3))


def with_segments_found(trial: Trial) -> Trial:
    """The best of the trial and of the other places that its small segments may have."""
    # Inner joints first: a neck carries its head along, which is then sought from there.
    for joint in reversed(trial.state.prior.small_joints):
        carried = joint.shares > 0.5
        others = (Trial(refined(trial.fit.anchored(at, 2), SETTLING)) for at in _other_places(trial.fit, carried))
        trial = ranked([trial, *others])[0]
    return trial


def with_segments_settled(trial: Trial) -> Trial:
    """The last word on small segments, for the trial that won."""
    for _ in range(MOST_ROUNDS):
        if min(_supports_at_small_joints(trial), default=1) > SETTLED_SUPPORT:
            break
        # A head that is far from its usual place is reached in several hops, with its neck drawn after it.
        further = with_segments_found(Trial(refined(with_segments_found(trial).fit, REACHING)))
        if further.merit < trial.merit + LEAST_GAIN:
            break
        trial = further
    return _without_unseen_segments(trial)


def _supports_at_small_joints(trial: Trial) -> Iterator[float]:
    """On both sides, since a head that has been reached may have drawn the trochanter off its edges."""
    labels = trial.state.prior.partition.labels
    for joint in trial.state.prior.small_joints:
        carried = joint.shares > 0.5
        for part in (carried, np.isin(labels, labels[joint.border]) & ~carried):
            yield from _supports(trial, part)


def _supports(trial: Trial, part: np.ndarray) -> list[float]:
    """Of the vertices `part` (V,), in each view that shows them."""
    supports = (seen.support[part[seen.contour.vertices]] for seen in trial.observations)
    return [float(each.mean()) for each in supports if len(each) >= LEAST_POINTS]


def _without_unseen_segments(trial: Trial) -> Trial:
    """A small segment that no view bears out has only followed noise. The population's shape is a better guess."""
    for joint in trial.state.prior.small_joints:
        if max(_supports(trial, joint.shares > 0.5), default=1) < UNSEEN_SUPPORT:
            fit, rest = trial.fit, joint.shares < 0.02
            for _ in range(3):
                pulls = all_pulls(fit, SETTLING[-1])
                fit = fit.stepped([(b, replace(p, weights=p.weights * rest[p.vertices])) for b, p in pulls])
            trial = Trial(fit)
    return trial


def _other_places(fit: Fit, carried: np.ndarray) -> Iterator[list[Anchor]]:
    (state,), (pose,) = fit.bones.values(), next(iter(fit.bones.values())).poses.values()
    contours = {sighting: fit.contour(sighting) for sighting in fit.sightings()}
    parts = {sighting: contour[carried[contour.vertices]] for sighting, contour in contours.items()}
    parts = {sighting: part for sighting, part in parts.items() if len(part) > 10}
    if len(parts) < 2 or any(sighting.bone in sighting.view.coverage for sighting in parts):
        return
    points = transform_points(pose, state.surface.vertices[carried])
    centre, span = points.mean(axis=0), np.arange(-STEPS, STEPS + 1, dtype=np.float32)
    scales = RADII * state.prior.mean[carried].std(axis=0).mean() / state.surface.vertices[carried].std(axis=0).mean()
    shifts = np.stack(np.meshgrid(span, span, span, indexing="ij"), axis=-1).reshape(-1, 3)
    shifts = STEP_MM * shifts[np.linalg.norm(shifts, axis=1) <= STEPS]
    rewards = np.zeros((len(shifts), len(scales)), np.float32)
    for sighting, part in parts.items():
        camera = fit.camera(sighting.view)
        middle, step_px = camera.project(centre), STEP_MM * camera.focal_px / camera.depth(centre)
        in_image = _shifted_rewards(sighting, part[:: 1 + len(part) // 50], middle, scales, span * step_px)
        column, row = np.rint((camera.project(centre + shifts) - middle) / step_px + STEPS).clip(0, 2 * STEPS).T
        rewards += in_image[row.astype(int), column.astype(int)] / len(parts)
    best = rewards.max()
    now = np.linalg.norm(shifts, axis=1)[:, None] + 22 * np.abs(scales - 1) < 2.2
    rewards[now] = 0
    gaps = np.linalg.norm(state.prior.mean - state.prior.mean[carried].mean(axis=0), axis=1)
    staying = [contour[gaps[contour.vertices] > 2 * gaps[carried].mean()] for contour in contours.values()]
    kept = [
        Anchor(each, rest.vertices[::3, None], rest.pixels[::3], 1.5)
        for each, rest in zip(contours, staying, strict=True)
    ]
    for _ in range(ALTERNATIVES):
        shift, scale = np.unravel_index(rewards.argmax(), rewards.shape)
        if rewards[shift, scale] < 0.85 * best:
            return
        yield kept + [
            Anchor(
                each,
                part.vertices[:, None],
                fit.camera(each.view).project(centre + shifts[shift] + scales[scale] * (part.points - centre)),
                1.0,
            )
            for each, part in parts.items()
        ]
        rewards[np.linalg.norm(shifts - shifts[shift], axis=1)[:, None] + 22 * np.abs(scales - scales[scale]) < 4] = 0


def _shifted_rewards(
    sighting: Sighting, part: Contour, middle: np.ndarray, scales: np.ndarray, shifts_px: np.ndarray
) -> np.ndarray:
    """(rows, columns, scales): the mean edge strength, from 0 to 1, under the contour when scaled and shifted."""
    field, reach = sighting.view.fine, np.ptp(part.pixels, axis=0).max() * scales[-1] + shifts_px[-1]
    step = (shifts_px[1] - shifts_px[0]) / 2
    half = int(reach / step) + 1
    grid = np.arange(-half, half + 1) * step
    patch = field.nearest(middle + np.stack(np.meshgrid(grid, grid), axis=-1))
    rewards = np.zeros((len(scales), len(shifts_px), len(shifts_px)), np.float32)
    sectors = np.rint(np.angle(as_complex(part.outward)) / (np.pi / 6)).astype(int) % 12
    for sector in np.unique(sectors):
        turned = patch * np.complex64(-np.exp(-1j * np.pi / 6 * sector))
        strength = np.maximum(turned.real - 0.5 * np.abs(turned.imag), 0) ** 2
        strength = ndimage.maximum_filter(strength / (strength + 2.5**2), 3)
        for (index, scale), pixel in product(enumerate(scales), part.pixels[sectors == sector]):
            left, top = (
                np.rint((pixel - middle) * scale / step + half - 2 * STEPS).astype(int).clip(0, 2 * half - 4 * STEPS)
            )
            rewards[index] += strength[top : top + 4 * STEPS + 1 : 2, left : left + 4 * STEPS + 1 : 2]
    return np.moveaxis(rewards / len(part), 0, -1)

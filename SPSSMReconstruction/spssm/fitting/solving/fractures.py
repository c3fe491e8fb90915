"""A bone broken across its shaft: how far each fragment reaches, and how the two lie against each other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from spssm.fitting.ends import from_tip, towards
from spssm.fitting.shapes.prior import ShapePrior
from spssm.fitting.solving.observation import Stage, observe
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.solver import Pulls
from spssm.rigid import rotation_vector, transform_points

LEAST_FRAGMENT_MM = 110.0
RAGGED_MM = 10.0
"""This near a break, the outline is the break's and not the shaft's."""
MISJUDGED_MM = 50.0
"""A wider gap or overlap between the fragments means lost bone or a misjudged end."""
BREAK_MM = 4.0
"""How well the two fragments' broken ends agree on the level of the break."""


@dataclass(frozen=True)
class Reach:
    height: float
    """Of the fragment's broken end, along z of the mean."""
    seen: bool
    """Whether the shaft was seen to end there, and did not just leave the view."""


def least_fragment(prior: ShapePrior, fragment: str) -> np.ndarray:
    return from_tip(prior.mean, fragment) < LEAST_FRAGMENT_MM


def ring_at(prior: ShapePrior, height: float | np.floating) -> np.ndarray:
    """Indices of vertices round the shaft at this z of the mean."""
    return np.argsort(np.abs(prior.mean[:, 2] - height))[:16]


def fragment_reaches(fit: Fit, stage: Stage) -> dict[tuple[str, str], Reach]:
    """Follow each fragment's shaft from its end for as long as the images bear it out."""
    reaches = {}
    for bone, fragment in fit.fragments:
        sightings = [each for each in fit.sightings(bone) if each.placement.fragment == fragment]
        seen = [observe(fit, sighting, stage, whole=True) for sighting in sightings]
        heights = towards(fragment) * fit.bones[bone].prior.mean[:, 2]
        levels = np.concatenate([[heights.max() - 60], *(heights[each.contour.vertices] for each in seen)])
        gains = np.concatenate([[0], *(each.support - 0.4 for each in seen)]) * (levels < levels[0])
        order = np.argsort(-np.minimum(levels, levels[0]), kind="stable")
        level = min(levels[order][gains[order].cumsum().argmax()], levels[0])
        beyond = np.sum((levels < level) & (levels > level - 15))
        reaches[bone, fragment] = Reach(float(towards(fragment) * level), bool(beyond > 12))
    return reaches


def with_reaches(fit: Fit, reaches: dict[tuple[str, str], Reach]) -> Fit:
    fragments = {
        (bone, fragment): towards(fragment) * (fit.bones[bone].prior.mean[:, 2] - reach.height) > RAGGED_MM
        for (bone, fragment), reach in reaches.items()
    }
    return replace(fit, fragments=fragments)


def break_pulls(fit: Fit, reaches: dict[tuple[str, str], Reach]) -> list[tuple[str, Pulls]]:
    """The fragments' lengths add up to the bone's: draw one ring of the shaft to both broken ends."""
    pulls = []
    for bone, state in fit.bones.items():
        ends = {fragment: reach for (name, fragment), reach in reaches.items() if name == bone and reach.seen}
        level = np.mean([reach.height for reach in ends.values()]) if ends else 0.0
        if len(ends) < 2 or abs(ends["proximal"].height - level) > MISJUDGED_MM / 2:
            continue
        ring = ring_at(state.prior, level)
        for placement, pose in state.poses.items():
            points, along = transform_points(pose, state.surface.vertices[ring]), np.tile(pose[:3, 2], (len(ring), 1))
            offsets = np.full(len(ring), ends[placement.fragment].height - level)
            pulls.append(
                (bone, Pulls(placement, ring, points, along, offsets, np.full(len(ring), BREAK_MM**-2 / len(ring))))
            )
    return pulls


def break_reasons(reaches: dict[tuple[str, str], Reach]) -> Iterator[str]:
    for bone in dict(reaches.keys()):
        if reaches[bone, "distal"].height - reaches[bone, "proximal"].height > MISJUDGED_MM:
            yield f"no break shows in the {bone}: if its fragments are in line, fit it as a whole bone"


def break_notes(reaches: dict[tuple[str, str], Reach]) -> Iterator[str]:
    for (bone, fragment), reach in reaches.items():
        if not reach.seen:
            yield f"No view shows the break of the {fragment} {bone}: that fragment is cut where it leaves the views."


def displacement(proximal: np.ndarray, distal: np.ndarray, at: np.ndarray) -> dict[str, object]:
    """How the distal fragment has moved from where it belongs, for poses and a point `at` in the model's frame."""
    motion = np.linalg.inv(proximal) @ distal
    turn, shift = np.degrees(rotation_vector(motion)), transform_points(motion, at) - at
    return {
        "rotation_deg": np.linalg.norm(turn),
        "shift_mm": np.linalg.norm(shift),
        "rotation_vector_deg": turn,
        "shift_vector_mm": shift,
        "transform": distal @ np.linalg.inv(proximal),
    }

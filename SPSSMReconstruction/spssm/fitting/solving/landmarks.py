"""Named landmarks that the user marked in the views."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from spssm.fitting.solving.problem import Anchor, Sighting
from spssm.fitting.views.evidence import ViewEvidence
from spssm.rigid import make_pose
from spssm.shape.model import ShapeModel

LANDMARK_MM = 5.0
"""How far a click may be from where the model has that landmark."""


def landmark_anchors(model: ShapeModel, sightings: Iterable[Sighting]) -> list[Anchor]:
    anchors = []
    for sighting in sightings:
        for name, pixel in sighting.view.view.landmarks.get(sighting.bone, {}).items():
            end = "proximal" if model.landmark(name, model.mean.vertices)[2] > model.mean.centroid[2] else "distal"
            if sighting.placement.fragment in ("", end):
                anchors.append(Anchor(sighting, model.landmarks[name][None], pixel[None], LANDMARK_MM / 2))
    return anchors


def landmark_misses(anchors: Sequence[Anchor], model: ShapeModel, pose: np.ndarray) -> np.ndarray:
    """(N, 3) mm from each landmark of the mean at `pose` to its ray."""
    points = np.array([model.mean.vertices[anchor.vertices[0]].mean(axis=0) for anchor in anchors])
    sources = np.array([anchor.sighting.view.camera.source for anchor in anchors])
    rays = np.array([anchor.sighting.view.camera.rays(anchor.pixels[0]) for anchor in anchors])
    return np.cross(points @ pose[:3, :3].T + pose[:3, 3] - sources, rays)


def landmark_poses(anchors: Sequence[Anchor], model: ShapeModel, views: Sequence[ViewEvidence]) -> list[np.ndarray]:
    """Every pose of the mean that explains the landmarks about as well as the best. None from fewer than three."""
    marked = {anchor.vertices.tobytes(): model.mean.vertices[anchor.vertices[0]].mean(axis=0) for anchor in anchors}
    if len(marked) < 3:
        return []
    from scipy.optimize import least_squares

    centre = np.mean(list(marked.values()), axis=0)

    def pose(values: np.ndarray) -> np.ndarray:
        linear = Rotation.from_rotvec(values[:3]).as_matrix() * np.exp(0.1 * values[6])
        return make_pose(linear, views[0].aim + 50 * values[3:6] - linear @ centre)

    def misses(values: np.ndarray) -> np.ndarray:
        return np.append(landmark_misses(anchors, model, pose(values)) / LANDMARK_MM, (values[6], *(0.1 * values[3:6])))

    starts = Rotation.create_group("T").as_rotvec()
    fits = [least_squares(misses, np.append(start, np.zeros(4)), method="lm", ftol=1e-3) for start in starts]
    best = min(fit.cost for fit in fits)
    return [pose(fit.x) for fit in fits if fit.cost < best + 2]

"""A reconstruction against a CT or a reference surface, and a study made from a CT."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from spssm.analysis.ct_alignment import align, ct_target, surface_target
from spssm.analysis.setups import UP, ct_study, framing_shots
from spssm.errors import InputError
from spssm.imaging.ct import CT
from spssm.imaging.exposure import Exposure
from spssm.imaging.study import Study
from spssm.progress import Progress, silent
from spssm.shape.distance import Locator
from spssm.shape.registration import identify
from spssm.shape.repair import repaired
from spssm.shape.surface import Surface

LEAST_SUPPORT = 0.6


@dataclass(frozen=True, eq=False)
class Comparison:
    pose: np.ndarray
    """From the study's frame to the CT's or the reference's."""
    support: float
    """The share of the bone that lies on a face of the CT's bones, or of the reference."""
    distances: np.ndarray | None = None
    """(V,) mm from the reference, positive outside it, and NaN where the reference is cut short."""
    statistics: Mapping[str, Mapping[str, float]] | None = None
    """`rms_mm`, `mean_mm` and `max_mm`, by area: over `all` that the reference has, and what of it was `seen`."""


def compare(
    bones: Mapping[str, tuple[Surface, np.ndarray]],
    side: str,
    ct: CT | None = None,
    reference: Surface | None = None,
    up: np.ndarray = UP,
    progress: Progress = silent,
) -> dict[str, Comparison]:
    """Align each bone, given with its seen vertices (V,): to the reference if that is this bone, or else to the CT.

    `up` is the direction of the patient's head in the CT. A bone that is not found is left out.
    """
    comparisons = {}
    if reference is not None:
        progress(0.05, "Recognising the reference")
        reference = repaired(reference, "the reference")
        match = identify(reference, next(iter(bones)) if len(bones) == 1 else None, side, "the reference")
        name = str(match.model.bone)
        progress(0.3, f"Aligning the {name}")
        surface, seen = bones[name]
        pose, support = align(surface, seen, surface_target(reference))
        placed = surface.transformed(pose)
        covered = match.covered[KDTree(match.in_surface_frame(match.rough).vertices).query(placed.vertices)[1]]
        if not (covered & seen).any():
            raise InputError(f"the reference has no part of the {name} that the radiographs show")
        distances = np.where(covered, Locator(reference).signed_distances(placed.vertices), np.nan)
        parts = {"seen": covered & seen, "all": covered}
        statistics = {key: _statistics(distances[part], placed.vertex_areas[part]) for key, part in parts.items()}
        comparisons[name] = Comparison(pose, support, distances, statistics)
    if ct is not None and (rest := [name for name in bones if name not in comparisons]):
        progress(0.5, "Finding the bones in the CT")
        target = ct_target(ct, up)
        for done, name in enumerate(rest):
            progress(0.6 + 0.4 * done / len(rest), f"Aligning the {name}")
            pose, support = align(*bones[name], target, [each.pose for each in comparisons.values()])
            if support >= LEAST_SUPPORT:
                comparisons[name] = Comparison(pose, support)
    if not comparisons:
        raise InputError(f"the CT shows no {side} {' or '.join(bones)} of this shape: check the side, or segment it")
    return comparisons


def radiographs_of_ct(
    ct: CT,
    pose: np.ndarray,
    side: str,
    bones: Sequence[str],
    angles_deg: Sequence[float],
    target: np.ndarray | None = None,
    field_mm: float | None = None,
) -> Study:
    """Views round the patient's long axis. `ct` and `target` are in their LPS, which `pose` puts in the world."""
    shots = framing_shots(ct.bone_points(), UP, angles_deg, (512, 512), 800, target, field_mm)
    study = ct_study(ct, side, bones, shots, Exposure(photons=200_000, scatter=0.01))
    return replace(study, views=tuple(replace(view, camera=view.camera.transformed(pose)) for view in study.views))


def _statistics(distances: np.ndarray, areas: np.ndarray) -> dict[str, float]:
    return {
        "rms_mm": float(np.sqrt(np.average(distances**2, weights=areas))),
        "mean_mm": float(np.average(np.abs(distances), weights=areas)),
        "max_mm": float(np.abs(distances).max()),
    }

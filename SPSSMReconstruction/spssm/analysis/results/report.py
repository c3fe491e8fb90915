"""report.json: what a reconstruction found, and how far to trust it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from spssm import __version__
from spssm.analysis.confidence.next_shot import Shot
from spssm.analysis.confidence.uncertainty import Margins
from spssm.analysis.confidence.withholding import withheld_measurements
from spssm.analysis.measurements import DEFINITIONS, measure
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.fitting.solving.fractures import displacement
from spssm.fitting.solving.solver import Placement

REPORT_VERSION = 1
_CLINICAL = ("measurements", "intervals", "withheld", "axes")


def report(result: Reconstruction, margins: Mapping[str, Margins | None], shot: Shot | None) -> dict[str, Any]:
    clinical = {name: _measurements(result, bone, margins[name]) for name, bone in result.bones.items()}
    views = [
        {
            "name": given.name,
            "moment": given.moment,
            "trusted": view.trusted,
            "reasons": view.reasons,
            "residuals": [asdict(residual) for residual in view.residuals],
            "camera": view.camera.to_json(),
        }
        for given, view in zip(result.study.views, result.views, strict=True)
    ]
    return {
        "version": REPORT_VERSION,
        "spssm": __version__,
        "trusted": result.trusted,
        "reasons": result.reasons,
        "notes": result.notes,
        "method": result.method,
        "side": result.study.side,
        **{section: {name: each[section] for name, each in clinical.items()} for section in _CLINICAL},
        "next_shot": shot and asdict(shot),
        "views": views,
        "bones": {name: _bone(bone, margins[name]) for name, bone in result.bones.items()},
    }


def _measurements(result: Reconstruction, bone: BoneResult, margins: Margins | None) -> dict[str, dict[str, Any]]:
    """Each of `_CLINICAL`, by measurement."""
    measured = measure(bone.model, bone.surface.vertices)
    withheld = withheld_measurements(result, bone, measured)
    values: dict[str, Any] = {each.key: None for each in DEFINITIONS[bone.model.bone]}
    intervals, axes = dict(values), {}
    for key, each in measured.items():
        if key in withheld:
            continue
        values[key] = _rounded(each.value)
        if margins:
            intervals[key] = [_rounded(each.value + sign * margins.measurements[key]) for sign in (-1, 1)]
        axes[key] = {
            "lines": {name: _rounded(line) for name, line in each.lines.items()},
            "spheres": [{"centre": _rounded(centre), "radius": _rounded(radius)} for centre, radius in each.spheres],
        }
    return dict(zip(_CLINICAL, (values, intervals, withheld, axes), strict=True))


def _rounded(numbers: float | np.ndarray) -> Any:
    return np.round(np.asarray(numbers, float), 2).tolist()


def _bone(bone: BoneResult, margins: Margins | None) -> dict[str, Any]:
    poses = [{**placement._asdict(), "pose": pose} for placement, pose in bone.poses.items()]
    areas = bone.shape.vertex_areas
    entry: dict[str, Any] = {
        "segments": bone.partition.names,
        "predicted_share": _rounded(np.average(bone.seen == 0, weights=areas)),
        "uncertainty_mm": {
            name: _rounded(np.average(margins.surface, weights=areas * region)) if margins and region.any() else None
            for name, region in (("imaged", bone.seen > 0), ("predicted", bone.seen == 0))
        },
        "poses": poses,
    }
    pair = [bone.poses.get(Placement(bone.placement.moment, fragment)) for fragment in ("proximal", "distal")]
    if pair[0] is not None and pair[1] is not None:
        heights = np.abs(bone.shape.vertices[:, 2] - np.mean(list(bone.breaks.values())))
        middle = bone.shape.vertices[heights < heights.min() + 4].mean(axis=0)
        entry["fracture"] = {"restored_from": bone.restored_from, **displacement(pair[0], pair[1], middle)}
    return entry

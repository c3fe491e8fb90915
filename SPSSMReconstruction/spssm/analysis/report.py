"""report.json: what a reconstruction found, and how far to trust it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from spssm import __version__
from spssm.fitting.fractures import displacement
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.fitting.solver import Placement

REPORT_VERSION = 1


def report(result: Reconstruction) -> dict[str, Any]:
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
        "views": views,
        "bones": {name: _bone(bone) for name, bone in result.bones.items()},
    }


def _bone(bone: BoneResult) -> dict[str, Any]:
    poses = [{**placement._asdict(), "pose": pose} for placement, pose in bone.poses.items()]
    entry: dict[str, Any] = {"segments": bone.partition.names, "poses": poses}
    pair = [bone.poses.get(Placement(bone.placement.moment, fragment)) for fragment in ("proximal", "distal")]
    if pair[0] is not None and pair[1] is not None:
        heights = np.abs(bone.shape.vertices[:, 2] - np.mean(list(bone.breaks.values())))
        middle = bone.shape.vertices[heights < heights.min() + 4].mean(axis=0)
        entry["fracture"] = {"restored_from": bone.restored_from, **displacement(pair[0], pair[1], middle)}
    return entry

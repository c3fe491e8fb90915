"""A reconstruction as a folder of files."""

from pathlib import Path

import numpy as np

from spssm.analysis.overlays import overlay_picture
from spssm.analysis.report import report
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.imaging.radiograph import write_png
from spssm.shape.deformities import fractured
from spssm.shape.surface import Surface
from spssm.shape.surface_files import write_surface
from spssm.storage import staged_folder, write_json


def write_results(result: Reconstruction, folder: Path | str) -> None:
    """Write each bone's surface and fragments, an overlay per view and report.json: all of them, or none."""
    with staged_folder(folder) as scratch:
        for name, bone in result.bones.items():
            write_surface(scratch / f"{name}.ply", bone.surface)
            for fragment, surface in fragment_surfaces(bone).items():
                write_surface(scratch / f"{name}-{fragment}.ply", surface)
        for view in range(len(result.views)):
            write_png(scratch / f"overlay-{view + 1}.png", overlay_picture(result, view))
        write_json(scratch / "report.json", report(result))


def fragment_surfaces(bone: BoneResult) -> dict[str, Surface]:
    """The closed fragments as found, each at the lowest moment that shows it."""
    heights, surfaces = bone.shape.vertices[:, 2], {}
    for fragment, height in bone.breaks.items():
        level = float(np.clip((height - heights.min()) / np.ptp(heights), 0.01, 0.99))
        pose = next(pose for placement, pose in bone.poses.items() if placement.fragment == fragment)
        surfaces[fragment] = fractured(bone.shape, level)[fragment == "distal"].transformed(pose)
    return surfaces

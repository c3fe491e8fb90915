"""A view's camera from a phantom shot whose beads the user can correct, a camera file, or distances and angles."""

from pathlib import Path

import numpy as np
import slicer

from spssm.errors import InputError, about
from spssm.imaging.acquisition import Acquisition, merged, rough_camera
from spssm.imaging.calibration.intrinsics import Intrinsics
from spssm.imaging.calibration.matching import Shot, found
from spssm.imaging.calibration.phantom import Identified, plate_coordinates
from spssm.imaging.calibration.phantom_fit import Calibration
from spssm.imaging.calibration.results import RESIDUAL_GAIN, read_bead_discs
from spssm.imaging.camera_files import Conventions
from spssm.imaging.radiograph import Run, is_dicom, read_radiograph
from spssm.imaging.study_assembly import ViewSource, acquisition_from_tags, filed_view
from SPSSMReconstructionLib import frames, nodes
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.marks import style_markup
from SPSSMReconstructionLib.nodes import Node
from SPSSMReconstructionLib.radiographs import Radiograph, grey_frame

FOUND_COLOR, MISSING_COLOR, RESIDUAL_COLOR = (0.0, 0.9, 0.35), (1.0, 0.55, 0.0), (1.0, 0.1, 0.25)
MOVED_PX = 0.05
SAME_IMAGE = 0.99999
"""A correlation that two frames of one run do not reach."""
PHANTOM_ROLES = "shot", "beads", "residuals"


def camera_from_file(view: Radiograph, path: Path, conventions: Conventions) -> None:
    given = filed_view(Shot(view.name, view.image), ViewSource(path, conventions=conventions), path)
    view.drop(*PHANTOM_ROLES)
    view.set_camera(given.camera, "file", path.name, discs=[] if given.ignored is None else read_bead_discs(path))


def camera_from_geometry(view: Radiograph, typed: Acquisition, known: Intrinsics | None = None) -> None:
    """From the DICOM tags of the view's file, if it has any, and what is typed over them."""
    tags = _tags(view)
    with about(view.name if tags else f"{view.name} differs from its DICOM file, whose tags are not used"):
        acquisition, uncertainty = merged(tags or Acquisition(), typed)
        camera = rough_camera(acquisition, view.size, uncertainty, known)
    view.drop(*PHANTOM_ROLES)
    view.set_camera(camera, "tags" if typed == Acquisition() else "typed", centred=acquisition.centre_mm is not None)


def set_phantom_shot(view: Radiograph, image: np.ndarray | None) -> None:
    """A separate shot of the phantom from this view's source, or None if the beads are in the view itself."""
    if image is not None and image.shape[::-1] != view.size:
        raise InputError(f"the phantom shot must be {view.size[0]}×{view.size[1]} pixels, as {view.name} is")
    view.drop(*PHANTOM_ROLES)
    if image is not None:
        view.add_picture(f"{view.name} phantom", "shot", image)


def bead_list(view: Radiograph) -> Node:
    """Markups labelled with the beads' numbers. Those that were not found are unselected, where they are expected."""
    node = nodes.find_one(view.scene, "beads", view.node)
    if node is None:
        node = view.carry(nodes.add_node(view.scene, "MarkupsFiducial", f"{view.name} beads", "beads", view.node))
        style_markup(node, FOUND_COLOR)
        display = node.GetDisplayNode()
        display.SetColor(MISSING_COLOR)
        display.SetGlyphType(display.Cross2D)
        display.SetGlyphScale(2.5)
        display.SetTextScale(2.0)
    return node


def identified_beads(view: Radiograph) -> Identified:
    """The beads that the user has placed, dragged or deleted, now or before an earlier calibration."""
    node, placed = bead_list(view), {}
    for at in range(node.GetNumberOfControlPoints()):
        if node.GetNthControlPointPositionStatus(at) == node.PositionDefined:
            label = node.GetNthControlPointLabel(at)
            if not label.isdecimal():
                raise InputError(f"the point {label!r} must be labelled with its bead's number")
            placed[int(label) - 1] = view.to_pixels(frames.flipped(node.GetNthControlPointPositionWorld(at)))[:2]
    entry = nodes.record(node)
    shown = {bead: np.array(pixel) for bead, pixel in entry.get("shown", ())}
    identified: Identified = {bead: pixel and np.array(pixel) for bead, pixel in entry.get("identified", ())}
    identified |= dict.fromkeys(shown.keys() - placed.keys())
    return identified | {
        bead: pixel for bead, pixel in placed.items() if np.linalg.norm(pixel - shown.get(bead, np.inf)) > MOVED_PX
    }


def start_calibration(view: Radiograph, beads: np.ndarray, known: Intrinsics | None = None) -> Job:
    if plate_coordinates(beads) is not None:
        raise InputError(
            "a flat phantom fixes no pose: run `spssm calibrate` on it, and give the result as --intrinsics"
        )
    separate, identified = nodes.find_one(view.scene, "shot", view.node), identified_beads(view)

    def done(outcome: tuple[list[Calibration], dict[str, str]]) -> None:
        calibrations, refused = outcome
        if refused or view.scene is None:
            raise InputError(next(iter(refused.values()), "the view was deleted during its calibration"))
        (calibration,) = calibrations
        detail = f"{calibration.matched} beads, {calibration.rms_px:.2f} px"
        view.set_camera(calibration.camera, "phantom", detail, discs=[] if separate else calibration.discs)
        _show_beads(view, calibration, identified)

    shot = Shot(view.name, grey_frame(separate or view.node, 0), identified)
    return Job(
        "spssm.imaging.calibration.phantom_fit:calibrate", {"shots": [shot], "beads": beads, "known": known}, done
    )


def _show_beads(view: Radiograph, calibration: Calibration, identified: Identified) -> None:
    matched, node = found(calibration.pixels), bead_list(view)
    pixels = np.where(matched[:, None], calibration.pixels, calibration.camera.project(calibration.beads))
    shown, points = np.flatnonzero(matched | calibration.in_view).tolist(), frames.flipped(view.to_world(pixels))
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for bead in shown:
            at = node.AddControlPointWorld(*points[bead], str(bead + 1))
            node.SetNthControlPointSelected(at, bool(matched[bead]))
    nodes.update_record(node, shown=[(bead, pixels[bead]) for bead in shown], identified=list(identified.items()))
    tips = pixels[matched] + RESIDUAL_GAIN * calibration.residuals[matched]
    view.draw("residuals", np.stack([pixels[matched], tips], axis=1), color=RESIDUAL_COLOR)


def _tags(view: Radiograph) -> Acquisition | None:
    """Of the view's file. None if the view was cropped, turned or reordered since, as they then describe another."""
    entry = view.record
    path = Path(entry.get("path") or "")
    if not (path.is_file() and is_dicom(path)):
        return Acquisition()
    chosen = [min(entry["frame"], len(Run(path).frames) - 1)]
    stored, shown = read_radiograph(path, chosen), view.image
    if stored.shape != shown.shape:
        return None
    # Readers differ in the scale and the sign of their grey values, and only ours darkens what a shutter hides.
    exposed = stored > stored.min()
    same = exposed.any() and abs(np.corrcoef(stored[exposed], shown[exposed])[0, 1]) > SAME_IMAGE
    return acquisition_from_tags(path, chosen) if same else None

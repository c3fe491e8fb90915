"""A study from image files and whatever is known of their cameras."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from spssm.errors import InputError, about
from spssm.imaging.acquisition import FROM_TAGS, Acquisition, merged, rough_camera
from spssm.imaging.calibration.ball import RADIUS_SD_PX, find_ball, tie_to_balls
from spssm.imaging.calibration.beads import covered, find_beads
from spssm.imaging.calibration.intrinsics import Intrinsics
from spssm.imaging.calibration.markers import join_moments
from spssm.imaging.calibration.matching import Shot
from spssm.imaging.calibration.phantom import Identified, plate_coordinates
from spssm.imaging.calibration.phantom_fit import calibrate
from spssm.imaging.calibration.results import read_bead_discs
from spssm.imaging.camera import CameraUncertainty
from spssm.imaging.camera_files import Conventions, read_camera
from spssm.imaging.radiograph import Choice, Run, check_total_pixels
from spssm.imaging.study import Study, View, check_view_count
from spssm.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class ViewSource:
    """One view's image, and what the user knows of it."""

    path: Path
    frames: Sequence[int] | None = None
    moment: int = 0
    camera_file: Path | None = None
    conventions: Conventions = field(default_factory=Conventions)
    typed: Acquisition = field(default_factory=Acquisition)
    intrinsics: Intrinsics | None = None
    identified: Identified = field(default_factory=dict)
    ball_at: tuple[float, float] | None = None


def assemble_study(
    sources: Sequence[ViewSource],
    side: str,
    bones: Sequence[str],
    *,
    fiducials: np.ndarray | None = None,
    ball_mm: float | None = None,
    markers: bool = False,
    paired: bool = False,
    progress: Progress = silent,
) -> Study:
    """The cameras come from files, else from `fiducials` (N, 3), else roughly from tags and typed values.

    If `paired`, each two sources are the planes of a biplane run, and the second's frames follow from the first's.
    Views are named by number, since file names often name the patient.
    """
    check_view_count(len(sources))
    filed = [source.camera_file is not None for source in sources]
    if any(filed) and not all(filed):
        raise InputError("give a camera file for every view or for none: the views must share one frame")
    if all(filed) + (fiducials is not None) + (ball_mm is not None) > 1:
        raise InputError("camera files, fiducials and a ball each set the scale: give one of them")
    if all(filed) and any(source.intrinsics or source.typed != Acquisition() for source in sources):
        raise InputError("a camera file is complete: give no intrinsics, distances or angles with it")

    open_run = cache(Run)
    notes: list[str] = []
    if paired:
        sources, notes = _paired(sources, open_run)
    choices = [open_run(source.path).choose(source.frames) for source in sources]
    check_total_pixels(choices)
    for choice in choices:
        choice.check_side(side)

    views, guesses = [], []
    for number, (source, choice) in enumerate(zip(sources, choices, strict=True), 1):
        progress((number - 1) / len(sources), f"view {number}")
        shot = Shot(f"view-{number}", choice.read(), source.identified)
        with about(source.path):
            if source.camera_file:
                views.append(filed_view(shot, source, source.camera_file))
            elif fiducials is not None:
                view, note = _fiducial_view(shot, source, fiducials)
                views.append(view)
                notes.append(note)
            else:
                guesses.append(merged(_tagged_acquisition(choice), source.typed))
                views.append(_rough_view(shot, source, *guesses[-1], with_ball=ball_mm is not None))
    if guesses:
        views, notes_on_scale = _place_rough_views(views, sources, guesses, ball_mm)
        notes += notes_on_scale
    if markers:
        views, notes_on_markers = join_moments(views)
        notes += notes_on_markers
    progress(1, "done")
    return Study(side, tuple(bones), tuple(views), notes=tuple(notes))


def acquisition_from_tags(path: Path, frames: Sequence[int] | None = None) -> Acquisition:
    """What the file says of these frames, which is nothing unless it is DICOM."""
    return _tagged_acquisition(Run(path).choose(frames))


def filed_view(shot: Shot, source: ViewSource, file: Path) -> View:
    view = View(shot.image, read_camera(file, shot.size, source.conventions), shot.name, source.moment)
    discs = read_bead_discs(file)
    if len(discs):
        # The beads are in the patient's image if that was calibrated itself, and not a shot of the phantom alone.
        spots = find_beads(shot.image).pixels
        if (np.linalg.norm(discs[:, None, :2] - spots, axis=2) < discs[:, 2:]).any(axis=1).sum() >= 6:
            return replace(view, ignored=covered(view, discs[:, :2], discs[:, 2]))
    return view


def _tagged_acquisition(choice: Choice) -> Acquisition:
    frames = [choice.frames[at] for at in (0, len(choice.frames) // 2, -1)]
    tagged = [(header, frame.place) for frame in frames if (header := choice.run.header(frame.file))]
    if not tagged:
        return Acquisition()
    from spssm.imaging.dicom_geometry import read_acquisition

    first, middle, last = (read_acquisition(*each) for each in tagged)
    for name in ("primary_deg", "secondary_deg", "centre_mm"):
        ends = getattr(first, name), getattr(last, name)
        if all(isinstance(end, float | tuple) for end in ends) and np.abs(np.subtract(*ends)).max() > 0.5:
            raise InputError("the arm or the table moves during these frames, so they cannot be averaged")
    return middle


def _paired(sources: Sequence[ViewSource], open_run: Callable[[Path], Run]) -> tuple[list[ViewSource], list[str]]:
    from spssm.imaging.dicom import frame_times

    @cache
    def times(path: Path) -> np.ndarray:
        run, each_file = open_run(path), []
        for file in dict.fromkeys(frame.file for frame in run.frames):
            if not (header := run.header(file)):
                raise InputError(f"{path} is not DICOM, so it has no times to pair frames by")
            each_file.append(frame_times(header))
        return np.concatenate(each_file)

    if len(sources) % 2:
        raise InputError("--pair needs the images two by two")
    pairs, notes = [], []
    for first, second in zip(sources[::2], sources[1::2], strict=True):
        open_run(first.path).choose(first.frames)
        second, note = _nearest_in_time(first, second, times(first.path), times(second.path))
        pairs += [first, second]
        notes.append(note)
    return pairs, notes


def _nearest_in_time(
    first: ViewSource, second: ViewSource, leading: np.ndarray, following: np.ndarray
) -> tuple[ViewSource, str]:
    """`second` at the frames nearest to those of `first`, given the times of both runs; and a note on the delay."""
    frames = list(first.frames or [0])
    # Rounding makes a frame that lies midway between two always take the earlier.
    delays = np.abs(following - leading[frames, None]).round(5)
    delay, period = delays.min(axis=1).max(), np.median(np.abs(np.diff(following))) if len(following) > 1 else 0.1
    if delay > period:
        raise InputError(
            f"{second.path} has no frame within {delay:.2f} s of that of {first.path}: they are not one run"
        )
    nearest = sorted(set(delays.argmin(axis=1).tolist()))
    note = f"Frame {frames[0]} is paired with frame {nearest[0]} of the other plane, {1000 * delay:.0f} ms apart."
    return replace(second, frames=nearest, moment=first.moment), note


def _fiducial_view(shot: Shot, source: ViewSource, fiducials: np.ndarray) -> tuple[View, str]:
    if plate_coordinates(fiducials) is not None:
        raise InputError("flat fiducials cannot tell a mirrored image from a true one: they need depth")
    calibrations, refused = calibrate([shot], fiducials, source.intrinsics)
    if refused:
        raise InputError(refused[shot.name])
    (calibration,) = calibrations
    view, discs = View(shot.image, calibration.camera, shot.name, source.moment), calibration.discs
    note = f"{shot.name}: camera from {calibration.matched} fiducials, {calibration.rms_px:.2f} px RMS."
    return replace(view, ignored=covered(view, discs[:, :2], discs[:, 2])), note


def _rough_view(
    shot: Shot, source: ViewSource, acquisition: Acquisition, uncertainty: CameraUncertainty, with_ball: bool
) -> View:
    if with_ball and acquisition.patient_mm is None:
        acquisition = replace(acquisition, patient_mm=_usual_distance(acquisition))
    camera = rough_camera(acquisition, shot.size, uncertainty, source.intrinsics)
    return View(shot.image, camera, shot.name, source.moment)


def _place_rough_views(
    views: list[View],
    sources: Sequence[ViewSource],
    guesses: list[tuple[Acquisition, CameraUncertainty]],
    ball_mm: float | None,
) -> tuple[list[View], list[str]]:
    acquisitions, uncertainties = zip(*guesses, strict=True)
    origin = "DICOM tags" if set(uncertainties) == {FROM_TAGS} else "nominal distances and angles"
    notes = [f"The cameras are a first guess from {origin}, and are refined with the bone."]
    centred = [each.centre_mm is not None for each in acquisitions]
    if any(centred) and not all(centred):
        raise InputError("only some views state the table's position: give --centre for each")
    if not any(centred):
        notes.append("No table position is known, so all views are taken to aim at one point of the limb.")

    balls = []
    distances = [each.patient_mm or _usual_distance(each) for each in acquisitions]
    for view, source, acquisition, distance in zip(views, sources, acquisitions, distances, strict=True):
        with about(source.path):
            balls.append(None if ball_mm is None else find_ball(view, ball_mm, distance, source.ball_at))
            if balls[-1] is None and acquisition.patient_mm is None:
                raise InputError(f"no ball of {ball_mm:g} mm shows in it: give --ball-at or --patient-distance")
    seen = [ball for ball in balls if ball]
    if ball_mm is None:
        spread = max(each.translation_mm for each in uncertainties)
        notes.append(
            f"The scale rests on the source-to-patient distance: an error of {spread:g} mm in it changes the bone's "
            f"size by {spread / min(distances):.1%}. A ball of known size in the images would fix it."
        )
        return views, notes
    if len(seen) < 2:
        raise InputError(f"a ball of {ball_mm:g} mm shows in {len(seen)} views, and 2 are needed: give --ball-at")
    notes.append(
        f"The scale rests on a ball of {ball_mm:g} mm in {len(seen)} of {len(views)} views: an error of "
        f"{RADIUS_SD_PX} px in its radius changes the bone's size by {RADIUS_SD_PX / seen[0].radius_px:.1%}."
    )
    return tie_to_balls(views, balls), notes


def _usual_distance(acquisition: Acquisition) -> float:
    """Only a start for the search for a ball, which then gives the distance."""
    return 0.8 * (acquisition.detector_mm or 1000)

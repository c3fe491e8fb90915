"""Cameras from shots of a bead phantom."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from spssm.errors import InputError
from spssm.imaging.calibration.adjustment import Adjustment, Deviations, adjust
from spssm.imaging.calibration.intrinsics import Intrinsics
from spssm.imaging.calibration.matching import Matcher, Shot, found
from spssm.imaging.calibration.projective import apply_map, fit_maps, nearest_matches
from spssm.imaging.camera import LEAST_DEPTH_MM, Camera
from spssm.progress import Progress, silent
from spssm.rigid import procrustes

MAX_SOURCE_SD = 0.05
"""As a fraction of its distance."""
MAX_NOISE = 0.0015
"""In image widths."""
SOURCE_DISTANCES_MM = (LEAST_DEPTH_MM, 5000)
MAX_PLATE_SIGHTINGS = 30_000
"""Beads times shots, since the shots of a flat phantom are fitted together."""
BEADS_FOR_DISTORTION = 20
DECISIVE = 10.0
"""The log evidence by which one mirroring, or a distortion, must beat the other account."""


@dataclass(frozen=True, eq=False)
class Calibration:
    shot: Shot
    camera: Camera
    """In the phantom's frame. Unless `pose_known`, only its intrinsics and distortion mean anything."""
    pose_known: bool
    deviations: Deviations
    beads: np.ndarray
    """The phantom (N, 3)."""
    pixels: np.ndarray
    """Where each bead was found (N, 2), or NaN."""

    @property
    def residuals(self) -> np.ndarray:
        """Found minus projected (N, 2), or NaN."""
        return self.pixels - self.camera.project(self.beads)

    @property
    def matched(self) -> int:
        return int(found(self.pixels).sum())

    @property
    def in_view(self) -> np.ndarray:
        """Which beads project into the image."""
        return (np.abs(2 * self.camera.project(self.beads) + 1 - self.shot.size) < self.shot.size).all(axis=1)

    @property
    def discs(self) -> np.ndarray:
        """Column, row and radius of every bead in view, found or not."""
        spots, pixels = self.shot.spots, self.camera.project(self.beads[self.in_view])
        if not len(spots):
            return np.column_stack([pixels, np.full(len(pixels), max(self.shot.size) / 150)])
        gaps, nearest = KDTree(spots.pixels).query(pixels)
        radii = spots.radii[nearest]
        usual = np.median(radii[gaps <= np.median(gaps[found(self.pixels)[self.in_view]])])
        return np.column_stack([pixels, np.where(gaps < usual, radii, 1.15 * usual)])

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.nanmean(np.sum(self.residuals**2, axis=1))))


def calibrate(
    shots: Sequence[Shot], beads: np.ndarray, known: Intrinsics | None = None, progress: Progress = silent
) -> tuple[list[Calibration], dict[str, str]]:
    """The calibrated shots, and by name why the others were refused.

    Each shot of a 3D phantom stands alone. The shots of a flat one are of one device, and are fitted together.
    """
    matcher, calibrations, refused = Matcher(beads), [], {}
    if matcher.flat and len(shots) * len(beads) > MAX_PLATE_SIGHTINGS:
        raise InputError(
            f"a flat phantom of {len(beads)} beads takes at most {MAX_PLATE_SIGHTINGS // len(beads)} shots"
        )
    plates: dict[Shot, np.ndarray] = {}
    for number, shot in enumerate(shots):
        progress(number / (len(shots) + 1), f"finding the beads in {shot.name}")
        try:
            device = known or Intrinsics(next(iter(plates), shot).size)
            device.check_size(shot.size)
            pixels = matcher.match(shot, device.distortion)
            if matcher.flat:
                plates[shot] = pixels
            else:
                calibrations.append(_calibrate_solid(shot, beads, pixels, device))
        except InputError as error:
            refused[shot.name] = str(error)
    if plates:
        progress(len(shots) / (len(shots) + 1), "fitting the camera")
        if len(plates) < 3:
            reasons = "".join(f"; {name}: {reason}" for name, reason in refused.items())
            raise InputError(f"a flat phantom needs 3 or more shots at different tilts, not {len(plates)}{reasons}")
        calibrations = _calibrate_flat(plates, beads, matcher.points, known or Intrinsics(next(iter(plates)).size))
    progress(1, "done")
    return calibrations, refused


def _calibrate_solid(shot: Shot, beads: np.ndarray, pixels: np.ndarray, known: Intrinsics) -> Calibration:
    _check_count(shot, pixels, known)
    points, seen = beads[found(pixels)], pixels[found(pixels)]
    distorted = len(seen) >= BEADS_FOR_DISTORTION
    fits = []
    for hand in (1, -1):
        start = _distant_start(points, seen, _first_matrix(known) * [hand, 1, 1])
        try:
            fits.append(adjust([start], [points], [seen], known, distorted))
        except InputError:  # the wrong mirroring may ask for an impossible distortion
            continue
    if not fits:
        raise InputError("the spots in the image are not this phantom's beads")
    fits.sort(key=lambda fit: -fit.log_evidence)
    (calibration,) = _settle(fits[0], {shot: pixels}, beads, known, pose_known=True)
    if len(fits) == 2 and fits[0].log_evidence - fits[1].log_evidence < DECISIVE:
        raise InputError("the beads in view have too little depth to tell whether the image is mirrored")
    return calibration


def _calibrate_flat(
    plates: dict[Shot, np.ndarray], beads: np.ndarray, plane: np.ndarray, known: Intrinsics
) -> list[Calibration]:
    matrix, starts = _first_matrix(known), []
    into_plane = procrustes(beads, np.column_stack([plane, np.zeros(len(plane))]))
    for pixels in plates.values():
        first, second, shift = np.linalg.solve(matrix, fit_maps(plane[found(pixels)], pixels[found(pixels)])).T
        left, scales, right = np.linalg.svd(np.column_stack([first, second]), full_matrices=False)
        first, second = (left @ right).T
        pose = np.column_stack([first, second, np.cross(first, second), shift / scales.mean()])
        starts.append(Camera(matrix @ pose @ into_plane))
    fit = adjust(starts, *_observations(plates, beads), known, distorted=True)
    return _settle(fit, plates, beads, known, pose_known=False)


def _settle(
    fit: Adjustment, matches: dict[Shot, np.ndarray], beads: np.ndarray, known: Intrinsics, pose_known: bool
) -> list[Calibration]:
    """Match again through the fitted cameras, keep the distortion only if the beads call for it, and check."""
    span = max(known.size)
    for _ in range(3):
        if pose_known:
            fit, matches = _without_impostor(fit, matches, beads, known)
        errors = [camera.project(beads) - pixels for camera, pixels in zip(fit.cameras, matches.values(), strict=True)]
        # The median ignores a stray spot taken for a hidden bead. A plate's shots share one distortion, so fit worse.
        usual = np.nanmedian(np.linalg.norm(errors, axis=2))
        tolerance = np.clip((6 if pose_known else 20) * usual, 0.002 * span, 0.008 * span)
        renewed = {
            shot: shot.matched(nearest_matches(camera.project(beads), shot.spots.pixels, tolerance))
            for shot, camera in zip(matches, fit.cameras, strict=True)
        }
        for shot, pixels in renewed.items():
            _check_count(shot, pixels, known if pose_known else None)
        if not all(np.array_equal(renewed[shot], matches[shot], equal_nan=True) for shot in matches):
            matches, fit = renewed, _refitted(fit, renewed, beads, known)
    plain = adjust(fit.cameras, *_observations(matches, beads), known, distorted=False)
    fit = fit if fit.log_evidence > plain.log_evidence + DECISIVE / 2 else plain

    calibrations = [
        Calibration(shot, camera, pose_known, deviations, beads, pixels)
        for (shot, pixels), camera, deviations in zip(matches.items(), fit.cameras, fit.deviations, strict=True)
    ]
    _check(calibrations, fit.noise_px / span)
    return calibrations


def _refitted(fit: Adjustment, matches: dict[Shot, np.ndarray], beads: np.ndarray, known: Intrinsics) -> Adjustment:
    points, seen = _observations(matches, beads)
    return adjust(fit.cameras, points, seen, known, distorted=sum(map(len, seen)) >= BEADS_FOR_DISTORTION)


def _without_impostor(
    fit: Adjustment, matches: dict[Shot, np.ndarray], beads: np.ndarray, known: Intrinsics
) -> tuple[Adjustment, dict[Shot, np.ndarray]]:
    """Where beads are few, the distortion bends to meet a stray spot. Only a fit to the others then misses it."""
    ((shot, pixels),) = matches.items()
    misses, worst = fit.left_out_px, np.flatnonzero(found(pixels))[fit.left_out_px.argmax()]
    if len(misses) <= BEADS_FOR_DISTORTION or misses.max() < max(0.003 * max(known.size), 10 * np.median(misses)):
        return fit, matches
    others = {shot: np.where(np.arange(len(beads))[:, None] == worst, np.nan, pixels)}
    return _refitted(fit, others, beads, known), others


def _check_count(shot: Shot, pixels: np.ndarray, known: Intrinsics | None) -> None:
    needed = 4 if known is None else 10 if known.matrix is None else 7
    if (count := found(pixels).sum()) < needed:
        whose = f" in {shot.name}" if known is None else ""
        raise InputError(f"only {count} beads{whose} match the phantom, and {needed} are needed")


def _check(calibrations: list[Calibration], noise: float) -> None:
    for each in calibrations:
        if each.matched < 0.5 * min(each.in_view.sum(), spots := len(each.shot.spots)):
            raise InputError(f"only {each.matched} of {spots} spots in {each.shot.name} match the phantom")
    first = calibrations[0]
    distance = np.median(first.camera.depth(first.beads))
    if noise > MAX_NOISE or max(each.rms_px for each in calibrations) > 3 * MAX_NOISE * max(first.shot.size):
        worst = max(calibrations, key=lambda each: each.rms_px)
        bead = np.nanargmax(np.linalg.norm(worst.residuals, axis=1)) + 1
        raise InputError(
            f"no camera fits the beads: {worst.rms_px:.1f} px RMS in {worst.shot.name}, most at bead {bead}; "
            "check the bead list and any identified points"
        )
    if (
        spread := max(first.deviations.focal_px / first.camera.focal_px, first.deviations.source_mm / distance)
    ) > MAX_SOURCE_SD:
        remedy = "show more of the phantom, or give --intrinsics" if first.pose_known else "tilt the plate 20° or more"
        raise InputError(f"the source's place is uncertain by {spread:.0%} of its distance: {remedy}")
    if not SOURCE_DISTANCES_MM[0] < distance < SOURCE_DISTANCES_MM[1]:
        raise InputError(f"the phantom would be {distance:.0f} mm from the source: is its bead list in mm?")


def _observations(matches: dict[Shot, np.ndarray], beads: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    return [beads[found(each)] for each in matches.values()], [each[found(each)] for each in matches.values()]


def _first_matrix(known: Intrinsics) -> np.ndarray:
    (width, height), focal = known.size, 4.0 * max(known.size)
    guess = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return guess if known.matrix is None else known.matrix


def _distant_start(points: np.ndarray, pixels: np.ndarray, matrix: np.ndarray) -> Camera:
    """The pose that fits if perspective is ignored, which exists for either mirroring of `matrix`."""
    centroid, rays = points.mean(axis=0), apply_map(np.linalg.inv(matrix), pixels)
    slopes = np.linalg.lstsq(points - centroid, rays - rays.mean(axis=0), rcond=None)[0].T
    left, scales, right = np.linalg.svd(slopes, full_matrices=False)
    rotation = np.vstack([left @ right, np.cross(*(left @ right))])
    shift = np.append(rays.mean(axis=0), 1) / scales[0] - rotation @ centroid
    return Camera(matrix @ np.column_stack([rotation, shift]))

"""Distortion from one shot of a square or hexagonal grid that lies on the detector."""

from dataclasses import dataclass

import numpy as np

from spssm.errors import InputError
from spssm.imaging.calibration.intrinsics import Intrinsics
from spssm.imaging.calibration.lattice import index_lattice, lattice_basis
from spssm.imaging.calibration.matching import Shot
from spssm.imaging.distortion import MAX_DEGREE, Distortion, field_disc, fit_distortion

MIN_HOLES = 40
MIN_COVER = 0.35
"""Of the image's area."""


@dataclass(frozen=True, eq=False)
class GridCalibration:
    shot: Shot
    distortion: Distortion
    pixel_mm: float | None
    kind: str
    pixels: np.ndarray
    residuals: np.ndarray
    """Found minus predicted, each from a fit that left that hole out."""

    @property
    def intrinsics(self) -> Intrinsics:
        return Intrinsics(self.shot.size, distortion=self.distortion, pixel_mm=self.pixel_mm)

    @property
    def rms_px(self) -> float:
        return float(np.sqrt(np.mean(np.sum(self.residuals**2, axis=1))))


def calibrate_grid(shot: Shot, pitch_mm: float | None = None) -> GridCalibration:
    """With the distance between neighbouring holes, it also gives the pixel size."""
    if pitch_mm is not None and not 0 < pitch_mm < 200:
        raise InputError(f"the grid's pitch must be between 0 and 200 mm, not {pitch_mm}")
    members, nodes = index_lattice(shot.spots.pixels)
    if len(members) < MIN_HOLES:
        raise InputError(f"no grid is in {shot.name}: {len(members)} spots lie on one, and {MIN_HOLES} are needed")
    pixels = shot.spots.pixels[members]
    basis = lattice_basis(nodes, pixels)
    if (cover := len(nodes) * abs(np.linalg.det(basis)) / shot.image.size) < MIN_COVER:
        raise InputError(f"the grid covers only {cover:.0%} of {shot.name}: it must fill the field")
    kind, ideal, pitch_px = _regular_grid(nodes, pixels)

    disc = field_disc(shot.size, ideal)
    degrees = [degree for degree in range(3, MAX_DEGREE + 1, 2) if degree == 3 or 4 * degree**2 < len(nodes)]
    kept, best = np.ones(len(nodes), bool), None
    for degree in degrees:
        try:
            residuals = _left_out_residuals(ideal, pixels, kept, disc, degree)
        except InputError:  # it would fold the image where there are no holes
            break
        errors = np.linalg.norm(residuals, axis=1)
        if best is None or errors.mean() < 0.98 * best[0]:
            best = errors.mean(), degree, residuals
        # Holes cut by the edge of the field are off centre.
        kept = errors < 5 * np.median(errors)
    if best is None or best[0] > 0.1 * pitch_px:
        raise InputError(f"the spots in {shot.name} are not a regular grid under any smooth distortion")
    distortion = fit_distortion(ideal[kept], pixels[kept], *disc, best[1])
    return GridCalibration(shot, distortion, pitch_mm / pitch_px if pitch_mm else None, kind, pixels, best[2])


def _regular_grid(nodes: np.ndarray, pixels: np.ndarray) -> tuple[str, np.ndarray, float]:
    """The kind, nodes and pitch of the perfect grid that lies nearest to the pixels."""
    seen, fits = pixels @ [1, 1j], []
    for degrees in (90, -90, 60, -60, 120, -120):
        design = np.column_stack([nodes @ [1, np.exp(1j * np.radians(degrees))], np.ones(len(nodes))])
        similarity = np.linalg.lstsq(design, seen, rcond=None)[0]
        fits.append((np.abs(design @ similarity - seen).mean(), degrees, design @ similarity, abs(similarity[0])))
    error, degrees, ideal, pitch = min(fits, key=lambda fit: fit[0])
    if error > 0.06 * np.abs(seen - seen.mean()).mean():
        raise InputError("the grid is neither square nor hexagonal, or does not lie flat on the detector")
    return "square" if abs(degrees) == 90 else "hexagonal", ideal.view(float).reshape(-1, 2), float(pitch)


def _left_out_residuals(
    ideal: np.ndarray, pixels: np.ndarray, kept: np.ndarray, disc: tuple[np.ndarray, float], degree: int
) -> np.ndarray:
    residuals, folds = np.empty_like(pixels), np.random.default_rng(0).permutation(len(pixels)) % 4
    for fold in range(4):
        used = kept & (folds != fold)
        distortion = fit_distortion(ideal[used], pixels[used], *disc, degree)
        residuals[folds == fold] = pixels[folds == fold] - distortion.distort(ideal[folds == fold])
    return residuals

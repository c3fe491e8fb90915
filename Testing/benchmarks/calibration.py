"""Accuracy and time of calibration, on simulated phantoms and on real intensifier shots.

The comparison with OpenCV runs if opencv-python-headless is installed.
"""

import argparse
import importlib.util
import time

import numpy as np

from spssm.imaging.calibration.grid import calibrate_grid
from spssm.imaging.calibration.matching import Shot, read_shots
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.calibration.phantom_fit import calibrate
from support import DATA
from support.fluoroscopy import c_arm, phantom_shot, triangulation_errors, with_intensifier

SIZE = (1024, 1024)
FOLDS = 5


def rms(errors):
    return float(np.sqrt(np.mean(np.sum(np.square(errors), axis=-1))))


def simulated(phantom, intensifier, pairs):
    """Pairs 60° to 90° apart, with 6% noise, a fifth of the beads hidden, four stray balls and two wires."""
    beads, errors, seconds, refusals = read_phantom(phantom), [], [], []
    for seed in range(pairs):
        rng = np.random.default_rng([seed, intensifier])
        first, level = (rng.uniform(0, 360), 0) if phantom == "cage" else (rng.uniform(-90, 0), rng.uniform(-170, 170))
        truths, cameras = [], []
        for angle in (first, first + rng.uniform(60, 90)):
            truth = c_arm(angle, rng, target=(0, 0, level), mirrored=rng.random() < 0.5)
            truths.append(with_intensifier(truth, SIZE, rng) if intensifier else truth)
            image = phantom_shot(truths[-1], SIZE, beads, rng, 3 if phantom == "cage" else 2, noise=0.06)
            start = time.process_time()
            calibrations, refused = calibrate([Shot(str(seed), image)], beads)
            seconds.append(time.process_time() - start)
            cameras += [each.camera for each in calibrations]
            refusals += refused.items()
        if len(cameras) == 2:
            points = rng.uniform(-70, 70, (150, 3))
            points = points[np.hypot(points[:, 0], points[:, 1]) < 65] + (0, 0, level)
            errors.extend(triangulation_errors(truths, cameras, points))
    print(
        f"{phantom}, {'intensifier' if intensifier else 'flat panel'}: {rms(np.c_[errors]):.3f} mm RMS, "
        f"{max(errors):.3f} at most; {np.median(seconds):.2f} CPU s an image, {max(seconds):.2f} at most; "
        f"{len(refusals)} of {2 * pairs} refused",
        *refusals,
    )


def opencv_residuals(beads, pixels, used):
    import cv2

    _, matrix, lens, turns, shifts = cv2.calibrateCamera(
        [beads[kept].astype(np.float32) for kept in used],
        [seen[kept].astype(np.float32) for seen, kept in zip(pixels, used, strict=True)],
        *(SIZE, None, None),
    )
    poses = zip(turns, shifts, strict=True)
    return pixels - np.array([cv2.projectPoints(beads, *pose, matrix, lens)[0][:, 0] for pose in poses])


def bead_plate():
    beads = np.array([[20.0 * column, 20.0 * row, 0] for row in range(5) for column in range(5)])
    shots = read_shots([DATA / "real" / "bead-plate"])
    start = time.process_time()
    calibrations, refused = calibrate(shots, beads)
    seconds = (time.process_time() - start) / len(shots)
    pixels, shots = np.array([each.pixels for each in calibrations]), [each.shot for each in calibrations]
    print(f"plate: {[each.matched for each in calibrations]} beads; refused {refused}; {seconds:.2f} CPU s an image")

    folds = np.random.default_rng(0).permuted(np.tile(np.arange(25) % FOLDS, (len(shots), 1)), axis=1)
    left_out = np.empty_like(pixels)
    for fold in range(FOLDS):
        for shot, out in zip(shots, folds == fold, strict=True):
            shot.identified = dict.fromkeys(np.flatnonzero(out))
        projected = np.array([each.camera.project(beads) for each in calibrate(shots, beads)[0]])
        left_out[folds == fold] = (pixels - projected)[folds == fold]
    print(f"  ours: {rms([each.residuals for each in calibrations]):.3f} px RMS, {rms(left_out):.3f} left out")
    if importlib.util.find_spec("cv2"):
        for fold in range(FOLDS):
            left_out[folds == fold] = opencv_residuals(beads, pixels, folds != fold)[folds == fold]
        print(f"  OpenCV: {rms(opencv_residuals(beads, pixels, folds >= 0)):.3f} px RMS, {rms(left_out):.3f} left out")


def distortion_grid():
    (shot,) = read_shots([DATA / "real" / "distortion-grid" / "grid-orbit-0.png"])
    start = time.process_time()
    grid = calibrate_grid(shot)
    print(
        f"{grid.kind} grid: {len(grid.pixels)} holes, {rms(grid.distortion.undistort(grid.pixels) - grid.pixels):.1f} "
        f"px RMS before, {grid.rms_px:.3f} left out, degree {grid.distortion.degree}; "
        f"{time.process_time() - start:.2f} CPU s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10, help="simulated pairs for each phantom and detector")
    pairs = parser.parse_args().pairs
    for phantom in ("cage", "cradle") if pairs else ():
        for intensifier in (False, True):
            simulated(phantom, intensifier, pairs)
    if (DATA / "real").is_dir():
        bead_plate()
        distortion_grid()
    else:
        print(f"skipped the real shots: no data in {DATA}")


if __name__ == "__main__":
    main()

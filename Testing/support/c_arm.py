"""Whole femurs imaged with an uncalibrated C-arm, as files, and the studies assembled from them."""

from dataclasses import replace

import numpy as np

from spssm.analysis.setups import Shot, simulated_study
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.radiograph import write_png
from spssm.imaging.study_assembly import ViewSource, assemble_study
from support.fluoroscopy import c_arm, distorted, with_beads, with_intensifier, write_xa, xa_camera

SIZE = (1024, 1024)


def _aims(femur):
    z = femur.vertices[:, 2]
    return [femur.vertices[np.abs(z - level) < 70].mean(axis=0) for level in (z.max() - 75, z.min() + 75)]


def _images(femur, side, cameras):
    shots = [Shot("view", replace(camera, distortion=None), SIZE) for camera in cameras]
    return [view.image for view in simulated_study({"femur": femur}, side, shots).views]


def fiducial_study(femur, side, folder, rng, angles=(-15, 45)):
    """Distorted images of an upright femur that lies in the cradle, with its middle at the origin."""
    beads, sources = read_phantom("cradle"), []
    cameras = [with_intensifier(c_arm(angle, rng, SIZE, aim), SIZE, rng) for aim in _aims(femur) for angle in angles]
    for number, (camera, image) in enumerate(zip(cameras, _images(femur, side, cameras), strict=True)):
        shot = with_beads(distorted(image, camera), camera, beads, 2, metal=255)
        write_png(folder / f"{number}.png", shot.round().astype(np.uint8))
        sources.append(ViewSource(folder / f"{number}.png"))
    return assemble_study(sources, side, ["femur"], fiducials=beads)


def dicom_study(femur, side, folder, rng, angles=(0, 80)):
    """DICOM files whose angles are wrong by 3°, and whose distances and table position by 10 mm."""
    cameras = [xa_camera(angle, 0, SIZE, aim) for aim in _aims(femur) for angle in angles]
    files = [
        write_xa(folder / f"{number}.dcm", image, camera, rng, wrong_deg=3, wrong_mm=10)
        for number, (camera, image) in enumerate(zip(cameras, _images(femur, side, cameras), strict=True))
    ]
    return assemble_study([ViewSource(file) for file in files], side, ["femur"])

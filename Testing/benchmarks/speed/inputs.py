"""Seeded inputs for the speed benchmark. Each keyword multiplies the usual size along that dimension."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from spssm import shipped_model, write_model, write_study
from spssm.analysis.examples import SUBJECT, extra_anteversion
from spssm.analysis.setups import bone_end_shots, simulated_study
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.radiograph import write_png
from spssm.rigid import turn_about
from spssm.shape.surface_files import write_surface
from spssm.shape.training import model_without, training_shape
from support.cohorts import write_small_study
from support.fluoroscopy import c_arm, phantom_shot, write_dicom
from support.surfaces import finer_model, random_bone, random_pose, renumbered, subdivided
from support.voxel_bones import Grid

XA_TAGS = {
    "DistanceSourceToDetector": 1100,
    "DistanceSourceToPatient": 750,
    "ImagerPixelSpacing": [0.4, 0.4],
    "PositionerSecondaryAngle": 0,
    "PatientOrientation": ["L", "F"],
}


def scaled(size, pixels):
    return tuple(round(side * pixels**0.5) for side in size)


def true_femur():
    return extra_anteversion(training_shape(SUBJECT, "femur"), "left")


def femur_study(folder, masks, pixels=1, views=1, vertices=1):
    """The demo's femur. Further views repeat its four, each time 15° further round the shaft."""
    femur, model = true_femur(), model_without(SUBJECT, "femur")
    shots = [
        replace(shot, camera=shot.camera.transformed(turn_about((0, 0, np.radians(15 * step)), femur.centroid)))
        for step in range(views)
        for shot in bone_end_shots(femur, "left", size=scaled((1240, 960), pixels))
    ]
    write_study(folder / "study.json", simulated_study({"femur": femur}, "left", shots, masks))
    write_model(folder / "model.npz", model if vertices == 1 else finer_model(model, 10_000 * vertices))


def femur_surface(folder, vertices=1):
    write_surface(folder / "femur.ply", subdivided(true_femur(), 10_000 * vertices))


def femur_model(folder, vertices=1):
    """With a mesh of its own, so that a partition has to be transferred to it."""
    write_model(folder / "model.npz", finer_model(shipped_model("femur"), 10_000 * vertices))


def training_femurs(folder, shapes=1):
    for seed in range(4 * shapes):
        femur = renumbered(random_bone("femur", seed), seed)
        write_surface(folder / "femurs" / f"{seed:02}.ply", femur.transformed(random_pose(seed)))


def cage_shots(folder, pixels=1, views=1):
    rng, size = np.random.default_rng(0), scaled((1024, 1024), pixels)
    for number, angle in enumerate(np.linspace(10, 100, 2 * views)):
        image = phantom_shot(c_arm(angle, rng, size), size, read_phantom("cage"), rng)
        write_png(folder / "shots" / f"{number:02}.png", image.clip(0).astype(np.uint16))


def dicom_runs(folder, pixels=1, frames=1):
    rng, size = np.random.default_rng(0), scaled((512, 512), pixels)
    for name, angle in (("front", 0), ("oblique", 40)):
        run = rng.integers(0, 4096, (30 * frames, *size), np.uint16)
        write_dicom(folder / f"{name}.dcm", run, PositionerPrimaryAngle=angle, **XA_TAGS)


def knee_ct(folder, voxels=1):
    """The lower 20 cm of the femur in water, as a shell round a spongy core."""
    femur = true_femur()
    low = femur.vertices.min(axis=0) - (60, 60, 20)
    grid = Grid(low, low + 200, spacing=2.0)
    distance = ndimage.zoom(grid.distance_to(femur), 2 * voxels ** (1 / 3), order=1)
    hounsfield = np.select([distance < -2.5, distance < 0], np.int16([200, 1000]), np.int16(-20))
    image = sitk.GetImageFromArray(hounsfield)
    image.SetOrigin(low.tolist())
    image.SetSpacing((grid.spacing * np.subtract(grid.shape, 1) / np.subtract(hounsfield.shape, 1))[::-1].tolist())
    sitk.WriteImage(image, str(folder / "ct.nrrd"))


def small_studies(folder, studies=1):
    for seed in range(2 * studies):
        write_small_study(folder / "studies" / f"{seed:02}.json", seed)

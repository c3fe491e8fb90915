"""From uncalibrated images to the femur: `python -m benchmarks.c_arm [SUBJECTS]`, on femurs that the model lacks."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from spssm import reconstruct
from spssm.rigid import make_pose
from spssm.shape.distance import surface_error
from support.c_arm import dicom_study, fiducial_study
from support.subjects import smir_femur
from support.truths import laid_on


def main(count):
    for assemble, aligned in ((fiducial_study, False), (dicom_study, True)):
        errors = []
        for number in range(count):
            name, femur = smir_femur(number)
            femur = femur.transformed(make_pose(np.eye(3), -(femur.vertices.min(0) + femur.vertices.max(0)) / 2))
            with tempfile.TemporaryDirectory() as folder:
                result = reconstruct(assemble(femur, "left", Path(folder), np.random.default_rng(number)))
            found = result.bones["femur"].surface
            errors.append(surface_error(laid_on(found, femur, matched=False) if aligned else found, femur))
            longer = np.ptp(found.vertices[:, 2]) - np.ptp(femur.vertices[:, 2])
            print(
                f"  {name}: {errors[-1]:.2f} mm, {longer:+.1f} mm long, trusted {result.trusted}",
                *result.reasons[:1],
                flush=True,
            )
        print(f"{assemble.__name__}: mean {np.mean(errors):.2f} mm, worst {max(errors):.2f} mm")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)

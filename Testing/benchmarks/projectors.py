"""Our projectors against nanodrr, on one CPU thread and the same rays: `python -m benchmarks.projectors`.

Needs `pip install torch nanodrr`. nanodrr takes one sample per slice crossed, as the CT projector does.
"""

import time
from dataclasses import replace

import numpy as np
import torch
from nanodrr.data import Subject
from nanodrr.drr import render
from torchio import ScalarImage

from spssm.analysis.setups import shots_around
from spssm.imaging.ct import read_ct
from spssm.imaging.ct_projector import line_integrals
from spssm.imaging.mesh_projector import thickness
from spssm.rigid import make_pose
from spssm.shape.model_files import shipped_model
from support import DATA
from support.voxel_bones import Grid

SIZE = (512, 512)


def fastest(draw, repeats):
    """The image, and the least CPU seconds that it took."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        image = draw()
        seconds.append(time.process_time() - start)
    return image, min(seconds)


def nanodrr_image(voxels, index_to_world, camera):
    image = ScalarImage(tensor=torch.tensor(voxels.T.copy())[None], affine=index_to_world)
    subject = Subject.from_images(image, convert_to_mu=False)
    # Its pixel centres are at halves. The "camera frame" here is the world's, moved to the source.
    pixel_to_ray = np.linalg.inv(camera.projection[:, :3]) @ np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    geometry = [np.float32([value]) for value in (pixel_to_ray, make_pose(np.eye(3), camera.source), 1500)]
    samples = voxels.shape[::-1][np.abs(np.linalg.solve(index_to_world[:3, :3], camera.axis)).argmax()]
    with torch.inference_mode():
        drawn, seconds = fastest(lambda: render(subject, *map(torch.tensor, geometry), *SIZE, n_samples=samples), 2)
    return drawn[0, 0].numpy(), seconds, samples


def compare(name, draw, voxels, index_to_world, camera):
    # A new camera each time, so that nothing cached is left out of our time.
    ours, seconds = fastest(lambda: draw(replace(camera)), 5)
    theirs, their_seconds, samples = nanodrr_image(voxels, index_to_world, camera)
    difference = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(
        f"{name}: {1000 * seconds:.0f} ms; nanodrr {1000 * their_seconds:.0f} ms at {samples} samples;"
        f" {their_seconds / seconds:.0f} times as fast; RMS difference {difference:.2%}"
    )


def main():
    torch.set_num_threads(1)
    ct = read_ct(DATA / "real" / "ct" / "STS_047")
    volume = ct.attenuation, ct.index_to_lps
    for shot in shots_around(ct.bone_points().mean(axis=0), (0, 40), SIZE, 200, 800, "knee CT"):
        compare(shot.name, lambda camera: line_integrals(*volume, camera, SIZE), *volume, shot.camera)
    femur = shipped_model("femur").mean
    grid = Grid(femur.vertices.min(axis=0) - 3, femur.vertices.max(axis=0) + 3, 0.7)
    solid = grid.volume((0.5 - grid.distance_to(femur) / grid.spacing).clip(0, 1))
    camera = shots_around((0, 0, -120), (0,), SIZE, 200, 800)[0].camera
    name = f"femur of {len(femur.triangles)} triangles"
    compare(name, lambda camera: thickness(femur, camera, SIZE), solid.voxels, solid.index_to_world, camera)
    small = shots_around((0, 0, -120), (0,), (128, 128), 200, 800)[0]
    print(f"the same at 128×128: {1000 * fastest(lambda: thickness(femur, small.camera, small.size), 20)[1]:.1f} ms")


if __name__ == "__main__":
    main()

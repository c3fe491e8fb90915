"""The fit on real radiographs and real CT texture: `python -m benchmarks.real_inputs OUT [knee] [bones] [ct]`.

There is no 3D truth, so each folder in OUT has overlays, and the CTs have slices, to be looked at.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from spssm import read_study, reconstruct, write_results
from spssm.cli import main as spssm
from spssm.fitting.solving.observation import observe_all
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.refinement import JUDGING
from spssm.fitting.solving.solver import BoneState
from spssm.fitting.views.evidence import study_evidence
from spssm.imaging.ct import read_ct
from spssm.rigid import procrustes, transform_points
from spssm.shape.distance import surface_error
from support import DATA
from support.real_studies import KNEE_INSTANTS, biplane_knee, fractured_bone, proximal_femur
from support.truths import laid_on

NEAR_JOINT_MM = 80.0


def fitted(name, study, out):
    result = reconstruct(study)
    write_results(result, out / name)
    residuals = [each for view in result.views for each in view.residuals]
    print(f"{name}: trusted {result.trusted}", *result.reasons[:1])
    print("  RMS mm (support):", *(f"{each.rms_mm or 0:.2f} ({each.support:.0%})" for each in residuals), flush=True)
    return result


def supports(result, name):
    """The share of contour on an edge: for the fit, and for the mean shape laid on it and scaled to it."""
    bone, views = result.bones[name], study_evidence(result.study)
    state, (placement,) = bone.posterior.state, bone.poses
    similarity = procrustes(state.prior.mean, bone.shape.vertices, bone.seen + 1e-6, scale=True)
    mean = BoneState(state.prior, 0 * state.parameters, {placement: bone.poses[placement] @ similarity})
    seen = (observe_all(Fit.begin(views, {name: each}), JUDGING) for each in (state, mean))
    return [np.concatenate([each.support for each in observations]).mean() for observations in seen]


def knee(out):
    results = [fitted(f"knee-{instant}", biplane_knee(instant), out) for instant in KNEE_INSTANTS]
    for name, pick in (("femur", np.argmin), ("tibia", np.argmax)):
        first, second = (result.bones[name].shape for result in results)
        joint = first.vertices[pick(first.vertices[:, 2])]
        near = np.linalg.norm(first.vertices - joint, axis=1) < NEAR_JOINT_MM
        mean = results[0].bones[name].model.mean
        apart = [surface_error(first, laid_on(other, first, near), (joint, NEAR_JOINT_MM)) for other in (second, mean)]
        print(f"{name}: the instants are {apart[0]:.2f} mm apart; the mean shape is {apart[1]:.2f} mm from the first")
        print("  support of fit and mean:", *("{:.0%} {:.0%};".format(*supports(result, name)) for result in results))
    fitted("knee-both", biplane_knee(*KNEE_INSTANTS), out)


def bones(out):
    for side in ("left", "right"):
        fitted(f"proximal-femur-{side}", proximal_femur(side), out)
        for bone in ("femur", "tibia"):
            fitted(f"fractured-{bone}-{side}", fractured_bone(bone, side), out)


def ct(out):
    for name in ("STS_044", "STS_047"):
        folder, images = DATA / "real" / "ct" / name, out / f"{name}-images"
        if not images.exists():
            spssm(["simulate", str(folder), "--side", "right", "--bones", "femur", "--out", str(images)])
        bone = fitted(name, read_study(images / "study.json"), out).bones["femur"]
        volume, surface = read_ct(folder), bone.surface
        to_index, offsets = np.linalg.inv(volume.index_to_lps), np.arange(-5, 5.01, 0.25)
        kept = (bone.seen >= 2) & volume.contains(surface.vertices, 6.0)
        lines = surface.vertices[kept, None] + offsets[:, None] * surface.normals[kept, None]
        profiles = ndimage.map_coordinates(
            volume.hounsfield, transform_points(to_index, lines).T[::-1], "f4", order=1
        ).T
        misses = np.abs(offsets[np.gradient(profiles, axis=1).argmin(axis=1)])
        print(f"  to the CT's steepest edge: median {np.median(misses):.2f} mm, {np.mean(misses <= 2):.0%} within 2 mm")
        slices_picture(volume, surface.transformed(to_index)).save(out / name / "slices.png")


def slices_picture(volume, in_voxels, zoom=3):
    depth, height, width = volume.hounsfield.shape
    heights, edges = in_voxels.vertices[:, 2], in_voxels.topology.edges
    picture = Image.new("RGB", (4 * width * zoom, 2 * height * zoom))
    for number, level in enumerate(
        np.linspace(max(heights.min(), 0), min(heights.max(), depth - 1), 10)[1:-1].astype(int)
    ):
        grey = np.clip((volume.hounsfield[level] + 200) / 4, 0, 255).astype(np.uint8)
        tile = Image.fromarray(grey).resize((width * zoom, height * zoom), Image.Resampling.BILINEAR).convert("RGB")
        first, second = in_voxels.vertices[edges[(heights[edges] < level).sum(axis=1) == 1].T]
        crossings = first + (second - first) * ((level - first[:, 2]) / (second - first)[:, 2])[:, None]
        for column, row in (crossings[:, :2] + 0.5) * zoom:
            ImageDraw.Draw(tile).ellipse((column - 1, row - 1, column + 1, row + 1), fill=(255, 60, 60))
        picture.paste(tile, (number % 4 * width * zoom, number // 4 * height * zoom))
    return picture


if __name__ == "__main__":
    for part in (knee, bones, ct):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(Path(sys.argv[1]))

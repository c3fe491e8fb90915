"""Write seeded test cases for the fit: `python -m support.voxel_cases FIRST LAST FOLDER`, from Testing/.

The radiographs come from voxels, so they share nothing with the mesh projector, which makes only the masks.
"""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spssm.imaging.camera import Camera
from spssm.imaging.ct_projector import line_integrals
from spssm.imaging.exposure import Exposure, expose
from spssm.imaging.mesh_projector import thickness
from spssm.imaging.study import Study, View
from spssm.imaging.study_files import write_study
from spssm.rigid import make_pose, transform_points, unit
from spssm.shape.model_files import write_model
from spssm.shape.surface import MIRROR, Surface
from spssm.shape.surface_files import write_surface
from spssm.shape.training import model_without
from spssm.storage import read_json, write_json
from support import voxel_scenes

SCENES = {
    "femur": voxel_scenes.whole_femur,
    "hip": voxel_scenes.hip,
    "knee": voxel_scenes.knee,
    "fracture": voxel_scenes.fracture,
}
MIXTURE = ("femur", "hip", "knee") * 6 + ("femur", "knee")


@dataclass(frozen=True)
class Case:
    name: str
    study: Study
    """With exact masks."""
    surfaces: dict[str, Surface]
    """By file stem: the whole bones, and for a fracture the fragments as found and the opposite bone."""
    truth: dict
    """The truth file's keys, apart from file names."""


def make_case(seed, kind=None):
    """Without a `kind`, each 20 seeds give 7 femurs, 6 hips and 7 knees."""
    kind = kind or MIXTURE[seed % len(MIXTURE)]
    rng = np.random.default_rng([seed, list(SCENES).index(kind)])
    scene = SCENES[kind](rng, seed)
    side = ("left", "right")[rng.integers(2)]
    world = _any_pose(rng) @ (MIRROR if side == "right" else np.eye(4))
    views, look = _exposed_views(scene, rng)
    views = tuple(replace(view, camera=view.camera.transformed(world)) for view in views)
    surfaces = {bone: surface.transformed(world) for bone, surface in scene.surfaces.items()}
    truth = {"kind": kind, "subject": scene.subject, **scene.facts, **look}
    for name, (centre, radius) in scene.regions.items():
        truth[name] = {"centre": transform_points(world, centre), "radius": radius}
    study = Study(side, tuple(surfaces), views)
    if scene.displacement is not None:
        study = replace(study, fractured=("femur",))
        truth["displacement"] = world @ scene.displacement @ np.linalg.inv(world)
        for name, piece in zip(("proximal", "distal"), scene.moments[0].bones["femur"], strict=True):
            surfaces[name] = piece.transformed(world)
        surfaces["opposite"] = surfaces["femur"].transformed(_any_pose(rng) @ MIRROR)
    return Case(f"{kind}-{seed:03d}", study, surfaces, truth)


def write_case(case, folder):
    """As NAME.study.json, NAME.masked.json and NAME.truth.json, with the other files in a folder NAME."""
    study, files = case.study, {name: f"{case.name}/{name}.ply" for name in case.surfaces}
    for name, surface in case.surfaces.items():
        write_surface(folder / files[name], surface)
    truth = {"surfaces": {bone: files[bone] for bone in study.bones}, **case.truth}
    if case.truth["kind"] == "knee":
        truth["models"] = {bone: f"{case.name}/{bone}-model.npz" for bone in study.bones}
        for bone, file in truth["models"].items():
            write_model(folder / file, model_without(case.truth["subject"], bone))
    write_study(folder / case.name / "view.json", study)
    content = read_json(folder / case.name / "view.json", "study")
    (folder / case.name / "view.json").unlink()
    if study.fractured:
        truth["fragments"] = {name: files[name] for name in ("proximal", "distal")}
        content["opposite"] = {"femur": files["opposite"]}
    write_json(folder / f"{case.name}.truth.json", truth)
    for view in content["views"]:
        view["image"] = f"{case.name}/{view['image']}"
        view["masks"] = {bone: f"{case.name}/{file}" for bone, file in view["masks"].items()}
    write_json(folder / f"{case.name}.masked.json", content)
    for view in content["views"]:
        del view["masks"]
    write_json(folder / f"{case.name}.study.json", content)


def _any_pose(rng):
    return make_pose(Rotation.from_quat(rng.standard_normal(4)).as_matrix(), rng.uniform(-200, 200, 3))


def _exposed_views(scene, rng):
    """The views, and how they look."""
    dry = scene.wires_near is None
    exposure = Exposure(
        photons=np.exp(rng.uniform(*np.log((8e3, 4e4) if dry else (4e4, 3e5)))),
        blur_px=rng.uniform(0.4, 0.9),
        scatter=rng.uniform(0.005, 0.03),
        gamma=0.0 if rng.random() < 0.4 else rng.uniform(0.1, 0.7 if dry else 0.3),
        bone_bright=bool(rng.random() < 0.5),
    )
    outline = ("open", "round", "collimated")[rng.choice(3, p=(0.4, 0.3, 0.3))]
    metal = [] if dry or rng.random() < 0.7 else _metal(scene.wires_near, rng)
    any_roll = rng.random() < 0.6
    views = []
    for number, moment in enumerate(scene.moments):
        for shot in moment.shots:
            roll = rng.uniform(0, 360) if any_roll else rng.uniform(-8, 8)
            camera = _rolled(shot.camera, shot.size, roll, mirrored=rng.random() < 0.5)
            field = _field(outline, shot.size, rng)
            sums = sum(line_integrals(each.voxels, each.index_to_world, camera, shot.size) for each in moment.volumes)
            for points, width_mm, attenuation in metal:
                sums += attenuation * _drawn(points, width_mm, camera, shot.size)
            image = expose(sums, exposure, rng.integers(2**31), field).astype(np.float32)
            masks = {
                bone: field & (sum(thickness(piece, camera, shot.size) for piece in pieces) > 0)
                for bone, pieces in moment.bones.items()
            }
            views.append(View(image, camera, shot.name, number, masks))
    return views, {"field": outline, "metal": bool(metal), "soft_tissue": not dry, "exposure": vars(exposure)}


def _rolled(camera, size, degrees, mirrored):
    cos, sin, middle = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (np.array(size) - 1) / 2
    in_plane = np.eye(3)
    in_plane[:2, :2] = np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1)
    in_plane[:2, 2] = middle - in_plane[:2, :2] @ middle
    return Camera(in_plane @ camera.projection)


def _field(outline, size, rng):
    y, x = np.ogrid[: size[1], : size[0]]
    x, y = (x - size[0] / 2) / (size[1] / 2), (y - size[1] / 2) / (size[1] / 2)
    if outline == "round":
        return np.hypot(x, y) < rng.uniform(0.97, 1.08)
    if outline == "collimated":
        tilt = rng.uniform(-0.12, 0.12)
        return (np.abs(x + tilt * y) < rng.uniform(0.88, 1.0)) & (np.abs(y - tilt * x) < rng.uniform(0.92, 1.0))
    return np.ones(size[::-1], bool)


def _metal(centre, rng):
    """Leads that trail past the limb, and a pin or clip: each a path, a width in mm and a line integral."""
    along, pieces = np.linspace(-1, 1, 40)[:, None], []
    for _ in range(rng.integers(1, 4)):
        outward = unit(rng.standard_normal(3) * (1, 1, 0))
        course = 170 * unit(rng.standard_normal(3) * (1, 1, 2)) * along
        waves = sum(rng.normal(0, 10, 3) * np.sin(turns * along + rng.uniform(0, 6)) for turns in (2, 5))
        pieces.append((centre + 65 * outward + course + waves, rng.uniform(0.8, 1.8), rng.uniform(0.3, 1.0)))
    if rng.random() < 0.5:
        pin = centre + rng.uniform(-35, 35, 3) + rng.uniform(8, 25) * unit(rng.standard_normal(3)) * along
        pieces.append((pin, rng.uniform(3, 6), rng.uniform(1.0, 2.0)))
    return pieces


def _drawn(points, width_mm, camera, size):
    canvas = Image.new("L", size)
    width = max(round(width_mm * camera.focal_px / camera.depth(points).mean()), 1)
    ImageDraw.Draw(canvas).line(camera.project(points).ravel().tolist(), 1, width, joint="curve")
    return ndimage.gaussian_filter(np.asarray(canvas, np.float32), 0.7)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kind", choices=SCENES, help="default: a mixture of femurs, hips and knees")
    options = parser.parse_args()
    for seed in range(options.first, options.last + 1):
        start = time.process_time()
        case = make_case(seed, options.kind)
        write_case(case, options.folder)
        print(f"{case.name}: {time.process_time() - start:.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()

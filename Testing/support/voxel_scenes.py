"""Left limbs, upright in LPS, as voxels with the views to take of them."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from spssm.analysis.setups import Shot, shots_around
from spssm.rigid import make_pose, transform_points, turn_about, unit
from spssm.shape import deformities
from spssm.shape.deformities import head_sphere, shaft_centre
from spssm.shape.model_files import shipped_model
from spssm.shape.surface import Surface
from spssm.shape.training import training_shape, trusted_subjects
from support.subjects import smir_femur
from support.voxel_bones import Density, Grid, Volume, beyond_plane, blended, long_bone


@dataclass(frozen=True)
class Moment:
    volumes: list[Volume]
    bones: dict[str, list[Surface]]
    """Each bone's pieces."""
    shots: list[Shot]


@dataclass(frozen=True)
class Scene:
    subject: str
    moments: list[Moment]
    surfaces: dict[str, Surface]
    """The truth, at the first moment."""
    regions: dict[str, tuple[np.ndarray, float]]
    """The centre and radius of the scored `region` or `head`."""
    facts: dict = field(default_factory=dict)
    wires_near: np.ndarray | None = None
    """None for a dry bone."""
    displacement: np.ndarray | None = None
    """Of a distal fragment, from its place in the whole bone."""


def whole_femur(rng, number):
    subject, femur = smir_femur(number)
    size = rng.uniform(0.6, 1.0)
    bend = rng.uniform(0, 2 * np.pi)
    deformity, deform = [
        *[("none", lambda: femur)] * 4,
        (f"torsion {35 * size:.0f}", lambda: deformities.twisted(femur, "left", 35 * size)),
        (f"torsion {-25 * size:.0f}", lambda: deformities.twisted(femur, "left", -25 * size)),
        (f"head {1 + size / 5:.2f}", lambda: deformities.with_scaled_head(femur, "left", 1 + size / 5)),
        (f"head {1 - size / 5:.2f}", lambda: deformities.with_scaled_head(femur, "left", 1 - size / 5)),
        (f"coxa vara {20 * size:.0f}", lambda: deformities.with_coxa_vara(femur, "left", 20 * size)),
        (f"malunion {12 * size:.0f}", lambda: deformities.with_malunion(femur, 0.7, 12 * size, _level(bend))),
    ][rng.integers(10)]
    femur = deform()
    head = head_sphere(femur, "left")[0]
    volumes = [long_bone(femur, Density.random(rng), rng)]
    in_flesh = rng.random() < 0.4
    if in_flesh:
        volumes.append(_thigh(femur, rng))
    image_size = [(1240, 960), (930, 720), (768, 768)][rng.choice(3, p=(0.2, 0.4, 0.4))]
    shots = _end_shots(femur, _two_angles(rng), image_size, rng.uniform(175, 240), rng)
    moment = Moment(volumes, {"femur": [femur]}, shots)
    facts = {"deformity": deformity}
    return Scene(subject, [moment], {"femur": femur}, {"head": (head, 32)}, facts, head if in_flesh else None)


def fracture(rng, number):
    subject, femur = smir_femur(number)
    height, normal = rng.uniform(0.42, 0.58), unit(np.append(rng.uniform(-0.4, 0.4, 2), 1))
    point = shaft_centre(femur, height)
    turn, shift = np.radians(rng.uniform((-10, -10, -25), (10, 10, 25))), rng.uniform((-10, -10, -14), (10, 10, -8))
    displacement = turn_about(turn, point, shift)
    proximal, distal = deformities.fractured(femur, height, normal)
    distal = distal.transformed(displacement)
    whole = long_bone(femur, Density.random(rng), rng)
    volumes = [beyond_plane(whole, point, normal), beyond_plane(whole, point, -normal).moved(displacement)]
    broken = femur.with_vertices(
        np.where(femur.vertices[:, 2:] > point[2], femur.vertices, transform_points(displacement, femur.vertices))
    )
    shots = _end_shots(broken, _two_angles(rng, least_apart=60), (768, 768), rng.uniform(330, 370), rng)
    moment = Moment([*volumes, _thigh(broken, rng)], {"femur": [proximal, distal]}, shots)
    facts = {"rotation_deg": np.degrees(np.linalg.norm(turn)), "shift_mm": np.linalg.norm(shift)}
    return Scene(subject, [moment], {"femur": femur}, {"break": (point, 0)}, facts, point, displacement)


def hip(rng, number):
    subject, femur = smir_femur(number)
    density = Density.random(rng)
    head, radius = head_sphere(femur, "left")
    shaft = shaft_centre(femur, 0.8)
    outward = unit((shaft - head) * (1, 1, 0))
    neck = head + 22 * outward - (0, 0, 18)
    pelvis_pose = turn_about(np.radians(rng.uniform((-10, -8, 0), (10, 8, 25))), (0, 0, 0), head)
    grid = Grid(head - (200, 140, 240), np.add(head, (140, 150, 190)), 4.0)
    trunk = grid.ellipsoid(head + np.array([-85, 10, 55]), rng.uniform((165, 95, 190), (195, 120, 230)))
    thigh = grid.rod(shaft - (10, 0, 0), shaft_centre(femur, 0.3), *rng.uniform((75, 58), (92, 70)))
    volumes = [
        long_bone(femur, density, rng, (head[2] - 240, np.inf)),
        _pelvis(radius, density, rng).moved(pelvis_pose),
        grid.flesh(blended([trunk, thigh], 20), rng),
    ]
    target = neck - (0, 0, 15) + rng.uniform(-12, 12, 3)
    shots = shots_around(target, _two_angles(rng), (768, 768), rng.uniform(200, 270), rng.uniform(600, 900))
    moment = Moment(volumes, {"femur": [femur]}, shots)
    return Scene(subject, [moment], {"femur": femur}, {"region": (neck, 90)}, wires_near=neck)


def knee(rng, number):
    subject = trusted_subjects()[number % len(trusted_subjects())]
    femur, tibia = (_at_joint(bone, training_shape(subject, bone)) for bone in ("femur", "tibia"))
    density, gap = Density.random(rng), rng.uniform(2.5, 4.5)
    pairs, flexion = rng.integers(1, 4), 60 * rng.random() ** 1.5
    moving = bool(pairs > 1 and rng.random() < 0.45)
    thigh_bones = [long_bone(femur, density, rng, (-np.inf, 230)), _patella(femur, flexion, density, rng)]
    shin_bones = [long_bone(tibia, density, rng, (-210, np.inf)), _fibula(tibia, density, rng)]
    poses = _joint_poses(femur, tibia, flexion, gap)
    grid = Grid((-105, -95, -230), (105, 95 + 3 * flexion, 230), 3.0)
    limbs = [
        grid.rod(
            *transform_points(poses[0], np.array([[0, -10, 10], [15, -5, 300]])), *rng.uniform((55, 75), (62, 92))
        ),
        grid.rod(*transform_points(poses[1], np.array([[3, 8, -30], [5, 22, -190]])), *rng.uniform((50, 50), (56, 60))),
    ]
    flesh = grid.flesh(blended(limbs, 12), rng)
    joint = poses[1][:3, 3]
    first, apart = rng.uniform(-15, 15), 90 if rng.random() < 0.6 else rng.uniform(30, 90)
    angles = [first + apart * (pair / pairs + turn) for pair in range(pairs) for turn in (0, 1)]
    target = joint + rng.uniform(-10, 10, 3)
    shots = shots_around(target, angles, (512, 512), rng.uniform(220, 300), rng.uniform(700, 1000))
    moments = []
    for group in [shots[start : start + 2] for start in range(0, len(shots), 2)] if moving else [shots]:
        limb = np.eye(4)
        if moments:
            limb = turn_about(np.radians(rng.uniform(-3, 3, 3)), joint, rng.uniform(-5, 5, 3))
            poses = [limb @ pose for pose in _joint_poses(femur, tibia, flexion + rng.uniform(0, 6), gap)]
        volumes = [volume.moved(poses[0]) for volume in thigh_bones] + [volume.moved(poses[1]) for volume in shin_bones]
        bones = {"femur": [femur.transformed(poses[0])], "tibia": [tibia.transformed(poses[1])]}
        moments.append(Moment([*volumes, flesh.moved(limb)], bones, group))
    surfaces = {bone: pieces[0] for bone, pieces in moments[0].bones.items()}
    facts = {"pairs": pairs, "flexion_deg": flexion, "moving": moving}
    return Scene(subject, moments, surfaces, {"region": (joint, 100)}, facts, joint)


def _level(angle):
    return np.array([np.cos(angle), np.sin(angle), 0])


def _two_angles(rng, least_apart=30):
    """Either side of the direction that shows the neck at full length."""
    apart = rng.uniform(least_apart, 90)
    return rng.uniform(10, 35) + np.array([-apart, apart]) / 2


def _end_shots(femur, angles, size, field_mm, rng):
    shots, distance = [], rng.uniform(600, 900)
    inset = (field_mm / 2 - rng.uniform(18, 28)) / np.ptp(femur.vertices[:, 2])
    for name, height, end in (("proximal", 1 - inset, 0.92), ("distal", inset, 0.08)):
        target = np.append(shaft_centre(femur, end)[:2] + rng.uniform(-8, 8, 2), shaft_centre(femur, height)[2])
        shots += shots_around(target, angles, size, field_mm, distance, name)
    return shots


def _thigh(femur, rng):
    grid = Grid(femur.vertices.min(axis=0) - 85, femur.vertices.max(axis=0) + 85, 4.0)
    top, bottom = shaft_centre(femur, 0.9), shaft_centre(femur, 0.05)
    beyond = (top - bottom) / 3
    return grid.flesh(grid.rod(top + beyond, bottom - beyond, *rng.uniform((85, 48), (100, 56))), rng)


def _pelvis(head_radius, density, rng):
    """A socket round the origin with the wing above it and the ring of pubis and ischium below."""
    grid = Grid((-105, -65, -95), (65, 80, 150), 2.0)
    socket = head_radius + rng.uniform(2.5, 4.5)
    sites = [
        (-10, 4, 30),
        (-8, 12, 68),
        (-32, -18, -2),
        (-88, -46, -28),
        (-66, -14, -62),
        (-30, 30, -66),
        (-26, 20, -8),
    ]
    roof, ilium, front, pubis, ramus, tuber, back = np.array(sites) * socket / 27 + rng.uniform(-3, 3, (7, 3))
    x, y, z = grid.axes
    cup = np.maximum(grid.ellipsoid((-3, 0, 2), [socket + 7] * 3), 0.7 * x - 0.25 * y - 0.67 * z - 2)
    wing = np.maximum(
        grid.ellipsoid((-5, 15, 112), (62, 62, 62)), np.abs(0.6 * x + 0.8 * y - 10 - (x + 5) ** 2 / 400) - 4
    )
    bars = [
        (roof, ilium, 21, 15),
        (front, pubis, 11, 9),
        (pubis, ramus, 9, 6),
        (ramus, tuber, 6, 12),
        (tuber, back, 13, 14),
    ]
    solid = blended([cup, wing, grid.rod(back, ilium, 14, 14), *(grid.rod(*bar) for bar in bars)], 8)
    solid = np.maximum(solid + 1.1 * grid.lumps(rng, 14), -grid.ellipsoid((0, 0, 0), [socket] * 3))
    return grid.bone(solid, 0.08, density, rng)


def _at_joint(bone, surface):
    """The femur with its condyles level and their axis through the origin; the tibia with its eminence there."""
    model, points = shipped_model(bone), surface.vertices
    if bone == "tibia":
        return surface.transformed(make_pose(np.eye(3), -model.landmark("eminence", points)))
    notch = model.landmark("notch", points)
    medial, lateral = (model.landmark(f"{side}_condyle", points) for side in ("medial", "lateral"))
    inner, outer = (
        half[half[:, 2].argmin()] for half in (points[sign * (points[:, 0] - notch[0]) > 12] for sign in (-1, 1))
    )
    across = outer - inner
    turn = 0, np.arctan2(across[2], across[0]), -np.arctan2(lateral[1] - medial[1], lateral[0] - medial[0])
    centre = (medial + lateral) / 2 - (0, 24, 0)
    return surface.transformed(turn_about(turn, centre, -centre))


def _joint_poses(femur, tibia, flexion_deg, gap_mm):
    """Each bone takes half the flexion, and the tibia slides up its axis until the gap is left."""
    femur_pose, tibia_turn = (turn_about((sign * np.radians(flexion_deg) / 2, 0, 0), (0, 0, 0)) for sign in (-1, 1))
    tree = KDTree(transform_points(femur_pose, femur.vertices[femur.vertices[:, 2] < 50]))
    plateau, drop = tibia.vertices[tibia.vertices[:, 2] > -20], 45.0
    for _ in range(8):
        tibia_pose = tibia_turn @ make_pose(np.eye(3), (0, 0, -drop))
        drop -= tree.query(transform_points(tibia_pose, plateau))[0].min() - gap_mm
    return [femur_pose, tibia_pose]


def _patella(femur, flexion_deg, density, rng):
    grid = Grid((-28, -16, -28), (28, 16, 28), 1.4)
    radii = rng.uniform((19, 9, 18), (23, 11, 22))
    solid = grid.ellipsoid((0, 0, 0), radii) + 0.6 * grid.lumps(rng, 12)
    turn = turn_about((np.radians(0.7 * flexion_deg - 5), 0, 0), (0, 0, 0))
    local = transform_points(np.linalg.inv(turn), femur.vertices)
    front = local[(np.abs(local[:, 0] - 4) < 14) & (np.abs(local[:, 2] - 14) < 16), 1].min()
    return grid.bone(solid, 0.05, density, rng).moved(turn @ make_pose(np.eye(3), (4, front - radii[1] - 2.5, 14)))


def _fibula(tibia, density, rng):
    direction = _level(np.radians(rng.uniform(30, 50)))
    level = tibia.vertices[np.abs(tibia.vertices[:, 2] + 34) < 5]
    head = np.append(level[(level @ direction).argmax(), :2], -34) + 11 * direction
    lower = np.append(shaft_centre(tibia, 0.4)[:2] + 30 * direction[:2], -230)
    grid = Grid(np.minimum(head, lower) - 20, np.maximum(head, lower) + 24, 1.4)
    solids = [grid.ellipsoid(head, (11, 11, 14)), grid.rod(head, lower, 6, 7)]
    shaft = np.float32(np.clip((head[2] - 15 - grid.axes[2]) / 150, 0, 0.35))
    return grid.bone(blended(solids, 10) + 0.6 * grid.lumps(rng, 14), shaft, density, rng)

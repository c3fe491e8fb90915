"""Upright left bones of people whom the model that fits them has not seen."""

import numpy as np
from scipy.spatial import KDTree

from spssm.rigid import make_pose, procrustes, transform_points
from spssm.shape.model_files import shipped_model
from spssm.shape.surface_files import read_surface
from support import DATA


def upright_pose(surface, mean):
    """The rigid fit of a whole bone in any pose to a model's mean, from each way of matching their principal axes."""
    frames = []
    for bone in (surface, mean):
        centred = bone.vertices - bone.centroid
        spreads, axes = np.linalg.eigh((centred.T * bone.vertex_areas) @ centred / bone.vertex_areas.sum())
        frames.append((make_pose(axes * np.linalg.det(axes), bone.centroid), np.sqrt(spreads[-1])))
    (own, own_length), (target, target_length) = frames
    targets = mean.centroid + (mean.vertices - mean.centroid) * own_length / target_length
    tree, points = KDTree(targets), surface.vertices[:: len(surface.vertices) // 400]
    fits = []
    for turn in np.radians([0, 90, 180, 270]):
        for flip in (1, -1):
            cos, sin = np.cos(turn), np.sin(turn)
            turned = make_pose([[cos, -sin * flip, 0], [sin, cos * flip, 0], [0, 0, flip]])
            pose = target @ turned @ np.linalg.inv(own)
            for _ in range(15):
                distances, nearest = tree.query(transform_points(pose, points))
                pose = procrustes(points, targets[nearest])
            fits.append((np.mean(distances**2), pose))
    return min(fits, key=lambda fit: fit[0])[1]


def smir_femur(number):
    """Its name and surface. None of these is in the shipped model."""
    files = sorted((DATA / "bones" / "smir50").glob("*.ply"))
    file = files[number % len(files)]
    femur = read_surface(file).mirrored()
    return file.stem.split("_")[0], femur.transformed(upright_pose(femur, shipped_model("femur").mean))

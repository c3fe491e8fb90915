"""Upright left bones of people whom the model that fits them has not seen."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from spssm.rigid import make_pose, procrustes, transform_points
from spssm.shape.model import principal_components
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


def knee_subjects():
    """Those of the shipped models' subjects whose femur is a sound fit to its CT."""
    return sorted(file.stem.split("_")[0] for file in (DATA / "bones" / "llp26" / "femur").glob("*.ply"))


@cache
def training_shapes(bone):
    """By subject, on the shipped model's mesh.

    Each one's offsets from the mean are carried over from the source mesh. The model spans its training shapes, and
    their coefficients have unit covariance: these two facts take away most of the error that this leaves.
    """
    model, files = shipped_model(bone), sorted((DATA / "bones" / "llp26").glob(f"{bone}*/*.ply"))
    surfaces = [read_surface(file) for file in files]
    first = surfaces[0].vertices
    mean = np.mean([transform_points(procrustes(each.vertices, first), each.vertices) for each in surfaces], axis=0)
    mean = transform_points(upright_pose(surfaces[0].with_vertices(mean), model.mean), mean)
    nearest = KDTree(mean).query(model.mean.vertices, 3)[1]
    coefficients = []
    for surface in surfaces:
        offsets = transform_points(procrustes(surface.vertices, mean), surface.vertices) - mean
        shape = model.mean.vertices + offsets[nearest].mean(axis=1)
        coefficients.append(model.coefficients(transform_points(procrustes(shape, model.mean.vertices), shape)))
    left, _, right = np.linalg.svd(coefficients - np.mean(coefficients, axis=0), full_matrices=False)
    whitened = np.sqrt(len(files) - 1) * left @ right
    return {file.stem.split("_")[0]: model.instance(row) for file, row in zip(files, whitened, strict=True)}


def model_without(subject, bone):
    """The shipped model as it would be without this subject."""
    model = shipped_model(bone)
    others = np.array([shape.vertices for name, shape in training_shapes(bone).items() if name != subject])
    fewer = principal_components(others, model.mean.triangles)
    partitions = {name: replace(partition, surface=fewer.mean) for name, partition in model.partitions.items()}
    return replace(model, mean=fewer.mean, modes=fewer.modes, deviations=fewer.deviations, partitions=partitions)

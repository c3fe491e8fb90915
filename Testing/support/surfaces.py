"""Bone surfaces as users have them: each with a mesh of its own, in any pose."""

import numpy as np
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersSources import vtkSphereSource

from spssm.rigid import make_pose
from spssm.shape.caps import cut
from spssm.shape.model_files import shipped_model
from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata


def random_bone(bone, seed):
    """Upright, left, and in correspondence with the shipped model."""
    return shipped_model(bone).instance(np.random.default_rng(seed).normal(size=12))


def ball(radius=20.0, centre=(30, 40, 50)):
    source = vtkSphereSource()
    source.SetRadius(radius)
    source.SetCenter(centre)
    source.SetThetaResolution(24)
    source.SetPhiResolution(24)
    source.Update()
    return from_polydata(source.GetOutput())


def random_pose(seed, mirrored=False):
    rng = np.random.default_rng(seed)
    return make_pose(Rotation.random(random_state=rng).as_matrix() * (-1 if mirrored else 1), rng.normal(0, 200, 3))


def renumbered(surface, seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(surface.vertices))
    return Surface(surface.vertices[order], np.argsort(order)[rng.permutation(surface.triangles)])


def one_end(upright, end, length):
    """The upper (`end` 1) or lower (−1) `length` mm of an upright bone, closed."""
    along = np.array([0.0, 0.0, end])
    return cut(upright, ((upright.vertices @ along).max() - length) * along, along)


def rms(first, second):
    return np.sqrt(np.mean(np.sum((first - second) ** 2, axis=-1)))

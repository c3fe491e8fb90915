"""Bone surfaces as users have them: each with a mesh of its own, in any pose."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation
from vtkmodules.vtkFiltersModeling import vtkLinearSubdivisionFilter
from vtkmodules.vtkFiltersSources import vtkSphereSource

from spssm.rigid import make_pose
from spssm.shape.caps import cut
from spssm.shape.distance import Locator
from spssm.shape.model_files import shipped_model
from spssm.shape.remesh import remesh
from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata, to_polydata
from spssm.shape.transfer import annotated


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


def subdivided(surface, count):
    """The same closed surface with a new mesh of about `count` vertices."""
    divide = vtkLinearSubdivisionFilter()
    divide.SetInputData(to_polydata(remesh(surface, count // 4)[0]))
    divide.Update()
    return from_polydata(divide.GetOutput())


def finer_model(model, count):
    """The same shapes, landmarks and partitions on a new mesh of about `count` vertices."""
    mean = subdivided(model.mean, count)
    carry = Locator(model.mean).closest(mean.vertices).interpolation
    modes = np.array([carry @ mode for mode in model.modes], np.float32)
    lengths = np.linalg.norm(modes, axis=(1, 2))
    finer = replace(model, mean=mean, modes=modes / lengths[:, None, None], deviations=model.deviations * lengths)
    return annotated(finer, model, mean.vertices)


def one_end(upright, end, length):
    """The upper (`end` 1) or lower (−1) `length` mm of an upright bone, closed."""
    along = np.array([0.0, 0.0, end])
    return cut(upright, ((upright.vertices @ along).max() - length) * along, along)


def rms(first, second):
    return np.sqrt(np.mean(np.sum((first - second) ** 2, axis=-1)))

"""Inputs with a known truth, for the self-tests and the scene tests."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import slicer
from scipy import ndimage
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from spssm.imaging.camera import Camera
from spssm.imaging.study import View
from spssm.rigid import make_pose, turn_about
from spssm.shape.surface import Surface
from spssm.shape.surface_files import to_polydata
from SPSSMReconstructionLib import frames, nodes


def mirrored(view: View) -> View:
    flip = np.array([[-1, 0, view.size[0] - 1], [0, 1, 0], [0, 0, 1]])
    masks = {bone: mask[:, ::-1] for bone, mask in view.masks.items()}
    return replace(view, image=view.image[:, ::-1], camera=Camera(flip @ view.camera.projection), masks=masks)


def bead_shot(camera: Camera, size: tuple[int, int], beads: np.ndarray) -> np.ndarray:
    """A uint8 image with a dark disc at each bead."""
    rows, columns = np.indices(size[::-1], np.float32)
    image = np.random.default_rng(0).normal(200, 2, size[::-1])
    for column, row in camera.project(beads):
        image -= 120 * np.clip(4.5 - np.hypot(columns - column, rows - row), 0, 1)
    return ndimage.gaussian_filter(image, 0.6).clip(0, 255).astype(np.uint8)


def add_oblique_ct(scene: nodes.Scene, bones: Iterable[Surface], pose: np.ndarray) -> nodes.Node:
    """A CT of the 18 cm round the bones' origin on a slanted grid, under a transform. It shows them moved by `pose`."""
    shape, spacing = np.array([110, 110, 90]), np.array([1.3, 1.3, 2.0])
    grid = turn_about((0.25, -0.2, 0.5), (0, 0, 0)) @ make_pose(np.diag(spacing), -shape * spacing / 2)
    voxels = np.zeros(shape[::-1], np.float32)
    for bone in bones:
        stencil, image = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
        stencil.SetInputData(to_polydata(bone.transformed(np.linalg.inv(grid))))
        stencil.SetOutputWholeExtent(0, shape[0] - 1, 0, shape[1] - 1, 0, shape[2] - 1)
        image.SetInputConnection(stencil.GetOutputPort())
        image.Update()
        inside = nodes.image_array(image.GetOutput())[..., 0] > 0
        voxels += 600 * inside - 450 * ndimage.binary_erosion(inside, iterations=2)
    volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "CT")
    nodes.set_pixels(volume, (ndimage.gaussian_filter(voxels, 0.5) - 20).astype(np.int16))
    own = turn_about((0.1, 0.3, 2.0), (0, 0, 0), (-60, 20, 400))
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(frames.FLIP @ own @ grid))
    volume.CreateDefaultDisplayNodes()
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "CT transform")
    frames.set_pose(transform, pose @ np.linalg.inv(own))
    volume.SetAndObserveTransformNodeID(transform.GetID())
    return volume

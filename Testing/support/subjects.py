"""Upright left bones of people whom the model that fits them has not seen."""

from spssm.rigid import procrustes
from spssm.shape.registration import identify
from spssm.shape.surface_files import read_surface
from support import DATA


def smir_femur(number):
    """Its name and surface. None of these is in the shipped model."""
    files = sorted((DATA / "bones" / "smir50").glob("*.ply"))
    file = files[number % len(files)]
    femur = read_surface(file).mirrored()
    match = identify(femur, "femur", "left")
    upright = procrustes(match.in_surface_frame(match.rough).vertices, match.model.mean.vertices)
    return file.stem.split("_")[0], femur.transformed(upright)

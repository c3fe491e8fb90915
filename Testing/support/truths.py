"""Results held against true bones."""

import numpy as np

from spssm.rigid import procrustes
from spssm.shape.distance import Locator, surface_error
from spssm.shape.surface_files import read_surface
from spssm.storage import read_json


def laid_on(moving, fixed, among=None, matched=True):
    """`moving` after a rigid closest-point fit. If their vertices are `matched`, that gives the start."""
    chosen = np.flatnonzero(np.ones(len(moving.vertices), bool) if among is None else among)[::5]
    if matched:
        moving = moving.transformed(procrustes(moving.vertices[chosen], fixed.vertices[chosen]))
    locator = Locator(fixed)
    for _ in range(40):
        points = moving.vertices[chosen]
        # Nearly twice the gap: closest-point steps fall far short along a bone.
        moving = moving.transformed(procrustes(points, points + 1.8 * (locator.closest(points).points - points)))
    return moving


def read_truth(study):
    """The truth file beside NAME.study.json or NAME.masked.json."""
    return read_json(study.with_name(study.name.split(".")[0] + ".truth.json"), "truth")


def region_of(entry):
    return (np.array(entry["centre"]), entry["radius"]) if entry else None


def errors_against_truth(study, surfaces):
    """By bone, and for the head where the truth marks it."""
    truth = read_truth(study)
    true = {bone: read_surface(study.parent / file) for bone, file in truth["surfaces"].items()}
    errors = {bone: surface_error(surfaces[bone], true[bone], region_of(truth.get("region"))) for bone in true}
    if "head" in truth:
        errors["head"] = surface_error(surfaces["femur"], true["femur"], region_of(truth["head"]))
    return errors

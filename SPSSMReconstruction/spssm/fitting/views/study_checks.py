"""Refusals of views that cannot be radiographs of one limb."""

from itertools import combinations

import numpy as np

from spssm.errors import InputError
from spssm.imaging.camera import LEAST_DEPTH_MM, nearest_point
from spssm.imaging.study import Study, View

FIELD_LIMITS_MM = (20, 2000)


def central_ray(view: View) -> np.ndarray:
    return view.camera.rays((np.array(view.size) - 1) / 2)


def checked_focus(study: Study) -> np.ndarray:
    """The point that the beams are aimed at."""
    sources = np.array([view.camera.source for view in study.views])
    focus = nearest_point(sources, np.array([central_ray(view) for view in study.views]))
    if np.ptp(sources, axis=0).max() < 1e-3:
        raise InputError("all views have the same X-ray source: is one view given twice?")
    if all(sum(view.moment == moment for view in study.views) < 2 for moment in study.moments):
        raise InputError(
            "no moment has two views: give views between which the limb moved one moment and an 'uncertainty'"
        )
    for (first, one), (second, other) in combinations(enumerate(study.views, 1), 2):
        if (
            np.ptp(one.image[::16, ::16]) > 0
            and np.array_equal(one.image[::16, ::16], other.image[::16, ::16])
            and np.array_equal(one.image, other.image)
        ):
            raise InputError(f"views {first} and {second} are the same image: one view is given twice")
    for number, view in enumerate(study.views, 1):
        depth = view.camera.depth(focus)
        if depth <= 0:
            raise InputError(f"view {number} looks away from the others: its projection must give a positive depth")
        if depth < LEAST_DEPTH_MM:
            raise InputError(
                f"the source of view {number} would be {depth:.3g} mm from the bone: are the cameras in mm?"
            )
        width = depth / view.camera.focal_px * max(view.size)
        if not FIELD_LIMITS_MM[0] < width < FIELD_LIMITS_MM[1]:
            raise InputError(f"view {number} would be {width:.3g} mm wide at the bone: are the cameras in mm?")
        if np.ptp(view.image) == 0 and not (view.masks or view.outlines):
            raise InputError(f"the image of view {number} is blank")
    return focus

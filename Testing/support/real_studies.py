"""Studies of the real acquisitions in the measurement data."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from spssm.imaging.camera import Camera
from spssm.imaging.camera_files import read_camera
from spssm.imaging.radiograph import read_radiograph
from spssm.imaging.study import Study, View
from spssm.imaging.study_files import ignored_region
from support import DATA

KNEE_INSTANTS = ("0138", "0180")
NOT_OUTLINE = {
    0: {"circle": [2285, 1050, 150]},
    1: {"circle": [2360, 780, 150]},
    3: {"polygon": [[1800, 100], [2600, 100], [2600, 240], [1800, 240]]},
}
"""Model-labelled, per femur image: the proximal fragment's broken end, and where the knee end is cut off."""


def biplane_knee(*instants):
    folder, views = DATA / "real" / "knee-biplane", []
    for moment, instant in enumerate(instants):
        for number in (1, 2):
            image = read_radiograph(folder / f"L_Hop_Cam{number}_001_UND.{instant}.tif")
            camera = read_camera(folder / f"xr_calib_left_knee_cam0{number}.txt", image.shape[::-1])
            views.append(View(image, camera, f"camera {number} at {instant}", moment))
    return Study("left", ("femur", "tibia"), tuple(views))


def fragment_view(bone, number):
    """The mask is whatever is not blank."""
    folder, fragment = DATA / "real" / "fractured-bones" / bone, "proximal" if number < 2 else "distal"
    image = read_radiograph(folder / f"{number}.png")
    shot = ElementTree.parse(folder / f"{fragment}.calibration.xml").findall("slice")[number % 2]
    source, top_left, bottom_left, top_right, _ = (
        np.array(each.text.split(), float) for each in (shot.find("camera"), *shot.findall("ptdet"))
    )
    across, down = (top_right - top_left) / image.shape[1], (bottom_left - top_left) / image.shape[0]
    linear = np.linalg.inv(np.column_stack([across, down, top_left + (across + down) / 2 - source]))
    camera = Camera(np.column_stack([linear, -linear @ source]))
    return View(image, camera, f"{number}.png", masks={bone: image > 0}, segments={bone: (fragment,)})


def _ignoring(view, number):
    return replace(view, ignored=ignored_region([NOT_OUTLINE[number]], view.size))


def proximal_femur(side):
    views = (replace(_ignoring(fragment_view("femur", number), number), segments={}) for number in (0, 1))
    return Study(side, ("femur",), tuple(views))


def fractured_bone(bone, side):
    views = [fragment_view(bone, number) for number in range(4)]
    if bone == "femur":
        views[3] = _ignoring(views[3], 3)
    return Study(side, (bone,), tuple(views), fractured=(bone,))

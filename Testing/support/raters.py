"""What the raters' landmarks in a truth file say, under the product's definitions."""

import json

import numpy as np


def rated(truth_file):
    """The true surface's path, the head centre and the anteversion in degrees."""
    truth = json.loads(truth_file.read_text())
    mark = {name.split("(")[-1].rstrip(")"): np.array(point) for name, point in truth["landmarks"].items()}
    knee = (mark["MEC"] + mark["LEC"]) / 2
    axes, signs = np.linalg.qr(
        np.column_stack([mark["Head centre"] - knee, mark["PMC"] - mark["PLC"], knee - mark["PMC"]])
    )
    _, medial, anterior = (mark["Head centre"] - mark["Neck centre"]) @ axes * np.sign(signs.diagonal())
    return truth_file.parent / truth["surfaces"]["femur"], mark["Head centre"], np.degrees(np.arctan2(anterior, medial))

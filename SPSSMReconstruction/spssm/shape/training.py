"""The shapes that the shipped models were made from, and those models with one subject left out."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from spssm.errors import InputError
from spssm.shape.model import ShapeModel, principal_components
from spssm.shape.model_files import SHIPPED_FOLDER, shipped_model
from spssm.shape.surface import Surface
from spssm.storage import read_archive

TRAINING_FILE = SHIPPED_FOLDER / "training.npz"
TRAINING_VERSION = 1


def trusted_subjects() -> list[str]:
    """Those whose femur is a sound fit to its CT. Only they are fit to test on."""
    return list(_training()[0]["trusted"])


def training_shape(subject: str, bone: str) -> Surface:
    """A left bone, upright, vertex for vertex with the shipped model's mean."""
    return shipped_model(bone).instance(_training()[1][bone][_row(subject)])


def model_without(subject: str, bone: str) -> ShapeModel:
    """The shipped model as it would be without this subject."""
    model = shipped_model(bone)
    others = [model.instance(row).vertices for row in np.delete(_training()[1][bone], _row(subject), axis=0)]
    fewer = principal_components(np.array(others), model.mean.triangles)
    partitions = {name: replace(partition, surface=fewer.mean) for name, partition in model.partitions.items()}
    return replace(model, mean=fewer.mean, modes=fewer.modes, deviations=fewer.deviations, partitions=partitions)


def _row(subject: str) -> int:
    subjects = _training()[0]["subjects"]
    if subject not in subjects:
        raise InputError(f"the shipped models have no subject {subject!r}")
    return subjects.index(subject)


@cache
def _training() -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    return read_archive(TRAINING_FILE, "training set", TRAINING_VERSION)

"""The papers' two experiments: what is simulated, what is compared, and what they found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from spssm.analysis.examples import Deformity, extra_anteversion
from spssm.analysis.setups import Shot, bone_end_shots, orthogonal_pair_shots
from spssm.errors import InputError
from spssm.fitting.solving.knee import knee_centre
from spssm.shape.deformities import with_scaled_head
from spssm.shape.distance import Region
from spssm.shape.model import ShapeModel
from spssm.shape.surface import Surface

KNEE_RADIUS_MM = 100.0
DEFORMITIES, PAIRS = "deformities", "pairs"


@dataclass(frozen=True, eq=False)
class Scene:
    truth: Surface
    shots: list[Shot]
    region: Region | None = None
    """Where the error is taken, if not everywhere."""
    partitions: Mapping[str, str] = field(default_factory=dict)
    """By method, where it is not the method's own."""


@dataclass(frozen=True)
class Experiment:
    title: str
    methods: tuple[str, ...]
    conditions: Mapping[str, Callable[[Surface, ShapeModel], Scene]]
    """Each takes a bone that stands upright as its model does, and is of its side."""
    published: Mapping[tuple[str, str], tuple[tuple[float, float | None], ...]]
    """By bone and method: the paper's mean error and standard deviation in mm, per condition."""
    ordered: bool = False
    """Whether the conditions are even steps of one quantity, and so have a trend."""


def _deformed(femur: Surface, model: ShapeModel, deformity: Deformity, partition: str) -> Scene:
    truth = deformity(femur, str(model.side))
    return Scene(truth, bone_end_shots(truth, str(model.side)), partitions={"spssm": partition})


def _knee(bone: Surface, model: ShapeModel, pairs: int) -> Scene:
    heights = bone.vertices[:, 2]
    level = heights.min() if model.bone == "femur" else heights.max()
    joint = np.append(knee_centre(replace(model, mean=bone))[:2], level)
    return Scene(bone, orthogonal_pair_shots(joint, pairs), (joint, KNEE_RADIUS_MM))


EXPERIMENTS = {
    DEFORMITIES: Experiment(
        "Deformed femurs",
        ("ssm", "spssm", "default"),
        {
            "anteversion +30°": partial(_deformed, deformity=extra_anteversion, partition="halves"),
            "head ×0.8": partial(_deformed, deformity=partial(with_scaled_head, factor=0.8), partition="head"),
            "head ×1.2": partial(_deformed, deformity=partial(with_scaled_head, factor=1.2), partition="head"),
        },
        {
            ("femur", "ssm"): ((5.65, None), (4.70, None), (4.28, None)),
            ("femur", "spssm"): ((3.98, None), (3.56, None), (3.10, None)),
        },
    ),
    PAIRS: Experiment(
        "The knee from pairs of views",
        ("two-phase-1", "two-phase", "default"),
        {"1 pair": partial(_knee, pairs=1), "2 pairs": partial(_knee, pairs=2), "3 pairs": partial(_knee, pairs=3)},
        {
            ("femur", "two-phase"): ((0.62, 0.075), (0.57, 0.088), (0.52, 0.09)),
            ("tibia", "two-phase"): ((0.72, 0.076), (0.67, 0.074), (0.63, 0.085)),
        },
        ordered=True,
    ),
}


def suitable_experiments(model: ShapeModel, wanted: str | None) -> list[str]:
    """Those that these bones have the anatomy for; or the `wanted` one, if they do."""
    if model.bone is None:
        raise InputError("the experiments are for femurs and tibias, and these surfaces are neither")
    has_knee = {"medial_condyle", "medial_plateau"} & model.landmarks.keys()
    needs = {
        DEFORMITIES: ("whole femurs", model.bone == "femur" and not len(model.cap)),
        PAIRS: ("the knee end of the bone", has_knee),
    }
    asked = {name: need for name, need in needs.items() if wanted in (None, name)}
    if not any(met for _, met in asked.values()):
        raise InputError("; ".join(f"the {name} experiment needs {what}" for name, (what, _) in asked.items()))
    return [name for name, (_, met) in asked.items() if met]

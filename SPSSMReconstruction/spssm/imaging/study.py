"""A study: calibrated radiographs of one limb, with whatever help the user gave."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from spssm.errors import InputError
from spssm.imaging.camera import Camera
from spssm.shape.model import BONES, SIDES

MAX_VIEWS = 64
MAX_OUTLINE_POINTS = 100_000
"""In one view."""


def check_view_count(count: int) -> None:
    if not 2 <= count <= MAX_VIEWS:
        raise InputError(f"a study has at least 2 and at most {MAX_VIEWS} views, not {count}")


@dataclass(frozen=True, eq=False)
class View:
    """Masks, outlines and landmarks are keyed by bone, and are in the image's own pixels (column, row)."""

    image: np.ndarray
    camera: Camera
    name: str = "view"
    moment: int = 0
    masks: Mapping[str, np.ndarray] = field(default_factory=dict)
    outlines: Mapping[str, list[np.ndarray]] = field(default_factory=dict)
    """Polylines (N, 2) that lie on the bone's edge. They may cover only part of it."""
    rough_outlines: Mapping[str, list[np.ndarray]] = field(default_factory=dict)
    """Polylines within a few mm of the edge. They guide the start, and the image then decides."""
    landmarks: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    ignored: np.ndarray | None = None
    """True where neither the image nor a mask is evidence."""
    segments: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The segments or fragments that the view shows, where it does not show all."""

    def __post_init__(self) -> None:
        if self.image.ndim != 2 or min(self.image.shape) < 32 or not np.isfinite(self.image).all():
            raise InputError("the image must be one grey frame of at least 32×32 finite pixels")
        outlines = [*self.outlines.values(), *self.rough_outlines.values()]
        if sum(len(line) for lines in outlines for line in lines) > MAX_OUTLINE_POINTS:
            raise InputError(f"the outlines of a view have at most {MAX_OUTLINE_POINTS} points")
        regions = {f"the {bone} mask": mask for bone, mask in self.masks.items()}
        if self.ignored is not None:
            regions["the ignored region"] = self.ignored
        for what, region in regions.items():
            if region.shape != self.image.shape:
                sizes = ["×".join(map(str, array.shape[::-1])) for array in (region, self.image)]
                raise InputError(f"{what} is {sizes[0]} pixels but the image is {sizes[1]}")
        for bone, mask in self.masks.items():
            if not mask.any():
                raise InputError(f"the {bone} mask is empty")
            if mask.all():
                raise InputError(f"the {bone} mask covers the whole image")
        for one, other in combinations(self.masks, 2):
            if np.array_equal(self.masks[one], self.masks[other]):
                raise InputError(f"the {one} and the {other} have the same mask: give each bone its own")

    def shows(self, bone: str, fragment: str) -> bool:
        named = self.segments.get(bone)
        return named is None or (fragment in named if fragment else bool(named))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True, eq=False)
class Study:
    side: str
    bones: tuple[str, ...]
    views: tuple[View, ...]
    start: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Per bone, a rough pose (4×4) of the model's mean, mirrored to `side`, at the lowest moment."""
    fractured: tuple[str, ...] = ()
    """Bones broken across the shaft, into a `proximal` and a `distal` fragment."""
    opposite: Mapping[str, Path] = field(default_factory=dict)
    """Per bone, a surface file of the patient's other leg."""
    notes: tuple[str, ...] = ()
    """What the report should say of the cameras, such as what limits their scale."""

    def __post_init__(self) -> None:
        if self.side not in SIDES:
            raise InputError(f"the study's side must be 'left' or 'right', not {self.side!r}")
        if not self.bones or len(set(self.bones)) < len(self.bones):
            raise InputError("the study's 'bones' must name each bone to fit once")
        check_view_count(len(self.views))
        named = {"the study": {*self.start, *self.fractured, *self.opposite}}
        for number, view in enumerate(self.views, 1):
            named[f"view {number}"] = {
                *view.masks,
                *view.outlines,
                *view.rough_outlines,
                *view.landmarks,
                *view.segments,
            }
        for place, bones in named.items():
            for bone in bones - {*BONES, *self.bones}:
                raise InputError(f"{place} names {bone!r}, which is neither {' nor '.join(BONES)}")
        for bone, pose in self.start.items():
            if not 0.1 < np.linalg.det(pose[:3, :3]) < 3:
                raise InputError(f"the start pose of the {bone} mirrors it or changes its size too much")

    @property
    def moments(self) -> list[int]:
        return sorted({view.moment for view in self.views})

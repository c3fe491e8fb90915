"""What a reconstruction gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from spssm.fitting.solving.posterior import Posterior
from spssm.fitting.solving.solver import Placement
from spssm.imaging.camera import Camera
from spssm.imaging.study import Study
from spssm.rigid import procrustes
from spssm.shape.model import ShapeModel
from spssm.shape.partition import Partition
from spssm.shape.surface import Surface


@dataclass(frozen=True, eq=False)
class BoneResult:
    model: ShapeModel
    """Mirrored to the study's side."""
    partition: Partition
    shape: Surface
    """The whole bone in the model's frame, vertex for vertex with its mean."""
    poses: Mapping[Placement, np.ndarray]
    """From the model's frame to the study's, lowest moment first, and a proximal fragment before a distal one."""
    seen: np.ndarray
    """(V,): how many views have the vertex in their usable field. Where none does, the surface is predicted."""
    breaks: Mapping[str, float] = field(default_factory=dict)
    """Per fragment, the height (z in the model's frame) of its broken end."""
    restored_from: str | None = None
    """What a fractured bone's torsion rests on."""
    posterior: Posterior | None = None
    """None for the published methods."""

    @property
    def placement(self) -> Placement:
        return next(iter(self.poses))

    @property
    def surface(self) -> Surface:
        """The whole bone in the study's frame at the lowest moment; if fractured, restored onto the proximal part."""
        return self.shape.transformed(self.poses[self.placement])

    @property
    def start(self) -> np.ndarray:
        """A `Study.start` pose that resumes from this result."""
        return procrustes(self.model.mean.vertices, self.surface.vertices, self.seen + 1e-3, scale=True)

    def holds(self, fragment: str) -> np.ndarray:
        """(V,): the vertices of a fragment, or all for the fragment named by an empty string."""
        heights = self.shape.vertices[:, 2] - self.breaks.get(fragment, -np.inf)
        return heights < 0 if fragment == "distal" else heights > 0


@dataclass(frozen=True)
class Residual:
    """How well one bone or fragment lies in one view."""

    bone: str
    fragment: str
    rms_mm: float | None
    """From the user's outline where there is one, or else from the image's edges, to the model's contour."""
    support: float
    """The share of the contour that an edge bears out."""
    contour_points: int


@dataclass(frozen=True, eq=False)
class ViewResult:
    camera: Camera
    """As refined, if it was rough."""
    residuals: tuple[Residual, ...] = ()
    reasons: tuple[str, ...] = ()

    @property
    def trusted(self) -> bool:
        return not self.reasons


@dataclass(frozen=True, eq=False)
class Reconstruction:
    study: Study
    method: str
    bones: Mapping[str, BoneResult]
    views: tuple[ViewResult, ...]
    """In the study's order."""
    reasons: tuple[str, ...]
    """Why the fit is not to be trusted, likeliest cause first."""
    notes: tuple[str, ...] = ()
    """What to know even of a trusted fit."""

    @property
    def trusted(self) -> bool:
        return not self.reasons

    def shown_in(self, view: int) -> list[tuple[BoneResult, Surface, np.ndarray]]:
        """Each bone or fragment in a view: its result, its surface at that moment, and the vertices (V,) that count."""
        given = self.study.views[view]
        return [
            (bone, bone.shape.transformed(pose), bone.holds(placement.fragment))
            for name, bone in self.bones.items()
            for placement, pose in bone.poses.items()
            if placement.moment == given.moment and given.shows(name, placement.fragment)
        ]

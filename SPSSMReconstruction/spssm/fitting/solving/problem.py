"""The state of a fit: every bone's shape and poses, and every rough camera's correction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spssm.fitting.solving.posterior import Posterior
from spssm.fitting.solving.solver import (
    BoneState,
    CameraCorrection,
    NormalEquations,
    Placement,
    Pulls,
    camera_precision,
    normal_equations,
    solve,
)
from spssm.fitting.views.contours import Contour, occluding_contour
from spssm.fitting.views.evidence import ViewEvidence
from spssm.imaging.camera import Camera
from spssm.rigid import transform_points, unit


@dataclass(frozen=True)
class Sighting:
    """One bone or fragment in one view."""

    view: ViewEvidence
    bone: str
    placement: Placement


@dataclass(frozen=True, eq=False)
class Anchor:
    """Vertices that must lie on the rays through `pixels`, give or take `mm`. A row of several means their centre."""

    sighting: Sighting
    vertices: np.ndarray
    """(N, K)."""
    pixels: np.ndarray
    mm: float


@dataclass(frozen=True, eq=False)
class Fit:
    views: Sequence[ViewEvidence]
    bones: Mapping[str, BoneState]
    corrections: Mapping[int, CameraCorrection]
    fragments: Mapping[tuple[str, str], np.ndarray] = field(default_factory=dict)
    """Per bone and fragment, the vertices (V,) that it holds."""
    posteriors: Mapping[str, Posterior] = field(default_factory=dict)
    """Of a finished fit by the default method."""

    @classmethod
    def begin(cls, views: Sequence[ViewEvidence], bones: Mapping[str, BoneState]) -> "Fit":
        rough = {v.index: CameraCorrection(v.camera.uncertainty, v.aim) for v in views if v.camera.uncertainty}
        return cls(views, bones, rough)

    def camera(self, view: ViewEvidence) -> Camera:
        correction = self.corrections.get(view.index)
        return view.camera.transformed(correction.motion) if correction else view.camera

    def sightings(self, only: str | None = None) -> Iterator[Sighting]:
        """Of every bone, or of `only` one."""
        for view in self.views:
            for bone in [only] if only else self.bones:
                for placement in self.bones[bone].poses:
                    if placement.moment == view.view.moment and view.view.shows(bone, placement.fragment):
                        yield Sighting(view, bone, placement)

    def shown(self, sighting: Sighting, whole: bool = False) -> np.ndarray:
        """(V,): the vertices that the view may show; with `whole`, also those beyond a fragment's break."""
        state, view = self.bones[sighting.bone], sighting.view
        shown = np.ones(len(state.prior.mean), bool)
        named, partition = view.view.segments.get(sighting.bone), state.prior.partition
        if sighting.placement.fragment:
            shown &= True if whole else self.fragments.get((sighting.bone, sighting.placement.fragment), True)
        elif named:
            shown = np.isin(partition.names, named)[partition.labels]
        return shown & state.prior.anatomy

    def times_seen(self, bone: str) -> np.ndarray:
        """(V,): how many views have each vertex in their usable field."""
        state = self.bones[bone]
        seen = np.zeros(len(state.prior.mean), int)
        for sighting in self.sightings(bone):
            camera, usable = self.camera(sighting.view), sighting.view.usable_for(bone)
            points = transform_points(state.poses[sighting.placement], state.surface.vertices)
            seen += self.shown(sighting) & usable.nearest(camera.project(points)) & (camera.depth(points) > 0)
        return seen

    def full_contour(self, sighting: Sighting) -> Contour:
        state = self.bones[sighting.bone]
        return occluding_contour(state.surface, state.poses[sighting.placement], self.camera(sighting.view))

    def contour(self, sighting: Sighting, whole: bool = False) -> Contour:
        """The part that the view can bear on."""
        contour, usable = self.full_contour(sighting), sighting.view.usable_for(sighting.bone)
        return contour[self.shown(sighting, whole)[contour.vertices] & usable.nearest(contour.pixels)]

    def at_detail(self, detail: int) -> "Fit":
        return replace(self, bones={bone: state.at_detail(detail) for bone, state in self.bones.items()})

    def equations(self, bone: str, pulls: Sequence[tuple[str, Pulls]], freedom: float = 0.0) -> NormalEquations:
        own = [pull for name, pull in pulls if name == bone]
        return normal_equations(self.bones[bone], own, self.corrections, freedom)

    def stepped(self, pulls: Sequence[tuple[str, Pulls]], freedom: float = 0.0) -> "Fit":
        equations = {bone: self.equations(bone, pulls, freedom) for bone in self.bones}
        steps, corrections = solve(equations, self.corrections)
        bones = {bone: state.stepped(steps[bone], equations[bone].centres) for bone, state in self.bones.items()}
        return replace(self, bones=bones, corrections=corrections)

    def with_posteriors(self, pulls: Sequence[tuple[str, Pulls]]) -> "Fit":
        equations = {bone: self.equations(bone, pulls) for bone in self.bones}
        precision = camera_precision(equations.values())
        posteriors = {bone: Posterior(state, equations[bone], precision) for bone, state in self.bones.items()}
        return replace(self, posteriors=posteriors)

    def anchor_pulls(self, anchor: Anchor) -> tuple[str, Pulls]:
        sighting = anchor.sighting
        state, camera = self.bones[sighting.bone], self.camera(sighting.view)
        points = transform_points(state.poses[sighting.placement], state.surface.vertices[anchor.vertices].mean(axis=1))
        rays = camera.rays(anchor.pixels)
        first = unit(np.cross(rays, camera.projection[0, :3]))
        directions, points = np.vstack([first, np.cross(rays, first)]), np.vstack([points, points])
        offsets = np.einsum("nd,nd->n", camera.source - points, directions)
        vertices, weights = np.tile(anchor.vertices[:, 0], 2), np.full(len(offsets), anchor.mm**-2)
        return sighting.bone, Pulls(
            sighting.placement, vertices, points, directions, offsets, weights, sighting.view.index
        )

    def anchored(self, anchors: Sequence[Anchor], steps: int = 3) -> "Fit":
        fit = self
        for _ in range(steps):
            fit = fit.stepped([fit.anchor_pulls(anchor) for anchor in anchors], freedom=1.0)
        return fit

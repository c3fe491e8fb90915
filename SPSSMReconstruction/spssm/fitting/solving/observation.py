"""How one view bears on one bone: the user's outlines where there are any, and the image's edges elsewhere."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from spssm.fitting.shapes.prior import COARSE, FINE
from spssm.fitting.solving.problem import Fit, Sighting
from spssm.fitting.solving.solver import Pulls
from spssm.fitting.views.contours import Contour
from spssm.fitting.views.edges import find_edges
from spssm.fitting.views.outlines import SPACING_MM, Outline, nearest_pairs, offsets_to
from spssm.rigid import unit

OUTLINE_NOISE_MM = 0.45
ROUGH_MM = 3.0
FOREIGN_MM = 15.0
"""Outline this far from a fragment is taken to be the other one's."""
AGREEMENT_MM = 1.0
"""An edge this near the contour bears it out."""


@dataclass(frozen=True)
class Stage:
    detail: int
    spread_mm: float
    """How far the contour is believed to be from the bone's edge."""
    noise_mm: float
    """The error of one edge, counting the detail that the shape cannot yet follow."""
    freedom: float = 0.0
    """See `ShapePrior.precisions`."""


@dataclass(frozen=True, eq=False)
class Observation:
    sighting: Sighting
    contour: Contour
    support: np.ndarray
    """Per contour point, from 0 to 1: how well an edge or outline bears it out."""
    strength: np.ndarray
    """Per contour point, its image edge in units of the noise; NaN where an outline speaks instead."""
    edge_offsets: np.ndarray
    """mm from the contour to each edge that was clearly found."""
    outline_distances: np.ndarray
    """mm from each point of the user's outline to the contour."""
    pulls: list[Pulls]

    @property
    def score(self) -> float:
        """Points that are borne out, against those that are not and outline that is left unexplained."""
        unexplained = 1 - np.exp(-0.5 * (self.outline_distances / (2 * AGREEMENT_MM)) ** 2)
        return float(np.sum(self.support - 0.35) - 0.5 * unexplained.sum())


def observe(fit: Fit, sighting: Sighting, stage: Stage, whole: bool = False) -> Observation:
    view, bone, contour = sighting.view, sighting.bone, fit.contour(sighting, whole)
    support, strength = np.zeros(len(contour)), np.full(len(contour), np.nan)
    pulls, distances, edge_offsets = [], [np.zeros(0)], np.zeros(0)
    own = Outline(contour.pixels, unit(contour.outward))
    left_to_image = np.ones(len(contour), bool)

    def pull(rows: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> None:
        chosen = contour[rows]
        pulls.append(
            Pulls(sighting.placement, chosen.vertices, chosen.points, chosen.normals, offsets, weights, view.index)
        )

    def follow(outline: Outline, noise_mm: float) -> np.ndarray:
        """Pull the contour to every point of the outline, and give each one's distance."""
        apart, rows = nearest_pairs(outline.pixels, outline.normals, own, view.pixel_mm, outline.oriented)
        offsets, slack = offsets_to(contour[rows], outline), np.maximum(apart - SPACING_MM, 0)
        weights = 0.8 * noise_mm**-2 / (1 + (slack / (2 * stage.spread_mm)) ** 2) ** 2
        near = slack < 8 * stage.spread_mm + 3
        pull(rows[near], offsets[near], weights[near])
        straight = np.linalg.norm(outline.pixels - contour.pixels[rows], axis=1) * view.pixel_mm
        return np.maximum(np.abs(offsets), straight - SPACING_MM)

    for given in (view.drawn, view.outlines):
        outline = _of_shown_part(fit, sighting, given[bone], whole) if len(given.get(bone, ())) else None
        if not outline:
            continue
        if not len(contour):
            distances.append(np.full(len(outline), 99.0))
            continue
        distances.append(follow(outline, OUTLINE_NOISE_MM if stage.detail == FINE else stage.noise_mm))
        apart, nearest = nearest_pairs(own.pixels, own.normals, outline, view.pixel_mm)
        offsets, matched = offsets_to(contour, outline[nearest]), apart < SPACING_MM + 2 * stage.spread_mm
        support = np.maximum(support, matched * _agreement(offsets))
        left_to_image &= ~matched
        if outline.oriented:
            # No part of the bone may lie outside its mask, even a part that no outline point chose.
            outside = view.coverage[bone].nearest(contour.pixels) < 0.5
            stray = outside & (offsets < -0.7 * stage.spread_mm) & (apart < 8 * stage.spread_mm + 3)
            pull(stray, offsets[stray], stage.noise_mm**-2 / (1 + (apart[stray] / (3 * stage.spread_mm)) ** 2))
            left_to_image &= ~outside
    if len(contour) and len(view.rough.get(bone, ())) and stage.detail < FINE:
        follow(view.rough[bone], ROUGH_MM * (0.5 if stage.detail == COARSE else 1))
    if left_to_image.any():
        rows = np.flatnonzero(left_to_image)
        field, in_socket = view.coarse if stage.spread_mm > 2.2 else view.fine, fit.bones[bone].prior.in_socket
        edges = find_edges(field, contour[rows], stage.spread_mm, in_socket[contour.vertices[rows]])
        weights = edges.confidence * stage.noise_mm**-2 / (1 + (edges.offsets / stage.spread_mm) ** 2)
        found = edges.confidence > 0.05
        pull(rows[found], edges.offsets[found], weights[found])
        support[rows], strength[rows] = edges.confidence * _agreement(edges.offsets), edges.strength
        edge_offsets = edges.offsets[edges.confidence > 0.5]
    return Observation(sighting, contour, support, strength, edge_offsets, np.concatenate(distances), pulls)


def observe_all(fit: Fit, stage: Stage) -> list[Observation]:
    return [observe(fit, sighting, stage) for sighting in fit.sightings()]


def _of_shown_part(fit: Fit, sighting: Sighting, outline: Outline, whole: bool) -> Outline:
    """Without a fragment's broken end, the other fragment, or shaft beyond a model of one end."""
    shown = fit.shown(sighting, whole)
    contour = None if shown.all() else fit.full_contour(sighting)
    if not contour:
        return outline
    distances, nearest = KDTree(contour.pixels).query(outline.pixels)
    foreign = distances * sighting.view.pixel_mm > FOREIGN_MM if sighting.placement.fragment else False
    return outline[shown[contour.vertices[nearest]] & ~np.asarray(foreign)]


def _agreement(offsets: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (offsets / AGREEMENT_MM) ** 2)

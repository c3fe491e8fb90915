"""Which model a surface shows, from which side, how much of it and in what pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from spssm.errors import InputError
from spssm.rigid import make_pose
from spssm.shape.deformation import Cloud, Pairing, SmoothFields, fit_vertices, grain_of
from spssm.shape.model import BONES, SIDES, ShapeModel
from spssm.shape.model_files import shipped_model
from spssm.shape.pose_search import PoseSearch
from spssm.shape.remesh import VERTEX_COUNT, remesh
from spssm.shape.surface import MIRROR, Surface

MAX_MISFIT = 2.4
"""In grains. A surface that the model's own modes leave farther off is another bone."""
MIN_SIZE, MAX_SIZE = 0.42, 1.6
"""Of a femur or tibia, against the mean adult's. Beyond these the file's unit is likelier to be wrong."""
_SURE_MISFIT, _GOOD_MISFIT = 1.2, 1.7
_CLEAR_RATIO = 1.3
_WHOLE = -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class Match:
    """A model fitted to `surface` by its pose, size and modes."""

    model: ShapeModel
    surface: Surface
    pose: np.ndarray
    """From the surface's frame to the model's. It scales, and mirrors if the sides differ."""
    rough: Surface
    """The fitted shape, in the model's frame."""
    span: tuple[float, float] = _WHOLE
    """The heights on the mean between which the surface has bone all round; infinite at an end that is not cut."""
    misfit: float = np.inf
    other_side_misfit: float = np.inf

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.pose) < 0)

    @property
    def side(self) -> str | None:
        return self.model.side and SIDES[SIDES.index(self.model.side) ^ self.mirrored]

    @property
    def side_is_clear(self) -> bool:
        return self.other_side_misfit > _CLEAR_RATIO * self.misfit

    @property
    def is_whole(self) -> bool:
        return self.span == _WHOLE

    @property
    def resembles(self) -> bool:
        """Whether the surface is the model's bone. A bare shaft or a ball could be any."""
        heights = self.model.mean.vertices[self.covered, 2]
        long_enough = len(heights) and np.ptp(heights) > 0.08 * np.ptp(self.model.mean.vertices[:, 2])
        return bool(self.misfit < MAX_MISFIT and np.isinf(self.span).any() and long_enough)

    @property
    def covered(self) -> np.ndarray:
        """(V,): the model's vertices that the surface has."""
        return _covered(self.model, self.span)

    @cached_property
    def smooth(self) -> Surface:
        """The model's mesh within a millimetre or so of the surface, in the model's frame."""
        fields = _prepared(self.model)[1]
        pairing = Pairing(Cloud.of(self.surface, 5000).transformed(self.pose), fields.grain)
        return fields.fit(pairing, self.rough, self.covered, (5, 4, 3, 2, 1.5, 1, 1), free=True)

    def laid_on(self, start: Surface, covered: np.ndarray) -> Surface:
        """`start`, a mesh near the surface in the model's frame, laid on it; still in that frame."""
        return fit_vertices(
            start, Cloud.of(self.surface, 30_000).transformed(self.pose), covered, grain_of(self.model.mean)
        )

    def in_surface_frame(self, mesh: Surface) -> Surface:
        return mesh.transformed(np.linalg.inv(self.pose))

    @cached_property
    def registered(self) -> Surface:
        """The model's mesh on the surface, in its frame. What the surface lacks is predicted."""
        return self.in_surface_frame(self.laid_on(self.smooth, self.covered))


def match_models(models: Sequence[ShapeModel], surface: Surface) -> Match:
    """The upright model, as it is or mirrored, that fits a closed surface in any pose best."""
    cloud = Cloud.of(surface, 4000)
    matches = []
    for model, flip in product(models, (np.eye(4), MIRROR)):
        flipped = cloud.transformed(flip).subset(slice(None, None, 4))
        pose = _prepared(model)[0].best(flipped.points, flipped.normals) @ flip
        matches.append(_fitted(Match(model, surface, pose, model.mean), cloud))
    if min(match.misfit for match in matches) > _GOOD_MISFIT:
        matches = [_fitted_as_deformed(match, cloud) for match in matches]
    best = min(matches, key=lambda match: match.misfit)
    if best.misfit > _SURE_MISFIT:
        # A symmetric shape fits as well when reflected in itself, though the search may have missed that pose.
        centre = cloud.points.mean(axis=0)
        for normal in np.linalg.svd(cloud.points - centre, full_matrices=False)[2][1:]:
            reflection = make_pose(np.eye(3) - 2 * np.outer(normal, normal), 2 * (normal @ centre) * normal)
            matches.append(_fitted(Match(best.model, surface, best.pose @ reflection, best.model.mean), cloud))
        best = min(matches, key=lambda match: match.misfit)
    rivals = [match.misfit for match in matches if match.model is best.model and match.mirrored != best.mirrored]
    return replace(best, other_side_misfit=min(rivals))


def recognise(surface: Surface, name: str = "the surface") -> Match | None:
    """The match with the shipped femur or tibia, or None if the surface is neither."""
    match = match_models([shipped_model(bone) for bone in BONES], surface)
    # A real femur or tibia fits one side far better than the other. A rod or a ball fits both alike.
    if not (match.resembles and match.side_is_clear):
        return None
    size = abs(np.linalg.det(match.pose)) ** (-1 / 3)
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"{name} is a {match.model.bone} {size:.2g} times an adult's size: save it in millimetres")
    return match


def template_of(surface: Surface) -> ShapeModel:
    """A model without modes to match others against: the surface, evenly meshed, with its longest axis along z."""
    mesh = remesh(surface, VERTEX_COUNT)[0]
    axes = np.linalg.svd(mesh.vertices - mesh.centroid, full_matrices=False)[2][::-1]
    axes[0] *= np.linalg.det(axes)
    upright = mesh.with_vertices((mesh.vertices - mesh.centroid) @ axes.T)
    return ShapeModel(upright, np.zeros((0, *upright.vertices.shape), np.float32), np.zeros(0))


@lru_cache(maxsize=4)
def _prepared(model: ShapeModel) -> tuple[PoseSearch, SmoothFields]:
    return PoseSearch(model.mean), SmoothFields(model)


def _fitted(start: Match, cloud: Cloud) -> Match:
    model, shape, fields = start.model, start.rough, _prepared(start.model)[1]
    pairing = Pairing(cloud.transformed(start.pose), fields.grain)
    for reaches in ((8, 6, 4), (4, 3, 3), (2, 2)):
        shape = fields.fit(pairing, shape, _covered(model, _span(model, shape, pairing)), reaches)
    span = _span(model, shape, pairing)
    misfit = pairing.misfit(Cloud(shape.vertices, shape.normals), _covered(model, span))
    return replace(start, rough=shape, span=span, misfit=misfit)


def _fitted_as_deformed(match: Match, cloud: Cloud) -> Match:
    """A whole bone that is twisted or bent too far for one fit gets starts with torsion, and a second fit."""
    if not match.is_whole:
        return match
    mean, centre = match.model.mean, match.model.mean.centroid
    shares = np.clip(2 * (mean.vertices[:, 2:] - centre[2]) / np.ptp(mean.vertices[:, 2]), -0.5, 0.5)
    tries = [match]
    for degrees in (-50, 50):
        turns = Rotation.from_rotvec(shares * (0, 0, degrees), degrees=True)
        tries.append(
            _fitted(replace(match, rough=mean.with_vertices(turns.apply(mean.vertices - centre) + centre)), cloud)
        )
    return _fitted(min(tries, key=lambda each: each.misfit), cloud)


def _span(model: ShapeModel, shape: Surface, pairing: Pairing) -> tuple[float, float]:
    """A cut may be oblique, so it is taken at the side of the shaft that ends first."""
    grain, heights = grain_of(model.mean), model.mean.vertices[:, 2]
    mesh = Cloud(shape.vertices, shape.normals)
    vertices, agreement = pairing.nearest_vertices(mesh)
    vertices = vertices[agreement > 0.7]
    if not len(vertices):
        return _WHOLE
    normals = model.mean.normals[vertices]
    sectors = np.floor(np.arctan2(normals[:, 1], normals[:, 0]) * 3 / np.pi)

    def limit(end: int) -> float:
        reached = end * heights[vertices]
        if reached.max() > (end * heights).max() - 0.04 * np.ptp(heights):
            return end * np.inf
        return end * (min(reached[sectors == sector].max() for sector in np.unique(sectors)) - 3 * grain)

    return limit(-1), limit(1)


def _covered(model: ShapeModel, span: tuple[float, float]) -> np.ndarray:
    heights = model.mean.vertices[:, 2]
    covered = (heights >= span[0]) & (heights <= span[1])
    covered[model.cap] = False
    return covered

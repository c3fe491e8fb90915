"""Bone surfaces in any pose, of either side, whole or cut, brought onto one mesh."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spssm.errors import InputError
from spssm.progress import Progress, silent
from spssm.rigid import procrustes, transform_points, unit
from spssm.shape.caps import cut, spanned
from spssm.shape.deformation import Cloud, folded_triangles, grain_of, in_marrow, unfolded
from spssm.shape.distance import Locator, mean_squared_distance
from spssm.shape.matching import Match, match_models, recognise, template_of
from spssm.shape.model import ShapeModel, align_shapes
from spssm.shape.remesh import VERTEX_COUNT, remesh
from spssm.shape.surface import MIRROR, Surface

MAX_ERROR_MM = 1.0
"""On an adult femur, and in proportion on other bones. A surface that registers worse is left out."""
MIN_SIZE_RATIO = 0.2
"""Of the smallest surface to the largest. Models keep true size, so one in another unit would become a mode."""


@dataclass(frozen=True, eq=False)
class Registration:
    """What became of one surface."""

    name: str
    mesh: Surface | None = None
    """The common mesh on the surface, in its frame."""
    side: str | None = None
    mirrored: bool = False
    side_is_clear: bool = True
    error_mm: float = np.inf
    fault: str | None = None
    """Why it is left out, if it is."""

    @property
    def shape(self) -> np.ndarray:
        """(V, 3): the mesh's vertices on the model's side."""
        assert self.mesh is not None
        return transform_points(MIRROR, self.mesh.vertices) if self.mirrored else self.mesh.vertices


@dataclass(frozen=True, eq=False)
class Correspondence:
    guide: ShapeModel
    """The shipped model of the bone or, for other bones, one of the surfaces."""
    template: Surface
    """The common mesh, on the guide's mean."""
    cap: np.ndarray
    registrations: Sequence[Registration]
    reference: str | None = None
    """The surface nearest the mean; None if the surfaces were in correspondence already."""
    shortest: str | None = None
    """The surface whose cut limits the common part."""


def correspond(surfaces: Mapping[str, Surface], progress: Progress = silent) -> Correspondence:
    _check_one_unit(surfaces)
    mirrored = _mirrored_copies(list(surfaces.values()))
    return _registered(surfaces, progress) if mirrored is None else _resampled(surfaces, mirrored)


def _check_one_unit(surfaces: Mapping[str, Surface]) -> None:
    sizes = {name: np.cbrt(surface.volume) for name, surface in surfaces.items()}
    smallest, largest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if (ratio := sizes[smallest] / sizes[largest]) < MIN_SIZE_RATIO:
        raise InputError(f"{smallest} is {ratio:.2g} times the size of {largest}: save all in millimetres")


def _registered(surfaces: Mapping[str, Surface], progress: Progress) -> Correspondence:
    matches = _matches(surfaces, progress)
    guide = next(iter(matches.values())).model
    template, cap, shortest = _common_mesh(guide, matches)
    carry = Locator(guide.mean).closest(template.vertices).interpolation
    anatomy = ~np.isin(np.arange(len(template.vertices)), cap)
    starts: dict[str, Surface] = {}
    for name, match in matches.items():
        progress(0.25 + 0.15 * len(starts) / len(matches), f"bending onto {name}")
        starts[name] = spanned(template.with_vertices(carry @ match.smooth.vertices), cap)

    # Every surface starts with the reference's pits and ridges, so that they keep to the same vertices.
    aligned = align_shapes([start.vertices for start in starts.values()])
    reference = list(starts)[int(((aligned - aligned.mean(axis=0)) ** 2).sum(axis=(1, 2)).argmin())]
    detail = matches[reference].laid_on(starts[reference], anatomy).vertices - starts[reference].vertices

    registrations: list[Registration] = []
    for name, surface in surfaces.items():
        progress(0.4 + 0.6 * len(registrations) / len(surfaces), f"registering {name}")
        if name not in matches:
            registrations.append(Registration(name, fault=f"it does not look like {_expected(guide)}"))
            continue
        match, start = matches[name], starts[name]
        mesh = unfolded(spanned(match.laid_on(start.with_vertices(start.vertices + detail), anatomy), cap))
        found = Registration(name, match.in_surface_frame(mesh), match.side, match.mirrored, match.side_is_clear)
        registrations.append(_checked(found, surface, anatomy, guide))
    return Correspondence(guide, template, cap, registrations, reference, shortest)


def _resampled(surfaces: Mapping[str, Surface], mirrored: Sequence[bool]) -> Correspondence:
    """The common mesh is laid on the mean alone, and the given correspondence carries it to each surface."""
    alike = [surface.mirrored() if flip else surface for surface, flip in zip(surfaces.values(), mirrored, strict=True)]
    mean = alike[0].with_vertices(align_shapes([surface.vertices for surface in alike]).mean(axis=0))
    result = _registered({"the mean of the surfaces": mean}, silent)
    (on_mean,) = result.registrations
    assert on_mean.mesh is not None
    carry = Locator(mean).closest(on_mean.mesh.vertices).interpolation
    anatomy = ~np.isin(np.arange(len(on_mean.mesh.vertices)), result.cap)
    registrations = []
    for (name, surface), flip in zip(surfaces.items(), mirrored, strict=True):
        mesh = Surface(carry @ surface.vertices, on_mean.mesh.triangles[:, :: -1 if flip else 1])
        is_mirrored = flip != on_mean.mirrored
        side = on_mean.side and ("right" if is_mirrored else "left")
        found = Registration(name, unfolded(spanned(mesh, result.cap)), side, is_mirrored, on_mean.side_is_clear)
        registrations.append(_checked(found, surface, anatomy, result.guide))
    return replace(result, registrations=registrations, reference=None, shortest=None)


def _mirrored_copies(surfaces: Sequence[Surface]) -> list[bool] | None:
    """If all have one mesh: which are mirror images of the first, as the winding that faces outward shows."""
    first = surfaces[0]
    corners = np.sort(first.triangles, axis=1)
    mirrored = []
    for surface in surfaces:
        if len(surface.vertices) != len(first.vertices) or not np.array_equal(np.sort(surface.triangles), corners):
            return None
        start = int(np.flatnonzero(surface.triangles[0] == first.triangles[0, 0])[0])
        mirrored.append(bool(surface.triangles[0, (start + 1) % 3] != first.triangles[0, 1]))
        vertices = surface.mirrored().vertices if mirrored[-1] else surface.vertices
        gaps = transform_points(procrustes(vertices, first.vertices, scale=True), vertices) - first.vertices
        if np.sqrt(np.mean(gaps**2)) > 8 * grain_of(first):
            return None
    return mirrored


def _matches(surfaces: Mapping[str, Surface], progress: Progress) -> dict[str, Match]:
    """Against one guide, without the surfaces that do not resemble it."""
    recognised = {}
    for index, (name, surface) in enumerate(surfaces.items()):
        progress(0.25 * index / len(surfaces), f"placing {name}")
        if match := recognise(surface, name):
            recognised[name] = match
    bones = Counter(match.model.bone for match in recognised.values())
    if len(bones) > 1:
        (usual, _), (odd, _) = bones.most_common()
        stray = next(name for name, match in recognised.items() if match.model.bone == odd)
        raise InputError(f"{stray} is a {odd} among {usual}s: a model is of one bone")
    if 2 * len(recognised) >= len(surfaces):
        return recognised
    # Others may be cut shorter than the guide, but cannot reach beyond it.
    slenderness = {name: each.triangle_areas.sum() ** 1.5 / each.volume for name, each in surfaces.items()}
    ranked = sorted(surfaces, key=slenderness.__getitem__)
    guide = template_of(surfaces[ranked[len(ranked) * 3 // 4]])
    matches = {name: match_models([guide], surface) for name, surface in surfaces.items()}
    return {name: match for name, match in matches.items() if match.resembles}


def _common_mesh(guide: ShapeModel, matches: Mapping[str, Match]) -> tuple[Surface, np.ndarray, str | None]:
    """The part of the guide's mean that every surface has, its cap, and the surface that is cut shortest."""
    highest_start = max(matches, key=lambda name: matches[name].span[0])
    lowest_end = min(matches, key=lambda name: matches[name].span[1])
    start, end = matches[highest_start].span[0], matches[lowest_end].span[1]
    if np.isfinite(start) and np.isfinite(end):
        raise InputError(f"{highest_start} and {lowest_end} show opposite ends of the bone: build a model of each end")
    if np.isinf(start) and np.isinf(end):
        return guide.mean, np.zeros(0, int), None
    height, kept_side, shortest = (start, 1, highest_start) if np.isfinite(start) else (end, -1, lowest_end)
    template = remesh(cut(guide.mean, np.array([0, 0, height]), np.array([0, 0, kept_side])), VERTEX_COUNT)[0]
    cap = np.flatnonzero(np.abs(template.vertices[:, 2] - height) < 0.3 * template.edge_graph.data.mean())
    return template, cap, shortest


def _checked(registration: Registration, surface: Surface, anatomy: np.ndarray, guide: ShapeModel) -> Registration:
    """With its error, both ways, over the common part."""
    mesh = registration.mesh
    assert mesh is not None
    common = None
    if not anatomy.all():
        rim = mesh.vertices[~anatomy]
        across = np.linalg.svd(rim - rim.mean(axis=0), full_matrices=False)[2][2]
        across *= np.sign((mesh.centroid - rim.mean(axis=0)) @ across)
        common = (surface.vertices[surface.triangles] @ across > (rim @ across).max()).all(axis=1)
        faces = Cloud(surface.vertices[surface.triangles].mean(axis=1), unit(surface.area_vectors))
        common &= ~in_marrow(faces, mesh.part(anatomy), grain_of(guide.mean))
    there = mean_squared_distance(mesh, surface, anatomy[mesh.triangles].all(axis=1))
    error = float(np.sqrt((there + mean_squared_distance(surface, mesh, common)) / 2))
    fault = None
    if error > MAX_ERROR_MM * grain_of(guide.mean):
        fault = f"it registered badly, {error:.2f} mm RMS from its original"
    elif folded := int(folded_triangles(mesh).sum()):
        fault = f"it registered badly, with {folded} folded triangles"
    return replace(registration, error_mm=error, fault=fault)


def _expected(guide: ShapeModel) -> str:
    return f"a {guide.bone}" if guide.bone else "the others"

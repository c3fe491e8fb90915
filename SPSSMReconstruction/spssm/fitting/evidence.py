"""What one view says about bones, prepared once for the search and the fit."""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import ndimage

from spssm.errors import InputError
from spssm.fitting.edges import as_complex
from spssm.fitting.exposed import exposed_field
from spssm.fitting.gradients import WORKING_MM, Raster, edge_field, reduced, resized, running_median
from spssm.fitting.outlines import Outline, mask_outline, polyline_outline
from spssm.fitting.polarity import brightness_vote
from spssm.fitting.shafts import (
    CELL_MM,
    DIRECTIONS,
    OrientedEdges,
    Shaft,
    direction_index,
    find_shafts,
    oriented_edges,
    widened,
)
from spssm.imaging.camera import nearest_point
from spssm.imaging.study import Study, View

BORDER_MM = 1.5
"""Edges this near the border, the rim of the field or an ignored region are not evidence."""
FIELD_LIMITS_MM = (20, 2000)


class ViewEvidence:
    def __init__(self, index: int, view: View, focus: np.ndarray) -> None:
        self.index, self.view, self.camera = index, view, view.camera
        beam = _central_ray(view)
        self.aim = view.camera.source + beam * (view.camera.depth(focus) / (beam @ view.camera.axis))
        """The middle of the field, at about the limb's depth."""
        self.pixel_mm = float(view.camera.depth(focus)) / view.camera.focal_px
        self.image = reduced(view.image, self.pixel_mm / WORKING_MM)
        self._cell_mm = self.pixel_mm / self.image.scale.mean()
        usable = exposed_field(self.image.values)
        if view.ignored is not None:
            usable &= resized(view.ignored, usable.shape) < 0.01
        usable = ndimage.minimum_filter(usable, 2 * int(BORDER_MM / self._cell_mm) + 3, mode="constant")
        self.usable = Raster(usable, self.image.scale)
        self.coverage = {bone: self._on_grid(mask) for bone, mask in view.masks.items()}
        self.outlines = {bone: self._usable_part(mask_outline(c, self._cell_mm)) for bone, c in self.coverage.items()}
        self.drawn = {bone: self._drawn(lines) for bone, lines in view.outlines.items()}
        self.rough = {bone: self._drawn(lines) for bone, lines in view.rough_outlines.items()}
        self.polarity = 1
        """+1 if bone is bright, −1 if it is dark."""
        self._searched: dict[str | None, SearchMaps] = {}

    def usable_for(self, bone: str) -> Raster:
        return self._usable_beside_masks.get(bone, self.usable)

    @cached_property
    def _usable_beside_masks(self) -> dict[str, Raster]:
        """Where a mask ends inside an ignored region, it says nothing of the bone beyond that end either."""
        usable = {}
        for bone, coverage in self.coverage.items() if self.view.ignored is not None else ():
            inside = resized(coverage.values, self._grid.values.shape) > 0.5
            if (inside & ~self._grid.values).any():
                clear = ndimage.minimum_filter(self._grid.values, 3)
                nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
                beside = resized(clear[tuple(nearest)], self.usable.values.shape) > 0.5
                usable[bone] = Raster(self.usable.values & beside, self.usable.scale)
        return usable

    @cached_property
    def fine(self) -> Raster:
        """The edge field of attenuation."""
        field = edge_field(self.image.values, self.usable.values, self._cell_mm, blur_mm=0.4)
        return Raster(field * np.float32(self.polarity), self.image.scale)

    @cached_property
    def coarse(self) -> Raster:
        """The same without wires and other thin lines, and with less noise."""
        return Raster(self._coarse_of_grey.values * np.float32(self.polarity), self._coarse_of_grey.scale)

    @cached_property
    def polarity_vote(self) -> float:
        """Positive if this view alone says that bone is bright."""
        outlines = [outline for outline in self.outlines.values() if len(outline)]
        if outlines:
            slopes = [self._coarse_of_grey.nearest(o.pixels) * np.conj(as_complex(o.normals)) for o in outlines]
            return float(-5 * np.sign(np.concatenate(slopes).real).mean())
        bright, dark = self._either_polarity
        grey = resized(self.image.values, self._grid.values.shape)
        return brightness_vote(grey, bright.edges, bright.shafts, dark.shafts)

    def search_maps(self, bone: str) -> "SearchMaps":
        helped = bone in self.coverage or bone in self.drawn or bone in self.rough
        if not helped:
            return self._either_polarity[self.polarity < 0]
        if bone not in self._searched:
            if bone in self.coverage:
                strength, lines = np.zeros((DIRECTIONS, *self._grid.values.shape), np.float32), [self.outlines[bone]]
            else:
                strength, lines = 0.6 * self._either_polarity[self.polarity < 0].edges.strength, []
            for outline in lines + [given[bone] for given in (self.drawn, self.rough) if bone in given]:
                self._draw(strength, outline)
            usable = self._grid.values & (resized(self.usable_for(bone).values, strength.shape[1:]) > 0.5)
            self._searched[bone] = SearchMaps(OrientedEdges(strength, Raster(usable, self._grid.scale)))
        return self._searched[bone]

    @cached_property
    def _coarse_of_grey(self) -> Raster:
        small = reduced(self.image.values, self._cell_mm / (CELL_MM / 2))
        usable = ndimage.minimum_filter(resized(self.usable.values, small.values.shape) > 0.99, 7)
        cell_mm = self._cell_mm / small.scale.mean()
        plain = np.ascontiguousarray(running_median(small.values, 2 * int(2.5 / cell_mm) + 1))
        return Raster(edge_field(plain, usable, cell_mm, blur_mm=0.6), small.scale * self.image.scale)

    @cached_property
    def _grid(self) -> Raster:
        small = reduced(self.usable.values, self._cell_mm / CELL_MM)
        inside = np.pad(small.values[1:-1, 1:-1] > 0.9, 1)
        return Raster(inside, small.scale * self.image.scale)

    @cached_property
    def _either_polarity(self) -> tuple["SearchMaps", "SearchMaps"]:
        bright = oriented_edges(self._coarse_of_grey.values, self._grid)
        return SearchMaps(bright), SearchMaps(bright.reversed())

    def _on_grid(self, mask: np.ndarray) -> Raster:
        return Raster(resized(mask, self.image.values.shape), self.image.scale)

    def _drawn(self, lines: list[np.ndarray]) -> Outline:
        return self._usable_part(polyline_outline(lines, self.pixel_mm))

    def _usable_part(self, outline: Outline) -> Outline:
        return outline[self.usable.nearest(outline.pixels)]

    def _draw(self, strength: np.ndarray, outline: Outline) -> None:
        tangents = outline.normals[:, ::-1] * (1, -1) / self.pixel_mm
        cells = self._grid.cells(outline.pixels + np.linspace(-1.5, 1.5, 5)[:, None, None] * tangents)
        columns, rows = np.rint(cells).clip(0, np.array(strength.shape[:0:-1]) - 1).astype(int).T
        directions = direction_index(as_complex(outline.normals))[:, None]
        for flip in (0,) if outline.oriented else (0, DIRECTIONS // 2):
            for turn in (-1, 0, 1):
                strength[(directions + flip + turn) % DIRECTIONS, rows, columns] = 1


class SearchMaps:
    """How much a contour point that faces a given way is borne out at each place, with more or less tolerance."""

    def __init__(self, edges: OrientedEdges) -> None:
        self.edges = edges

    @cached_property
    def shafts(self) -> list[Shaft]:
        return find_shafts(self.edges)

    @cached_property
    def rewards(self) -> tuple[np.ndarray, np.ndarray]:
        """A loose and a tight (DIRECTIONS, H, W). Clutter earns nothing; a miss costs; out of view is zero."""
        near = widened(self.edges.strength)
        middle = widened(near)
        loose, tight = (middle + widened(middle)) / 2, (self.edges.strength + near + middle) / 3
        for reward in (loose, tight):
            reward -= 0.1 + 0.8 * ndimage.uniform_filter(reward.mean(axis=0), 9)
            reward *= self.edges.usable.values
        return loose, tight


def _central_ray(view: View) -> np.ndarray:
    return view.camera.rays((np.array(view.size) - 1) / 2)


def study_evidence(study: Study) -> list[ViewEvidence]:
    """Refuses cameras that cannot have made these images of one limb."""
    cameras = [view.camera for view in study.views]
    beams = np.array([_central_ray(view) for view in study.views])
    sources = np.array([camera.source for camera in cameras])
    focus = nearest_point(sources, beams)
    if np.ptp(sources, axis=0).max() < 1e-3:
        raise InputError("all views have the same X-ray source: is one view given twice?")
    if all(sum(view.moment == moment for view in study.views) < 2 for moment in study.moments):
        raise InputError(
            "no moment has two views: give views between which the limb moved one moment and an 'uncertainty'"
        )
    for (first, one), (second, other) in combinations(enumerate(study.views, 1), 2):
        if (
            np.ptp(one.image[::16, ::16]) > 0
            and np.array_equal(one.image[::16, ::16], other.image[::16, ::16])
            and np.array_equal(one.image, other.image)
        ):
            raise InputError(f"views {first} and {second} are the same image: one view is given twice")
    for number, view in enumerate(study.views, 1):
        depth = view.camera.depth(focus)
        if depth <= 0:
            raise InputError(f"view {number} looks away from the others: its projection must give a positive depth")
        width = depth / view.camera.focal_px * max(view.size)
        if not FIELD_LIMITS_MM[0] < width < FIELD_LIMITS_MM[1]:
            raise InputError(f"view {number} would be {width:.3g} mm wide at the bone: are the cameras in mm?")
        if np.ptp(view.image) == 0 and not (view.masks or view.outlines):
            raise InputError(f"the image of view {number} is blank")
    views = [ViewEvidence(index, view, focus) for index, view in enumerate(study.views)]
    # The views of a study mostly share a polarity, which settles one that is in doubt.
    consensus = np.clip(np.mean([each.polarity_vote for each in views]) / 2, -0.6, 0.6)
    for number, each in enumerate(views, 1):
        if not each.usable.values.any():
            raise InputError(f"all of view {number} is ignored")
        each.polarity = 1 if each.polarity_vote + consensus >= 0 else -1
    return views

"""What one view says about bones, prepared once for the search and the fit."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from spssm.errors import InputError
from spssm.fitting.edges import as_complex
from spssm.fitting.exposed import exposed_field
from spssm.fitting.gradients import WORKING_MM, Raster, edge_field, reduced, resized, running_median
from spssm.fitting.outlines import Outline, mask_outline, polyline_outline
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
        self.index, self.view, self.camera, self.focus = index, view, view.camera, focus
        self.pixel_mm = float(view.camera.depth(focus)) / view.camera.focal_px
        self._image = reduced(view.image, self.pixel_mm / WORKING_MM)
        self._cell_mm = self.pixel_mm / self._image.scale.mean()
        usable = exposed_field(self._image.values)
        if view.ignored is not None:
            usable &= resized(view.ignored, usable.shape) < 0.01
        usable = ndimage.minimum_filter(usable, 2 * int(BORDER_MM / self._cell_mm) + 3, mode="constant")
        self.usable = Raster(usable, self._image.scale)
        self.coverage = {bone: self._on_grid(mask) for bone, mask in view.masks.items()}
        self.outlines = {bone: self._usable_part(mask_outline(c, self._cell_mm)) for bone, c in self.coverage.items()}
        self.drawn = {bone: self._drawn(lines) for bone, lines in view.outlines.items()}
        self.rough = {bone: self._drawn(lines) for bone, lines in view.rough_outlines.items()}
        self._searched: dict[str | None, SearchMaps] = {}

    @cached_property
    def fine(self) -> Raster:
        """The edge field of attenuation."""
        field = edge_field(self._image.values, self.usable.values, self._cell_mm)
        return Raster(field * np.float32(self.polarity), self._image.scale)

    @cached_property
    def coarse(self) -> Raster:
        """The same without wires and other thin lines, and with less noise."""
        return Raster(self._coarse_of_grey.values * np.float32(self.polarity), self._coarse_of_grey.scale)

    @cached_property
    def polarity(self) -> int:
        """+1 if bone is bright, −1 if it is dark."""
        outlines = [outline for outline in self.outlines.values() if len(outline)]
        if outlines:
            slopes = [self._coarse_of_grey.nearest(o.pixels) * np.conj(as_complex(o.normals)) for o in outlines]
            return 1 if np.sign(np.concatenate(slopes).real).sum() <= 0 else -1
        bright, dark = (sum(shaft.strength for shaft in maps.shafts[:2]) for maps in self._either_polarity)
        return 1 if bright >= dark else -1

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
            self._searched[bone] = SearchMaps(OrientedEdges(strength, self._grid))
        return self._searched[bone]

    @cached_property
    def _coarse_of_grey(self) -> Raster:
        small = reduced(self._image.values, self._cell_mm / (CELL_MM / 2))
        usable = resized(self.usable.values, small.values.shape) > 0.99
        cell_mm = self._cell_mm / small.scale.mean()
        plain = np.ascontiguousarray(running_median(small.values, 2 * int(2.5 / cell_mm) + 1))
        return Raster(edge_field(plain, usable, cell_mm, blur_mm=0.6), small.scale * self._image.scale)

    @cached_property
    def _grid(self) -> Raster:
        small = reduced(self.usable.values, self._cell_mm / CELL_MM)
        inside = np.pad(small.values[1:-1, 1:-1] > 0.9, 1)
        return Raster(inside, small.scale * self._image.scale)

    @cached_property
    def _either_polarity(self) -> tuple["SearchMaps", "SearchMaps"]:
        bright = oriented_edges(self._coarse_of_grey.values, self._grid)
        return SearchMaps(bright), SearchMaps(bright.reversed())

    def _on_grid(self, mask: np.ndarray) -> Raster:
        return Raster(resized(mask, self._image.values.shape), self._image.scale)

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


def study_evidence(study: Study) -> list[ViewEvidence]:
    """Refuses cameras that cannot have made these images of one limb."""
    cameras = [view.camera for view in study.views]
    beams = np.array([view.camera.rays((np.array(view.size) - 1) / 2) for view in study.views])
    sources = np.array([camera.source for camera in cameras])
    focus = nearest_point(sources, beams)
    if np.ptp(sources, axis=0).max() < 20:
        raise InputError("all views have the same X-ray source: is one view given twice?")
    for number, view in enumerate(study.views, 1):
        depth = view.camera.depth(focus)
        if depth <= 0:
            raise InputError(f"view {number} looks away from the others: its projection must give a positive depth")
        width = depth / view.camera.focal_px * max(view.size)
        if not FIELD_LIMITS_MM[0] < width < FIELD_LIMITS_MM[1]:
            raise InputError(f"view {number} would be {width:.3g} mm wide at the bone: are the cameras in mm?")
        if np.ptp(view.image) == 0 and not (view.masks or view.outlines):
            raise InputError(f"the image of view {number} is blank")
    return [ViewEvidence(index, view, focus) for index, view in enumerate(study.views)]

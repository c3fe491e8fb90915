"""What one view says about bones, prepared once for the search and the fit."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from spssm.errors import InputError
from spssm.fitting.parallel import in_parallel
from spssm.fitting.views.edges import as_complex
from spssm.fitting.views.exposed import exposed_field
from spssm.fitting.views.gradients import WORKING_MM, Raster, edge_field, reduced, resized, running_median
from spssm.fitting.views.outlines import Outline, mask_outline, polyline_outline
from spssm.fitting.views.polarity import brightness_vote
from spssm.fitting.views.search_maps import SearchMaps
from spssm.fitting.views.shafts import CELL_MM, DIRECTIONS, OrientedEdges, direction_index, oriented_edges
from spssm.fitting.views.study_checks import central_ray, checked_focus
from spssm.imaging.study import Study, View

BORDER_MM = 1.5
"""Edges this near the border, the rim of the field or an ignored region are not evidence."""


class ViewEvidence:
    def __init__(self, index: int, view: View, focus: np.ndarray) -> None:
        self.index, self.view, self.camera = index, view, view.camera
        beam = central_ray(view)
        self.aim = view.camera.source + beam * (view.camera.depth(focus) / (beam @ view.camera.axis))
        """The middle of the field, at about the limb's depth."""
        self.pixel_mm = float(view.camera.depth(focus)) / view.camera.focal_px
        self.image = reduced(view.image, self.pixel_mm / WORKING_MM)
        self._cell_mm = self.pixel_mm / self.image.scale.mean()
        usable = exposed_field(self.image.values)
        if view.ignored is not None:
            usable &= resized(view.ignored, usable.shape) < 0.01
        usable = ndimage.minimum_filter(usable, 2 * int(BORDER_MM / self._cell_mm) + 3, mode="constant")
        if not usable.any():
            raise InputError(f"all of view {index + 1} is ignored")
        self.usable = Raster(usable, self.image.scale)
        self.coverage = {bone: self._on_grid(mask) for bone, mask in view.masks.items()}
        self.outlines = {bone: self._usable_part(mask_outline(c, self._cell_mm)) for bone, c in self.coverage.items()}
        self.drawn = {bone: self._drawn(lines) for bone, lines in view.outlines.items()}
        self.rough = {bone: self._drawn(lines) for bone, lines in view.rough_outlines.items()}
        self._grid = self._search_grid()
        self.fine = Raster(edge_field(self.image.values, usable, self._cell_mm, blur_mm=0.4), self.image.scale)
        """The edge field of attenuation."""
        self.coarse = self._coarse_field()
        """The same without wires and other thin lines, and with less noise."""
        self.polarity = 1
        """+1 if bone is bright, −1 if it is dark."""
        self._searched: dict[str | None, SearchMaps] = {}
        self._if_dark: SearchMaps | None = None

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

    def polarity_vote(self) -> float:
        """Positive if this view alone says that bone is bright. Ask before the polarity is settled."""
        outlines = [outline for outline in self.outlines.values() if len(outline)]
        if outlines:
            slopes = [self.coarse.nearest(o.pixels) * np.conj(as_complex(o.normals)) for o in outlines]
            return float(-5 * np.sign(np.concatenate(slopes).real).mean())
        bright = self.search_maps(None)
        self._if_dark = SearchMaps(bright.edges.reversed())
        grey = resized(self.image.values, self._grid.values.shape)
        return brightness_vote(grey, bright.edges, bright.shafts, self._if_dark.shafts)

    def settle_polarity(self, polarity: int) -> None:
        self.polarity = polarity
        if polarity < 0:
            for field in (self.fine, self.coarse):
                np.negative(field.values, out=field.values)
            self._searched = {None: self._if_dark} if self._if_dark else {}
        self._if_dark = None

    def search_maps(self, bone: str | None) -> SearchMaps:
        """With the user's help for this bone, if there is any."""
        key = bone if bone in self.coverage or bone in self.drawn or bone in self.rough else None
        if key not in self._searched:
            edges = self._helped_edges(key) if key else oriented_edges(self.coarse.values, self._grid)
            self._searched[key] = SearchMaps(edges)
        return self._searched[key]

    def _helped_edges(self, bone: str) -> OrientedEdges:
        masked, shape = bone in self.coverage, (DIRECTIONS, *self._grid.values.shape)
        strength = np.zeros(shape, np.float32) if masked else 0.6 * self.search_maps(None).edges.strength
        for given in (self.outlines, self.drawn, self.rough):
            if bone in given:
                self._draw(strength, given[bone])
        usable = self._grid.values & (resized(self.usable_for(bone).values, shape[1:]) > 0.5)
        return OrientedEdges(strength, Raster(usable, self._grid.scale))

    def _coarse_field(self) -> Raster:
        small = reduced(self.image.values, self._cell_mm / (CELL_MM / 2))
        usable = ndimage.minimum_filter(resized(self.usable.values, small.values.shape) > 0.99, 7)
        cell_mm = self._cell_mm / small.scale.mean()
        plain = np.ascontiguousarray(running_median(small.values, 2 * int(2.5 / cell_mm) + 1))
        return Raster(edge_field(plain, usable, cell_mm, blur_mm=0.6), small.scale * self.image.scale)

    def _search_grid(self) -> Raster:
        small = reduced(self.usable.values, self._cell_mm / CELL_MM)
        return Raster(np.pad(small.values[1:-1, 1:-1] > 0.9, 1), small.scale * self.image.scale)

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


def study_evidence(study: Study) -> list[ViewEvidence]:
    focus = checked_focus(study)
    views = in_parallel(lambda index: ViewEvidence(index, study.views[index], focus), range(len(study.views)))
    votes = np.array(in_parallel(ViewEvidence.polarity_vote, views))
    # The views of a study mostly share a polarity, which settles one that is in doubt.
    for view, vote in zip(views, votes + np.clip(votes.mean() / 2, -0.6, 0.6), strict=True):
        view.settle_polarity(1 if vote >= 0 else -1)
    return views

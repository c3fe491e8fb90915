"""A view's edges on the coarse grid of the search."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from spssm.fitting.views.shafts import OrientedEdges, find_shafts


class SearchMaps:
    """How much a contour point that faces a given way is borne out at each place, with more or less tolerance."""

    def __init__(self, edges: OrientedEdges) -> None:
        self.edges, self.shafts = edges, find_shafts(edges)

    @cached_property
    def rewards(self) -> tuple[np.ndarray, np.ndarray]:
        """A loose and a tight (DIRECTIONS, H, W). Clutter earns nothing; a miss costs; out of view is zero."""
        near = _widened(self.edges.strength)
        middle = _widened(near)
        loose, tight = (middle + _widened(middle)) / 2, (self.edges.strength + near + middle) / 3
        for reward in (loose, tight):
            reward -= 0.1 + 0.8 * ndimage.uniform_filter(reward.mean(axis=0), 9)
            reward *= self.edges.usable.values
        return loose, tight


def _widened(maps: np.ndarray) -> np.ndarray:
    """The 3×3 maximum over the last two axes; many times quicker than a general filter."""
    for axis in (-1, -2):
        source, maps = np.moveaxis(maps, axis, 0), maps.copy()
        target = np.moveaxis(maps, axis, 0)
        np.maximum(target[1:], source[:-1], out=target[1:])
        np.maximum(target[:-1], source[1:], out=target[:-1])
    return maps

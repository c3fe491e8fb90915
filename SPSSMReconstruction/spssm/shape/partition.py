"""Named segments on a model's mean mesh."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra

from spssm.errors import InputError
from spssm.shape.surface import Surface

MAX_SEGMENTS = 32
MAX_BLEND_MM = 200.0


@dataclass(frozen=True)
class Segment:
    name: str
    color: tuple[float, float, float] = (0.89, 0.85, 0.79)
    moves: bool = True
    """Whether it may turn, shift and change size against its neighbours."""
    blend_mm: float = 16.0
    """Width of the band, along the surface, over which it fades into them."""

    def __post_init__(self) -> None:
        if not 0 <= self.blend_mm <= MAX_BLEND_MM:
            raise InputError(f"a blend band is 0 to {MAX_BLEND_MM:.0f} mm wide")
        if not all(0 <= share <= 1 for share in self.color):
            raise InputError("a segment's red, green and blue are 0 to 1")


@dataclass(frozen=True, eq=False)
class Partition:
    """`labels` (V,) gives each vertex of `surface`, the mean mesh, its index in `segments`."""

    surface: Surface
    labels: np.ndarray
    segments: tuple[Segment, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.segments) <= MAX_SEGMENTS:
            raise InputError(f"a partition has 1 to {MAX_SEGMENTS} segments, not {len(self.segments)}")
        if len(set(self.names)) < len(self.names):
            raise InputError("two segments of the partition have the same name")
        in_range = np.isin(self.labels, np.arange(len(self.segments))).all()
        if self.labels.shape != (len(self.surface.vertices),) or not in_range:
            raise InputError("the partition does not give every vertex one of its segments")

    @classmethod
    def whole(cls, surface: Surface) -> "Partition":
        return cls(surface, np.zeros(len(surface.vertices), np.uint8), (Segment("whole"),))

    @property
    def names(self) -> list[str]:
        return [segment.name for segment in self.segments]

    def fits(self, surface: Surface) -> bool:
        """Whether `surface` has this mesh's topology, mirrored or not."""
        own, other = self.surface.triangles, surface.triangles
        return np.array_equal(own, other) or np.array_equal(own, other[:, ::-1])

    def blend_weights(self) -> np.ndarray:
        """(V, K) shares of the segments in each vertex; rows sum to one."""
        inside = [self.labels == index for index in range(len(self.segments))]
        pairs = zip(inside, self.segments, strict=True)
        weights = np.column_stack([fade(self.surface, region, segment.blend_mm) for region, segment in pairs])
        return weights / weights.sum(axis=1, keepdims=True)


def border_edges(surface: Surface, region: np.ndarray) -> np.ndarray:
    """(N, 2): the edges that have one end in `region` (V,)."""
    edges = surface.topology.edges
    return edges[region[edges[:, 0]] != region[edges[:, 1]]]


def fade(surface: Surface, region: np.ndarray, band_mm: float) -> np.ndarray:
    """(V,): one in `region` and zero outside, with a smooth step `band_mm` wide across the border."""
    border = np.unique(border_edges(surface, region))
    if not len(border) or band_mm <= 0:
        return region.astype(float)
    distance = dijkstra(surface.edge_graph, indices=border, min_only=True, limit=band_mm / 2)
    step = np.clip(0.5 + np.where(region, distance, -distance) / band_mm, 0, 1)
    step = step * step * (3 - 2 * step)
    # Distances along edges are jagged, which would show as ripples.
    for _ in range(6):
        step = (step + surface.topology.neighbour_mean @ step) / 2
    return step

"""Level lines of values on a mesh: the brush's rim, and the edges of segments and blend bands."""

from dataclasses import dataclass

import numpy as np

from spssm.shape.surface import Surface


@dataclass(frozen=True, eq=False)
class Lines:
    """Pairs of consecutive points, each a share (N, 1) of the way from one vertex (N,) to another (N,)."""

    starts: np.ndarray
    ends: np.ndarray
    shares: np.ndarray

    def on(self, vectors: np.ndarray) -> np.ndarray:
        """(N, 3): the mesh's positions or normals (V, 3) at the points."""
        return (1 - self.shares) * vectors[self.starts] + self.shares * vectors[self.ends]


def level_lines(triangles: np.ndarray, values: np.ndarray, level: float) -> Lines:
    """Where `values` (V,) cross `level` on these triangles."""
    above = values[triangles] > level
    rows, corners = np.nonzero(above != above[:, [1, 2, 0]])
    starts, ends = triangles[rows, corners], triangles[rows, (corners + 1) % 3]
    return Lines(starts, ends, ((level - values[starts]) / (values[ends] - values[starts]))[:, None])


def outline(surface: Surface, region: np.ndarray) -> Lines:
    """The edge of `region` (V,), rounded as far as it can be with every vertex staying on its side."""
    shares = region.astype(float)
    for _ in range(3):
        shares = (shares + surface.topology.neighbour_mean @ shares) / 2
    return level_lines(surface.triangles, np.where(region, shares.clip(0.51, 1), shares.clip(0, 0.49)), 0.5)

"""Where the named parts of a bone lie. Their borders fade, so that no value jumps when a vertex crosses one."""

from dataclasses import dataclass

import numpy as np

from spssm.shape.model import ShapeModel

FADE_MM = 3.0


@dataclass(frozen=True, eq=False)
class Part:
    """Vertex indices (N,), and how fully each belongs (N,), from 0 to 1."""

    vertices: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class Places:
    """Points (V, 3) on the mean of a shipped model."""

    shipped: ShapeModel
    points: np.ndarray

    @property
    def below_top(self) -> np.ndarray:
        return self.shipped.mean.vertices[:, 2].max() - self.points[:, 2]

    @property
    def above_bottom(self) -> np.ndarray:
        return self.points[:, 2] - self.shipped.mean.vertices[:, 2].min()

    def offsets(self, landmark: str) -> np.ndarray:
        return self.points - self.shipped.landmark(landmark, self.shipped.mean.vertices)

    def around(self, landmark: str, radius: float) -> np.ndarray:
        return ramp(np.linalg.norm(self.offsets(landmark), axis=1), radius, radius - FADE_MM)


def ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1)


def band(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ramp(values, low, low + FADE_MM) * ramp(values, high, high - FADE_MM)

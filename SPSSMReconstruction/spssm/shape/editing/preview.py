"""The shapes that a partitioned model can take, quickly enough to follow a slider."""

from functools import cached_property

import numpy as np

from spssm.shape.model import ShapeModel
from spssm.shape.partition import Partition


class Preview:
    """vertices = mean + Σ coefficient · deviation · mode, where a segment's modes fade with its blend weight."""

    def __init__(self, model: ShapeModel, partition: Partition) -> None:
        self.model, self.partition = model, partition
        self.vertices = model.mean.vertices.astype(np.float32)
        self.coefficients: dict[tuple[int | None, int], float] = {}
        """By segment, None for the whole bone, and mode. In standard deviations."""

    @cached_property
    def weights(self) -> np.ndarray:
        """(K, V)."""
        return np.ascontiguousarray(self.partition.blend_weights().T, np.float32)

    def set(self, segment: int | None, mode: int, coefficient: float) -> None:
        step = np.float32((coefficient - self.coefficients.get((segment, mode), 0)) * self.model.deviations[mode])
        self.coefficients[segment, mode] = coefficient
        self.vertices += self.model.modes[mode] * (step if segment is None else step * self.weights[segment, :, None])

"""A partition while it is edited. Every edit returns a new draft, in which each vertex has exactly one segment."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra

from spssm.errors import InputError
from spssm.shape.partition import MAX_SEGMENTS, Partition, Segment, border_edges
from spssm.shape.surface import Surface

MAX_NAME_LENGTH = 60
COLORS = (
    (0.9, 0.35, 0.3),
    (0.35, 0.55, 0.95),
    (0.45, 0.78, 0.35),
    (0.95, 0.7, 0.2),
    (0.7, 0.45, 0.85),
    (0.2, 0.75, 0.75),
    (0.95, 0.55, 0.75),
    (0.65, 0.45, 0.3),
    (0.85, 0.9, 0.3),
    (0.25, 0.5, 0.4),
)


@dataclass(frozen=True)
class DraftSegment(Segment):
    locked: bool = False
    """A locked segment neither gains nor loses a vertex."""
    hidden: bool = False


@dataclass(frozen=True, eq=False)
class Draft:
    surface: Surface
    labels: np.ndarray
    segments: tuple[DraftSegment, ...]

    @classmethod
    def of(cls, partition: Partition) -> "Draft":
        segments = tuple(DraftSegment(**vars(segment)) for segment in partition.segments)
        return cls(partition.surface, partition.labels.astype(np.uint8), segments)

    @cached_property
    def partition(self) -> Partition:
        kept = [field.name for field in fields(Segment)]
        segments = tuple(Segment(**{name: getattr(segment, name) for name in kept}) for segment in self.segments)
        return Partition(self.surface, self.labels, segments)

    @property
    def names(self) -> list[str]:
        return [segment.name for segment in self.segments]

    @property
    def areas(self) -> np.ndarray:
        """(K,) in mm²."""
        return np.bincount(self.labels, self.surface.vertex_areas, len(self.segments))

    @property
    def locked(self) -> np.ndarray:
        return np.array([segment.locked for segment in self.segments])

    def same_as(self, other: "Draft") -> bool:
        return self.segments == other.segments and np.array_equal(self.labels, other.labels)

    def holds(self, partition: Partition) -> bool:
        """Whether this is that partition, whatever is locked or hidden."""
        return self.partition.segments == partition.segments and np.array_equal(self.labels, partition.labels)

    def check_unlocked(self, *indices: int) -> None:
        for index in indices:
            if self.segments[index].locked:
                raise InputError(f"{self.names[index]!r} is locked: unlock it first")

    def assigned(self, vertices: np.ndarray, targets: np.ndarray | int) -> "Draft":
        """With these vertices (indices or a mask) in the target segments, as far as the locks allow."""
        labels, own, locked = self.labels.copy(), self.labels[vertices], self.locked
        labels[vertices] = np.where(locked[own] | locked[targets], own, targets)
        return replace(self, labels=labels)

    def heirs(self, region: np.ndarray) -> np.ndarray:
        """(V,) labels in which each vertex of `region` (V,) has the nearest unlocked segment that borders it."""
        border = np.unique(border_edges(self.surface, region))
        donors = border[~region[border] & ~self.locked[self.labels[border]]]
        labels = self.labels.copy()
        if len(donors):
            among = np.concatenate([donors, np.flatnonzero(region)])
            graph = self.surface.edge_graph[among][:, among]
            sources = dijkstra(graph, indices=np.arange(len(donors)), min_only=True, return_predecessors=True)[2]
            labels[among[sources >= 0]] = self.labels[donors[sources[sources >= 0]]]
        return labels

    def with_segment(self, like: DraftSegment | None = None) -> "Draft":
        """With a new, empty segment at the end, named and set like another if one is given."""
        if len(self.segments) == MAX_SEGMENTS:
            raise InputError(f"a partition has at most {MAX_SEGMENTS} segments")
        stem = like.name[: MAX_NAME_LENGTH - 3] if like else "segment"
        name = next(name for number in count(2 if like else 1) if (name := f"{stem} {number}") not in self.names)
        used = [segment.color for segment in self.segments]
        segment = replace(like or DraftSegment(name), name=name, color=min(COLORS, key=used.count))
        return replace(self, segments=(*self.segments, segment))

    def with_settings(self, index: int, **settings: Any) -> "Draft":
        """With these fields of one segment changed."""
        segment = replace(self.segments[index], **settings)
        segment = replace(segment, name=" ".join(segment.name.split()))
        if "name" in settings and not 0 < len(segment.name) <= MAX_NAME_LENGTH:
            raise InputError(f"a segment's name has 1 to {MAX_NAME_LENGTH} characters")
        if segment.name in self.names[:index] + self.names[index + 1 :]:
            raise InputError(f"another segment is already called {segment.name!r}")
        return replace(self, segments=(*self.segments[:index], segment, *self.segments[index + 1 :]))

    def merged(self, indices: Sequence[int]) -> "Draft":
        """These segments as one, with the name and settings of the first."""
        self.check_unlocked(*indices)
        return self.assigned(np.isin(self.labels, indices), indices[0])._without(set(indices) - {indices[0]})

    def removed(self, index: int) -> "Draft":
        """Without this segment. Its neighbours share its vertices."""
        self.check_unlocked(index)
        shared = replace(self, labels=self.heirs(self.labels == index))
        if (shared.labels == index).any():
            raise InputError(f"{self.names[index]!r} has no unlocked neighbour to take its place")
        return shared._without({index})

    def _without(self, empty: set[int]) -> "Draft":
        kept = [index for index in range(len(self.segments)) if index not in empty]
        labels = np.searchsorted(kept, self.labels).astype(np.uint8)
        return replace(self, labels=labels, segments=tuple(self.segments[index] for index in kept))

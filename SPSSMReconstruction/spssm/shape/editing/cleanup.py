"""Smooth borders, islands, and the faults that a partition should not go into a fit with."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import dijkstra

from spssm.errors import InputError
from spssm.shape.editing.draft import Draft
from spssm.shape.editing.regions import pieces
from spssm.shape.partition import MAX_SEGMENTS

TINY_MM2 = 200.0
"""Less than a fingertip, which an X-ray shows too little of to place it."""


@dataclass(frozen=True)
class Problem:
    kind: Literal["empty", "tiny", "split"]
    segment: int


def smoothed(draft: Draft, width_mm: float) -> Draft:
    """Each vertex goes to the segment that prevails around it. Bumps narrower than `width_mm` go."""
    surface, edges = draft.surface, draft.surface.topology.edges
    border = np.unique(edges[draft.labels[edges[:, 0]] != draft.labels[edges[:, 1]]])
    if not len(border):
        return draft
    distances = dijkstra(surface.edge_graph, indices=border, min_only=True, limit=1.5 * width_mm)
    band = np.flatnonzero(distances < np.inf)
    shares = np.eye(len(draft.segments), dtype=np.float32)[draft.labels]
    neighbour_mean = surface.topology.neighbour_mean[band].astype(np.float32)
    # A step adds a quarter of an edge squared to the variance, and the deviation is to be half the width.
    for _ in range(int(np.ceil((width_mm / surface.edge_graph.data.mean()) ** 2))):
        shares[band] = (shares[band] + neighbour_mean @ shares) / 2
    return draft.assigned(band, shares[band].argmax(axis=1))


def without_islands(draft: Draft, below_mm2: float, only: int | None = None) -> Draft:
    """Small pieces, of `only` one segment if given, go to their neighbours. Each segment keeps its largest."""
    numbers, areas, owners, stray = _pieces(draft)
    islands = stray & (areas < below_mm2) & ~draft.locked[owners]
    region = (islands if only is None else islands & (owners == only))[numbers]
    return draft.assigned(region, draft.heirs(region)[region])


def problems(draft: Draft) -> list[Problem]:
    _, _, owners, stray = _pieces(draft)
    found = []
    for index, area in enumerate(draft.areas):
        if index not in owners:
            found.append(Problem("empty", index))
        elif area < min(TINY_MM2, draft.areas.sum() / 100):
            found.append(Problem("tiny", index))
        elif stray[owners == index].any():
            found.append(Problem("split", index))
    return found


def fixed(draft: Draft, problem: Problem) -> Draft:
    """An empty or tiny segment goes. A split one loses its specks, and its other pieces become segments."""
    index = problem.segment
    if problem.kind != "split":
        return draft.removed(index)
    draft.check_unlocked(index)
    draft = without_islands(draft, TINY_MM2, only=index)
    numbers, _, owners, stray = _pieces(draft)
    others = np.flatnonzero(stray & (owners == index))
    if len(draft.segments) + len(others) > MAX_SEGMENTS:
        raise InputError(f"{draft.names[index]!r} has too many pieces to make segments of: remove islands first")
    for number in others:
        draft = draft.with_segment(like=draft.segments[index]).assigned(numbers == number, len(draft.segments))
    return draft


def _pieces(draft: Draft) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each vertex's piece, and each piece's area, its segment, and whether that has a larger piece."""
    numbers = pieces(draft.surface, draft.labels)
    areas = np.bincount(numbers, draft.surface.vertex_areas)
    owners = np.zeros(len(areas), int)
    owners[numbers] = draft.labels
    by_size = np.argsort(-areas, kind="stable")
    stray = np.ones(len(areas), bool)
    stray[by_size[np.unique(owners[by_size], return_index=True)[1]]] = False
    return numbers, areas, owners, stray

"""A first match for a 3D phantom that has rods: five beads in a line, with gaps that no other rod has.

Projection keeps lines straight and nearly keeps the ratios along them, so four beads of a rod name it. Three rods give
a camera, and the camera that puts most beads on spots is the right one.
"""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import logit

from spssm.imaging.calibration.projective import apply_map, fit_maps

MAX_ROD_POINTS = 250
ROD_BEADS = 5
SIGHTINGS = 32


def find_rods(beads: np.ndarray) -> np.ndarray:
    """Bead indices (R, 5) along each rod whose gaps tell it from the others, and from itself end for end."""
    if len(beads) > MAX_ROD_POINTS:
        return np.empty((0, ROD_BEADS), int)
    lines = _lines(beads, longest=90, straight=(0.4, 0))
    rods = np.array([members for members, *_ in lines if len(members) == ROD_BEADS], int).reshape(-1, ROD_BEADS)
    places = _places(beads, rods)
    alike = cdist(places, np.vstack([places, 1 - places[:, ::-1]]), "chebyshev") < 0.01
    return rods[alike.sum(axis=1) == 1]


def match_rods(beads: np.ndarray, rods: np.ndarray, pixels: np.ndarray, span: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices of beads and of their `pixels`, along three rods; empty if there are none. `span` is the image's size."""
    pixels = pixels[:MAX_ROD_POINTS]
    named, seen, rod_numbers = _sightings(beads, rods, pixels, span)
    triples = np.array(list(combinations(range(len(named)), 3)), int).reshape(-1, 3)
    triples = triples[(rod_numbers[triples] != np.roll(rod_numbers[triples], 1, axis=1)).all(axis=1)]
    if not len(triples):
        return np.empty(0, int), np.empty(0, int)
    named, seen = named[triples].reshape(-1, 12), seen[triples].reshape(-1, 12)
    maps = fit_maps(beads[named], pixels[seen])
    errors = np.linalg.norm(apply_map(maps, beads[named]) - pixels[seen], axis=-1).mean(axis=1)
    # A real camera magnifies alike in both directions.
    centres = beads[named].mean(axis=1, keepdims=True)
    stretches = np.linalg.svd(apply_map(maps, centres + np.eye(3)) - apply_map(maps, centres), compute_uv=False)
    likeliest = np.argsort(errors / span + 0.02 * (1 - stretches[:, 1] / (stretches[:, 0] + 1e-12)))[:100]
    tree = KDTree(pixels)
    distances, nearest = tree.query(apply_map(maps[likeliest], beads))
    closeness = np.zeros((len(likeliest), len(pixels)))
    np.maximum.at(closeness, (np.arange(len(likeliest))[:, None], nearest), np.exp(-((distances / span / 0.01) ** 2)))
    best = likeliest[closeness.sum(axis=1).argmax()]
    return named[best], seen[best]


def _sightings(beads: np.ndarray, rods: np.ndarray, pixels: np.ndarray, span: float) -> tuple[np.ndarray, ...]:
    """The likeliest namings of four spots in a line: beads (S, 4), spots (S, 4) and the rod of each (S,)."""
    fours = [
        ([members[0], members[first], members[second], members[-1]], offsets[[first, second]].max())
        for members, offsets in _lines(pixels, longest=0.6 * span, straight=(0.8, 0.012))
        for first, second in combinations(range(1, len(members) - 1), 2)
    ]
    if not fours:
        return np.empty((0, 4), int), np.empty((0, 4), int), np.empty(0, int)
    seen, crookedness = np.array([four for four, _ in fours]), np.array([offset for _, offset in fours])
    orders = np.array([(*np.delete(np.arange(ROD_BEADS), out), out) for out in range(ROD_BEADS)])
    table = rods[:, np.vstack([orders, orders[:, [3, 2, 1, 0, 4]]])].reshape(-1, ROD_BEADS)
    listed = _places(beads, table, last=3)

    # Perspective adds the same amount to the logit of every place along a rod.
    shifts = logit(_places(pixels, seen)[:, None, 1:3]) - logit(listed[:, 1:3])
    tilts = shifts.mean(axis=2)
    costs = ((shifts[..., 0] - shifts[..., 1]) / 0.015) ** 2 + (tilts / 0.06) ** 2 + (3 * crookedness[:, None]) ** 2
    four, entry = np.nonzero(costs < 25)
    gain = np.exp(tilts[four, entry]) * listed[entry, 4]
    first, last = pixels[seen[four, 0]], pixels[seen[four, 3]]
    missed, fifth = KDTree(pixels).query(first + (gain / (gain + 1 - listed[entry, 4]))[:, None] * (last - first))
    whole = missed < 1 + 0.015 * np.linalg.norm(last - first, axis=1)

    distinct: dict[frozenset[tuple[int, int]], int] = {}
    for at in np.argsort(costs[four, entry] - 12 * whole)[: 10 * SIGHTINGS]:
        spots = [*seen[four[at]], fifth[at]] if whole[at] else seen[four[at]]
        distinct.setdefault(frozenset(zip(table[entry[at]], spots, strict=False)), at)
    chosen = list(distinct.values())[:SIGHTINGS]
    return table[entry[chosen], :4], seen[four[chosen]], entry[chosen] // (2 * ROD_BEADS)


def _lines(points: np.ndarray, longest: float, straight: tuple[float, float]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Runs of 4 to 7 points in order, with each one's offset as a fraction of straight[0] + straight[1] × length."""
    first, last = KDTree(points).query_pairs(longest, output_type="ndarray").T
    squares = cdist(points, points, "sqeuclidean")
    length = np.sqrt(squares[first, last])[:, None] + 1e-9
    along = (squares[first] - squares[last] + length**2) / (2 * length)
    offsets = np.sqrt(np.abs(squares[first] - along**2)) / (straight[0] + straight[1] * length)
    between = (offsets < 1) & (along > 0.03 * length) & (along < 0.97 * length)
    lines = []
    for pair in np.flatnonzero((between.sum(axis=1) >= 2) & (between.sum(axis=1) <= 5)):
        inner = np.flatnonzero(between[pair])
        members = np.array([first[pair], *inner[np.argsort(along[pair, inner])], last[pair]])
        lines.append((members, offsets[pair, members]))
    return lines


def _places(points: np.ndarray, runs: np.ndarray, last: int = -1) -> np.ndarray:
    """Where each point of a run lies, from 0 at its first to 1 at its `last`."""
    offsets = points[runs] - points[runs[:, :1]]
    along = np.einsum("rnd,rd->rn", offsets, offsets[:, last])
    return along / along[:, [last]]

"""Whole-number coordinates for points that lie on a bent and foreshortened lattice."""

from itertools import combinations, product

import numpy as np
from scipy.spatial import KDTree

from spssm.imaging.distortion import monomials, term_degrees

REACH = np.array(list(product(range(-2, 3), repeat=2)))
"""Growth looks two steps ahead, and so passes a hidden bead."""


def index_lattice(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices (M,) of the `points` (N, 2) on the main lattice, and their nodes (M, 2) on its shortest basis."""
    best = np.empty(0, int), np.empty((0, 2), int)
    if len(points) < 6:
        return best
    tree, most = KDTree(points), 0
    for seed in np.argsort(np.linalg.norm(points - np.median(points, axis=0), axis=1))[:10]:
        for pair in combinations(tree.query(points[seed], 5)[1][1:], 2):
            basis = points[list(pair)] - points[seed]
            if abs(np.linalg.det(basis)) > 0.6 * np.linalg.norm(basis, axis=1).prod():
                patch = _grow(tree, np.array([seed, *pair]), np.array([[0, 0], [1, 0], [0, 1]]), rounds=2)
                # Links, and not points, are counted: a stray spot offers a finer lattice that is mostly empty.
                if (links := len(KDTree(patch[1]).query_pairs(1.01))) > most:
                    best, most = patch, links
    return _grow(tree, *best, rounds=200) if most else best


def lattice_basis(nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The mean step along each of the two axes, as rows."""
    return np.linalg.lstsq(nodes - nodes.mean(axis=0), points - points.mean(axis=0), rcond=None)[0]


def overlay(nodes: np.ndarray, pixels: np.ndarray, plate_nodes: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """For each of a plate's beads, the index of the image's node on it, or −1.

    The placement covers most beads and, among such, foreshortens least. A symmetric plate has several: any will do
    for the intrinsics.
    """
    plate_nodes = plate_nodes - plate_nodes.min(axis=0)
    to_pixels, to_plate = lattice_basis(nodes, pixels), lattice_basis(plate_nodes, plate)
    placements = []
    for change in np.array(list(product((-1, 0, 1), repeat=4))).reshape(-1, 2, 2):
        if abs(round(np.linalg.det(change))) == 1:
            stretch = np.linalg.cond(np.linalg.solve(change @ to_plate, to_pixels))
            if stretch < 3:
                turned = nodes @ change
                turned -= turned.max(axis=0)
                extent = plate_nodes.max(axis=0) - turned.min(axis=0) + 1
                votes = np.prod(
                    [np.fft.rfft2(_raster(each, extent)) for each in (plate_nodes, -turned)], axis=0
                )  # a correlation
                votes = np.fft.irfft2(votes, extent).round()
                placements.append((-votes.max(), stretch, turned + np.unravel_index(votes.argmax(), votes.shape)))
    if not placements:
        return np.full(len(plate), -1)
    distances, nearest = KDTree(min(placements, key=lambda placement: placement[:2])[2]).query(plate_nodes)
    return np.where(distances == 0, nearest, -1)


def _raster(nodes: np.ndarray, extent: np.ndarray) -> np.ndarray:
    raster = np.zeros(extent)
    raster[tuple(nodes.T)] = 1
    return raster


def _grow(tree: KDTree, members: np.ndarray, nodes: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """Add the points that lie where a polynomial through the members predicts the nodes around them."""
    for _ in range(rounds):
        around = (nodes[:, None] + REACH) @ [1, 1j]
        frontier = np.setdiff1d(around, nodes @ [1, 1j]).view(float).reshape(-1, 2)
        degree = 1 + int(np.searchsorted([10, 40, 200, 600], len(nodes)))
        used, centre = term_degrees(degree) <= degree, nodes.mean(axis=0)
        radius = float(np.linalg.norm(frontier - centre, axis=1).max())
        known, wanted = (monomials(each, centre, radius, degree)[:, used] for each in (nodes, frontier))
        normal = known.T @ known + np.diag(np.where(term_degrees(degree)[used] > 1, 1e-3, 1e-12))
        distances, nearest = tree.query(wanted @ np.linalg.solve(normal, known.T @ tree.data[members]))
        pitch = np.linalg.norm(lattice_basis(nodes, tree.data[members]), axis=1).min()
        fresh = np.flatnonzero((distances < 0.2 * pitch) & ~np.isin(nearest, members))
        if not len(fresh):
            break
        members, nodes = np.append(members, nearest[fresh]), np.vstack([nodes, frontier[fresh].astype(int)])
    return members, nodes

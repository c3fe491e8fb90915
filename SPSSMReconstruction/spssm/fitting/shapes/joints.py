"""Segments that turn and shift against each other, without a step at their borders."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from spssm.shape.partition import Partition, border_edges, fade


@dataclass(frozen=True, eq=False)
class Joint:
    """Carries one segment, and those beyond it, by a rotation vector and a shift.

    A vertex with share w turns by w times the angle, so a twist keeps the shaft's girth.
    """

    name: str
    shares: np.ndarray
    """(V,) from zero, on the side of the root segment, to one."""
    border: np.ndarray
    """Indices of the vertices whose mean is the pivot."""
    axes: np.ndarray
    """(3, 3) rows: the border's normal, about which the joint twists, and two axes that it bends about."""


def partition_joints(partition: Partition) -> list[Joint]:
    """The joints of the tree of longest borders, rooted in the largest segment, outermost first."""
    surface, labels, count = partition.surface, partition.labels.astype(int), len(partition.segments)
    first, second = labels[surface.topology.edges].T
    contacts = np.bincount(first * count + second, minlength=count**2).reshape(count, count)
    contacts = np.triu(contacts + contacts.T, 1)
    tree = minimum_spanning_tree(csr_array(np.where(contacts > 0, 1 / np.maximum(contacts, 1), 0)))
    root = np.bincount(labels, surface.vertex_areas, count).argmax()
    order, parents = breadth_first_order(tree, root, directed=False)
    carried = np.eye(count, dtype=bool)
    joints = []
    for child in order[:0:-1]:
        carried[parents[child]] |= carried[child]
        pair = partition.segments[child], partition.segments[parents[child]]
        if not pair[0].moves:
            continue
        region = carried[child][labels]
        border = np.unique(border_edges(surface, region))
        points = surface.vertices[border]
        axes = np.linalg.eigh(np.cov(points.T))[1].T
        shares = fade(surface, region, min(segment.blend_mm for segment in pair))
        joints.append(Joint(pair[0].name, shares.astype(np.float32), border, axes))
    return joints


def turned(vectors: np.ndarray, rotation: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Vectors (N, 3), each turned by its share (N,) of a rotation vector (Rodrigues' formula)."""
    angle = float(np.linalg.norm(rotation))
    if angle < 1e-9:
        return vectors
    x, y, z = rotation / angle
    cross = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]], vectors.dtype)
    once = vectors @ cross
    angles = (angle * shares)[:, None]
    return vectors + np.sin(angles) * once + (1 - np.cos(angles)) * (once @ cross)

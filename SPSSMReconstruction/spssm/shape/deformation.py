"""Bending a template onto points with normals: first along a few smooth fields, then vertex by vertex."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from spssm.rigid import transform_points, unit
from spssm.shape.distance import even_samples
from spssm.shape.model import ShapeModel
from spssm.shape.surface import Surface, spread_points

_NORMAL_WEIGHT = 5.0
"""In grains: how far away a point that faces the same way is preferred to one that is turned by 60°."""
_SCHEDULE = ((100, 6, 3), (30, 6, 3), (10, 6, 2), (4, 6, 2), (3, 5, 1), (2, 4, 1), (1, 3, 1))
"""For each step vertex by vertex: stiffness, reach in grains, and the stride of the paired vertices."""


def grain_of(template: Surface) -> float:
    """The unit of length for registration: a millimetre on an adult femur, and in proportion on other shapes."""
    return float(np.sqrt(template.triangle_areas.sum()) / 245)


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points (N, 3) spread evenly over a surface, and its normals there."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, surface: Surface, count: int) -> "Cloud":
        samples = even_samples(surface, count)
        return cls(samples.points, samples.normals)

    def transformed(self, pose: np.ndarray) -> "Cloud":
        return Cloud(transform_points(pose, self.points), unit(self.normals @ pose[:3, :3].T))

    def subset(self, chosen: np.ndarray | slice) -> "Cloud":
        return Cloud(self.points[chosen], self.normals[chosen])

    def keys(self, grain: float) -> np.ndarray:
        """(N, 6): near each other where both place and direction agree."""
        return np.hstack([self.points, _NORMAL_WEIGHT * grain * self.normals])


class Pairing:
    """Pairs vertices with the points of a cloud, in both directions, so that neither leaves a part out."""

    def __init__(self, cloud: Cloud, grain: float) -> None:
        self.cloud, self._grain = cloud, grain
        self._keys = cloud.keys(grain)
        self._tree = _tree(self._keys)

    def pairs(self, mesh: Cloud, covered: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices into `mesh` and the cloud, from each `covered` vertex and from every `stride`th point."""
        keys = mesh.keys(self._grain)
        vertices, points = np.flatnonzero(covered), np.arange(0, len(self._keys), stride)
        their_points = self._tree.query(keys[vertices], eps=0.5)[1]
        their_vertices = _tree(keys).query(self._keys[points], eps=0.5)[1]
        kept = covered[their_vertices]
        return np.concatenate([vertices, their_vertices[kept]]), np.concatenate([their_points, points[kept]])

    def misfit(self, mesh: Cloud, covered: np.ndarray) -> float:
        """The RMS gap in grains, both ways, with no gap counting for more than six.

        Points inside the mesh that do not face as it does are a cut face or a marrow canal, and do not count.
        """
        vertices, agreement = self.nearest_vertices(mesh)
        offsets = (self.cloud.points - mesh.points[vertices]) / self._grain
        heights = np.einsum("nd,nd->n", offsets, mesh.normals[vertices])
        back = _gaps(offsets, mesh.normals[vertices])[(heights > 0) | (agreement > 0.7) | covered.all()]
        own = mesh.subset(np.flatnonzero(covered)[::6])
        points = self._tree.query(own.keys(self._grain), eps=0.5)[1]
        there = _gaps((self.cloud.points[points] - own.points) / self._grain, self.cloud.normals[points])
        squares = [np.mean(np.minimum(gaps, 6) ** 2) if len(gaps) else 36 for gaps in (there, back)]
        return float(np.sqrt(np.mean(squares)))

    def nearest_vertices(self, mesh: Cloud) -> tuple[np.ndarray, np.ndarray]:
        """For each point, the nearest vertex whichever way it faces, and the cosine between their normals."""
        vertices = _tree(mesh.points).query(self.cloud.points, eps=0.5)[1]
        return vertices, np.einsum("nd,nd->n", mesh.normals[vertices], self.cloud.normals)


class SmoothFields:
    """The ways in which a model's mean may deform, each (V, 3) at the size that is usual for it."""

    def __init__(self, model: ShapeModel) -> None:
        self.mean, self.grain = model.mean, grain_of(model.mean)
        self._model = model
        self.probes = spread_points(self.mean.vertices, 6 * self.grain)
        """The vertices that are fitted."""

    @cached_property
    def anatomical(self) -> np.ndarray:
        """(K, V, 3): pose, size, length, torsion, bends, head size and the model's modes. None mirrors."""
        arms = self.mean.vertices - self.mean.centroid
        axes = np.eye(3)
        height = arms[:, 2:] / np.ptp(arms[:, 2])
        torsion = np.cross(axes[2], arms) * np.clip(2 * height, -0.5, 0.5)
        general = [
            *(np.broadcast_to(30 * self.grain * axis, arms.shape) for axis in axes),
            *(0.3 * np.cross(axis, arms) for axis in axes),
            0.1 * arms,
            0.06 * arms * axes[2],
            0.3 * torsion,
        ]
        for end in (1, -1):
            share = np.clip((end * height - 0.2) / 0.12, 0, 1)
            turn, widen = np.cross(axes[2], arms), arms * (1, 1, 0)
            general += [0.3 * share * turn, 0.08 * share * widen, *(3 * self.grain * share * axis for axis in axes)]
        for level in (-0.33, -0.12, 0.12, 0.33):
            middle = level * np.ptp(arms[:, 2]) + (arms[:, 2].max() + arms[:, 2].min()) / 2
            beyond = np.clip(0.5 + np.sign(level) * (arms[:, 2:] - middle) / (40 * self.grain), 0, 1)
            general += [0.06 * beyond * np.cross(axis, arms - middle * axes[2]) for axis in axes[:2]]
        if "head_centre" in self._model.landmarks:
            spokes = self.mean.vertices - self._model.landmark("head_centre", self.mean.vertices)
            share = np.clip(3 - np.linalg.norm(spokes, axis=1, keepdims=True) / (14 * self.grain), 0, 1)
            general.append(0.15 * share * spokes)
        modes = self._model.modes[:20] * self._model.deviations[:20, None, None]
        return np.concatenate([general, modes], dtype=np.float32)

    @cached_property
    def free(self) -> np.ndarray:
        """(V, M): a Gaussian process with a long and a short reach, the same for x, y and z."""
        knots = spread_points(self.mean.vertices, 22 * self.grain)
        squared = cdist(self.mean.vertices / self.grain, self.mean.vertices[knots] / self.grain, "sqeuclidean")
        covariance = 25 * np.exp(-squared / (2 * 70**2)) + 6 * np.exp(-squared / (2 * 22**2))
        energies, mixtures = np.linalg.eigh(covariance[knots])
        return (self.grain * covariance @ (mixtures / np.sqrt(energies))).astype(np.float32)

    def fit(
        self, pairing: Pairing, start: Surface, covered: np.ndarray, reaches: tuple[float, ...], free: bool = False
    ) -> Surface:
        """`start` moved along the fields, one step per reach (in grains)."""
        basis = self.anatomical[:, self.probes]
        if free:
            per_axis = np.einsum("vm,ij->mivj", self.free[self.probes], np.eye(3, dtype=np.float32))
            basis = np.concatenate([basis, per_axis.reshape(-1, len(self.probes), 3)])
        by_probe = np.ascontiguousarray(basis.transpose(1, 2, 0))
        cloud, surface, amounts = pairing.cloud, start, np.zeros(len(basis))
        for reach in reaches:
            probes = Cloud(surface.vertices, surface.normals).subset(self.probes)
            here, there = pairing.pairs(probes, covered[self.probes], stride=4)
            offsets, normals = cloud.points[there] - probes.points[here], cloud.normals[there]
            gaps = np.einsum("nd,nd->n", offsets, normals) / self.grain
            trust = _trust(normals, probes.normals[here], _gaps(offsets / self.grain, normals) / reach)
            # Neighbouring pairs err together, so each counts for much less than its precision.
            weights = np.sqrt(trust) / (2 * reach)
            rows = ((normals * (weights / self.grain)[:, None]).astype(np.float32)[:, None] @ by_probe[here])[:, 0]
            amounts += np.linalg.solve(rows.T @ rows + np.eye(len(basis)), rows.T @ (weights * gaps) - amounts)
            anatomical, local = np.split(amounts.astype(np.float32), [len(self.anatomical)])
            moved = start.vertices + np.tensordot(anatomical, self.anatomical, 1)
            surface = start.with_vertices(moved + self.free @ local.reshape(-1, 3) if free else moved)
        return surface


def fit_vertices(start: Surface, cloud: Cloud, covered: np.ndarray, grain: float) -> Surface:
    """`start`, which is near already, laid on the cloud. Vertices that are not `covered` follow their neighbours.

    Each step minimises Σ (normal · gap)² + stiffness · (bending + stretching of the displacement), ever less stiff.
    """
    count = len(start.vertices)
    laplacian = sparse.eye_array(count) - start.topology.neighbour_mean
    roughness = (laplacian.T @ laplacian + 0.02 * (laplacian + laplacian.T)).tocsr()
    near_cut = (~covered).astype(float)
    for _ in range(5):
        near_cut += start.topology.neighbour_mean @ near_cut
    across_cut = unit(start.vertex_areas[~covered] @ start.normals[~covered])
    if not covered.all():
        cloud = cloud.subset(~in_marrow(cloud, start, grain))
    pairing, surface = Pairing(cloud, grain), start
    for stiffness, reach, thinning in _SCHEDULE:
        mesh = Cloud(surface.vertices, surface.normals).subset(slice(None, None, thinning))
        here, there = pairing.pairs(mesh, covered[::thinning], stride=2 * thinning + 1)
        offsets, normals = cloud.points[there] - mesh.points[here], cloud.normals[there]
        distances = np.linalg.norm(offsets, axis=1) / grain
        weights = thinning * _trust(normals, mesh.normals[here], distances / reach)
        # The walls of a pit are edge-on to the mesh that spans it, and only a straight pull draws that in.
        far = distances > 2.5 * np.sqrt(thinning)
        directions = np.where(far[:, None], unit(offsets), normals)
        # Neither a cut face nor bone that goes on beyond a cut must drag the mesh along.
        beyond = far | (normals @ across_cut > 0.8)
        weights[(beyond & (near_cut[thinning * here] > 0)) | (distances > 3 * reach)] = 0
        columns = 3 * thinning * here[:, None] + np.arange(3)
        entries = (directions * np.sqrt(weights)[:, None]).ravel(), columns.ravel(), np.arange(0, columns.size + 1, 3)
        rows = sparse.csr_array(entries, shape=(len(here), 3 * count))
        displacement = surface.vertices - start.vertices
        gaps = np.sqrt(weights) * np.einsum("nd,nd->n", offsets, directions)
        step = _smooth_solution(rows, gaps, stiffness * roughness, displacement)
        surface = start.with_vertices(surface.vertices + step)
    return unfolded(surface)


def in_marrow(cloud: Cloud, outer: Surface, grain: float) -> np.ndarray:
    """(N,): the points on the wall of a canal, which a cut opens and so joins to the bone's `outer` surface."""
    nearest = _tree(outer.vertices).query(cloud.points, eps=0.5)[1]
    depths = np.einsum("nd,nd->n", outer.vertices[nearest] - cloud.points, outer.normals[nearest]) / grain
    agreement = np.einsum("nd,nd->n", cloud.normals, outer.normals[nearest])
    return (depths > 6) | ((depths > 3) & (agreement < 0.3)) | ((depths > 0.5) & (agreement < -0.5))


def folded_triangles(surface: Surface, least_cosine: float = 0.0) -> np.ndarray:
    """(T,): those that face against the surface round one of their corners."""
    facing = np.einsum("tcd,td->tc", surface.normals[surface.triangles], unit(surface.area_vectors))
    return (facing <= least_cosine).any(axis=1)


def unfolded(surface: Surface) -> Surface:
    """The surface smoothed where it is folded, or nearly so."""
    for attempt in range(60):
        folded = folded_triangles(surface, 0.25 if attempt < 20 else 0.0)
        if not folded.any():
            break
        near = surface.topology.incidence @ folded.astype(np.float32)
        for _ in range(attempt // 8):
            near = near + surface.topology.neighbour_mean @ near
        relaxation = surface.topology.neighbour_mean @ surface.vertices - surface.vertices
        surface = surface.with_vertices(surface.vertices + 0.5 * (near > 0)[:, None] * relaxation)
    return surface


def _smooth_solution(
    rows: sparse.csr_array, gaps: np.ndarray, roughness: sparse.csr_array, displacement: np.ndarray
) -> np.ndarray:
    """The step (V, 3) that minimises |rows · step − gaps|² plus the roughness of displacement + step."""
    data = (rows.T @ rows).tocsr()

    def apply(step: np.ndarray) -> np.ndarray:
        return data @ step + (roughness @ step.reshape(-1, 3)).ravel()

    slope = rows.T @ gaps - (roughness @ displacement).ravel()
    return cg(LinearOperator(data.shape, apply, dtype=float), slope, maxiter=20)[0].reshape(-1, 3)


def _gaps(offsets: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Distances in grains between pairs, less what is due to the spacing of the points along the surface."""
    return np.maximum(np.abs(np.einsum("nd,nd->n", offsets, normals)), np.linalg.norm(offsets, axis=1) - 5)


def _trust(normals: np.ndarray, other_normals: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Low for pairs that face apart or are farther than one: cut faces, marrow canals and the wrong wall."""
    return np.clip(2 * np.einsum("nd,nd->n", normals, other_normals), 0, 1) / (1 + distances**2)


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)

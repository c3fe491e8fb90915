"""The two ends of a mean bone as rigid templates, scored in many poses at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from spssm.fitting.ends import KNOB_MM, from_tip, towards
from spssm.fitting.views.contours import grazing_edges
from spssm.fitting.views.edges import as_complex
from spssm.fitting.views.evidence import ViewEvidence
from spssm.fitting.views.shafts import Axis, direction_index
from spssm.rigid import make_pose, transform_points, turn_about, unit
from spssm.shape.model import ShapeModel

TEMPLATE_MM = 150.0
SAMPLES = 96
TURNS = 16
SLIDES_MM = np.arange(50.0, 300.0, 4.0)
LOOSE, TIGHT = range(2)


class EndTemplate:
    def __init__(self, bone: str, model: ShapeModel, end: str) -> None:
        self.bone, self.model, self.end = bone, model, end
        self.from_tip = from_tip(model.mean.vertices, end)
        member = self.from_tip < TEMPLATE_MM
        member[model.cap] = False
        self.vertices = np.flatnonzero(member)
        edges = model.mean.topology.edges
        self._edges = np.searchsorted(self.vertices, edges[member[edges].all(axis=1)])
        self._normals = unit(model.mean.topology.neighbour_mean @ model.mean.normals)[self.vertices]
        self.centre = model.mean.vertices[self.from_tip < KNOB_MM].mean(axis=0)
        self._contours: dict[bytes, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    @property
    def is_cut(self) -> bool:
        return bool((self.from_tip[self.model.cap] < KNOB_MM).any())

    def contour(self, rounded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points (4, SAMPLES), normals (3, SAMPLES) and the mm of contour that each stands for, seen along a ray.

        The ray is of small whole numbers, so that many poses share it.
        """
        if rounded.tobytes() not in self._contours:
            near = grazing_edges(self._normals @ rounded, self._edges)[0]
            near = near[np.argsort(self.from_tip[self.vertices[near]])]
            chosen = near[np.linspace(0, len(near) - 1, SAMPLES).astype(int)]
            points = np.vstack([self.model.mean.vertices[self.vertices[chosen]].T, np.ones(SAMPLES)])
            weights = np.where(self.from_tip[self.vertices[chosen]] < KNOB_MM + 20, 1.0, 0.5) * len(near) / SAMPLES
            self._contours[rounded.tobytes()] = points.astype("f4"), self._normals[chosen].T, weights.astype("f4")
        return self._contours[rounded.tobytes()]

    @cached_property
    def slides(self) -> np.ndarray:
        """(S, 4, 4): each puts a point of the shaft's centre line at the origin, with this end towards +z."""
        points, poses = self.model.mean.vertices, []
        stops = np.arange(60.0, max(self.from_tip.max() - 60, 70) + 1, 10)
        line = np.array([points[np.abs(self.from_tip - stop) < 12].mean(axis=0) for stop in stops])
        reaches = np.column_stack([np.interp(SLIDES_MM + side, stops, c) for side in (-30, 0, 40) for c in line.T])
        for slide, (nearer, middle, further) in zip(SLIDES_MM, reaches.reshape(-1, 3, 3), strict=True):
            z = unit(nearer - further + (0, 0, towards(self.end)))
            middle = middle + z * (np.clip(slide, stops[0], stops[-1]) - slide)
            y = unit(np.cross(z, (1, 0, 0)))
            rotation = np.array([np.cross(y, z), y, z])
            poses.append(make_pose(rotation, -rotation @ middle))
        return np.array(poses)

    def rewards(self, poses: np.ndarray, evidence: ViewEvidence, tolerance: int) -> np.ndarray:
        """(G, B) for poses (G, B, 4, 4). Those of a group are turned so alike that they share one contour."""
        camera, maps = evidence.camera, evidence.search_maps(self.bone)
        typical = poses[:, poses.shape[1] // 2]
        centres = typical[:, :3, :3] @ self.centre + typical[:, :3, 3]
        rays = np.einsum("gd,gde->ge", centres - camera.source, typical[:, :3, :3])
        rounded = np.rint(7 * unit(rays)).astype(np.int8)
        points, normals, weights = map(np.array, zip(*map(self.contour, rounded), strict=True))
        pixels = camera.project(centres)
        outward = camera.project(centres[:, None] + (typical[:, :3, :3] @ normals).swapaxes(1, 2)) - pixels[:, None]
        reward, grid = maps.rewards[tolerance], maps.edges.usable
        # This is the search's inner loop: whole planes of columns, rows and depths, worked on in place.
        scaled = np.moveaxis((camera.projection @ poses).astype(np.float32), 2, 0) @ points
        scaled[:2] /= np.maximum(scaled[2], 1, out=scaled[2])
        column, row = np.moveaxis(camera.distort(np.moveaxis(scaled[:2], 0, -1)), -1, 0)
        height, width = grid.values.shape
        for cells, scale, length in zip((column, row), grid.scale.tolist(), (width, height), strict=True):
            cells += 0.5
            cells *= scale
            np.floor(cells.clip(0, length - 1, out=cells), out=cells)
        row *= width
        row += column
        index = row.astype(np.intp)
        index += direction_index(as_complex(outward))[:, None] * (height * width)
        return (reward.take(index) @ weights[..., None])[..., 0]

    def in_view(self, poses: np.ndarray, evidence: ViewEvidence) -> np.ndarray:
        centres = poses[..., :3, :3] @ self.centre + poses[..., :3, 3]
        pixels, margin = evidence.camera.project(centres), 10 / evidence.pixel_mm
        inside = ((pixels > -margin) & (pixels < np.array(evidence.view.size) + margin)).all(axis=-1)
        return inside & (evidence.camera.depth(centres) > 50)

    def turns(self, degrees: Sequence[float]) -> np.ndarray:
        """(N, 4, 4) turns of the model's frame about the shaft next to this end."""
        frame = self.slides[np.abs(SLIDES_MM - 110).argmin()]
        return np.linalg.inv(frame) @ _about_z(degrees) @ frame

    def along_axis(self, axis: Axis, sign: int) -> np.ndarray:
        """(TURNS, S, 4, 4): every turn about and slide along a shaft's axis, with this end towards `sign`."""
        z = sign * axis.direction
        x = unit(np.cross(z, np.eye(3)[np.abs(z).argmin()]))
        return make_pose(np.column_stack([x, np.cross(z, x), z]), axis.point) @ self._turned_slides

    @cached_property
    def _turned_slides(self) -> np.ndarray:
        return _about_z(np.arange(TURNS) * 360 / TURNS)[:, None] @ self.slides


@dataclass(frozen=True, eq=False)
class Candidate:
    """A place for one end: a pose with scale per view. The poses differ only between rough cameras."""

    template: EndTemplate
    poses: dict[int, np.ndarray]
    reward: float

    @property
    def pose(self) -> np.ndarray:
        return next(iter(self.poses.values()))

    @cached_property
    def centre(self) -> np.ndarray:
        return transform_points(self.pose, self.template.centre)


def _about_z(degrees: ArrayLike) -> np.ndarray:
    return np.array([turn_about((0, 0, angle), np.zeros(3)) for angle in np.radians(degrees)])


def jitters(template: EndTemplate, count: int, reach: float, random: np.random.Generator) -> np.ndarray:
    """(count, 4, 4) small similarities of the model's frame, about `reach` mm at the end. The middle one is none."""
    draws = random.standard_normal((count, 7)) * reach * np.array([0.008, 0.008, 0.025, 0.6, 0.6, 0.6, 0.012])
    draws[count // 2] = 0
    linear = Rotation.from_rotvec(draws[:, :3]).as_matrix() * np.exp(draws[:, 6, None, None])
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = linear, template.centre + draws[:, 3:6] - linear @ template.centre
    return poses

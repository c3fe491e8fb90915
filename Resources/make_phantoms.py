"""Design the shipped phantoms: each one's bead list, and a printable holder with a pocket for every bead.

Both are walls of a hexagonal tube along z. Each wall carries rods of five beads, whose gaps differ from rod to rod.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersGeneral import vtkContourTriangulator
from vtkmodules.vtkIOGeometry import vtkSTLWriter

from spssm.imaging.calibration.phantom import SHIPPED_FOLDER
from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata, to_polydata

ROD_MM = 62
LEAST_GAP_MM = 8
WALL_MM = 5
POCKET_SIDES = 16
POCKET_CLEARANCE_MM = 0.05


@dataclass(frozen=True)
class Design:
    name: str
    side_mm: float
    """Of the hexagon through the bead centres."""
    length_mm: float
    walls: range
    rods_per_wall: int
    bead_mm: float

    def on_wall(self, wall, across, along, outward=0.0):
        """Points at wall coordinates. Wall 0 faces +y, which is the patient's back."""
        angle = np.radians(60 * wall)
        normal, tangent = np.array([-np.sin(angle), np.cos(angle), 0]), np.array([np.cos(angle), np.sin(angle), 0])
        height = self.side_mm * np.sqrt(3) / 2 + outward
        return height * normal + np.multiply.outer(across, tangent) + np.multiply.outer(along, [0, 0, 1])


DESIGNS = (Design("cage", 75, 150, range(6), 3, 3.0), Design("cradle", 105, 480, range(-1, 2), 10, 2.0))


def rod_codes(count, rng):
    """Places from 0 to 1 along each rod, chosen so that a rod, either way round, is far from all the others."""
    gaps = LEAST_GAP_MM + rng.dirichlet(np.ones(4), 4000) * (ROD_MM - 4 * LEAST_GAP_MM)
    codes = np.column_stack([np.zeros(len(gaps)), gaps.cumsum(axis=1)]) / ROD_MM
    turned = 1 - codes[:, ::-1]
    room, chosen = np.linalg.norm(codes - turned, axis=1), []
    for _ in range(count):
        chosen.append(codes[room.argmax()])
        room = np.minimum(room, np.minimum(cdist(codes, chosen[-1:]), cdist(turned, chosen[-1:]))[:, 0])
    return rng.permutation(chosen)


def wall_beads(design, codes, rng):
    """Wall coordinates (N, 2), with no bead near another rod's bead or in line with that rod."""
    while True:
        rows = (np.arange(len(codes)) + 0.5) / len(codes) * design.length_mm - design.length_mm / 2
        slack = design.side_mm / 2 - ROD_MM / 2 - 5
        centres = np.column_stack([rng.uniform(-slack, slack, len(codes)), rows + rng.uniform(-5, 5, len(codes))])
        angles = rng.uniform(0.2, 0.6, len(codes)) * rng.choice([-1, 1], len(codes))
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        rods = centres[:, None] + ROD_MM * (codes[..., None] - 0.5) * directions[:, None]
        apart = min(cdist(first, second).min() for first, second in itertools.combinations(rods, 2))
        if apart > 12 and np.abs(rods[..., 1]).max() < design.length_mm / 2 - 5:
            return rods.reshape(-1, 2)


def holder(design, beads_by_wall):
    """Each pocket opens outwards and is one bead deep, so a bead on its floor is flush with the wall."""
    radius = design.bead_mm / 2
    outer, inner = radius, radius - WALL_MM
    turn = np.linspace(0, 2 * np.pi, POCKET_SIDES, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)]) * (radius + POCKET_CLEARANCE_MM)
    triangles = []

    def band(first, second, edges):
        for a in edges:
            b = (a + 1) % len(first)
            triangles.extend([[first[b], first[a], second[a]], [first[b], second[a], second[b]]])

    def floor(loop):
        triangles.extend([loop[0], loop[a], loop[a + 1]] for a in range(1, len(loop) - 1))

    for wall, beads in zip(design.walls, beads_by_wall, strict=True):
        front, back = (
            np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
            * [design.side_mm / 2 + out / np.sqrt(3), design.length_mm / 2]
            for out in (outer, inner)
        )
        mouths = [bead + circle[::-1] for bead in beads]
        face = pierced([front, *mouths])
        triangles.extend(design.on_wall(wall, face[..., 0], face[..., 1], outer))
        rim, behind = design.on_wall(wall, *front.T, outer), design.on_wall(wall, *back.T, inner)
        floor(behind[::-1])
        free = [edge for edge, beside in ((0, wall + 1), (2, wall - 1)) if beside % 6 not in np.mod(design.walls, 6)]
        band(rim, behind, [1, 3, *free])
        for mouth in mouths:
            bottom = design.on_wall(wall, *mouth.T, -radius)
            band(bottom, design.on_wall(wall, *mouth.T, outer), range(POCKET_SIDES))
            floor(bottom)
    vertices, indices = np.unique(np.reshape(triangles, (-1, 3)).round(3) + 0.0, axis=0, return_inverse=True)
    return Surface(vertices, indices.reshape(-1, 3))


def pierced(loops):
    """Clockwise triangles (T, 3, 2) that fill the first loop but not the others."""
    corners, outline, points, lines = np.vstack(loops), vtkPolyData(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(np.column_stack([corners, np.zeros(len(corners))]), deep=True))
    start = 0
    for number, loop in enumerate(loops):
        ids = [*range(start, start + len(loop)), start]
        lines.InsertNextCell(len(ids), ids if number else ids[::-1])
        start += len(loop)
    outline.SetPoints(points)
    outline.SetLines(lines)
    filler = vtkContourTriangulator()
    filler.SetInputData(outline)
    filler.Update()
    filled = from_polydata(filler.GetOutput())
    triangles = filled.triangles if filled.area_vectors[:, 2].sum() < 0 else filled.triangles[:, ::-1]
    return corners[triangles]


def main():
    for design in DESIGNS:
        rng = np.random.default_rng(1)
        codes = rod_codes(len(design.walls) * design.rods_per_wall, rng).reshape(len(design.walls), -1, 5)
        flat = [wall_beads(design, each, rng) for each in codes]
        beads = np.vstack([design.on_wall(wall, *each.T) for wall, each in zip(design.walls, flat, strict=True)])
        np.savetxt(SHIPPED_FOLDER / f"{design.name}.csv", beads, "%.3f", ",", header="x,y,z", comments="")
        writer = vtkSTLWriter()
        writer.SetInputData(to_polydata(holder(design, flat)))
        writer.SetFileName(str(Path(__file__).parent / "phantoms" / f"{design.name}.stl"))
        writer.SetFileTypeToBinary()
        writer.SetHeader("SPACE=LPS")
        writer.Write()


if __name__ == "__main__":
    main()

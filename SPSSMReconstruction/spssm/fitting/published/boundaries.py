"""Outer boundaries as ordered curves, in the image and of the model, and their matching by arc length."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges2D, vtkStripper

from spssm.fitting.published.common import canvas_round
from spssm.fitting.solving.problem import Fit, Sighting
from spssm.fitting.views.contours import facing_source, grazing_edges
from spssm.imaging.mesh_projector import thickness
from spssm.shape.surface import Surface

CELL_MM = 1.0
BEYOND_IMAGE_MM = 25.0
SPACING_MM = 1.0
SHORTEST_ARC_MM = 8.0


@dataclass(frozen=True, eq=False)
class Curve:
    """A polyline (N, 2) in undistorted pixels."""

    pixels: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        """(N,) from its start."""
        return np.concatenate([[0], np.linalg.norm(np.diff(self.pixels, axis=0), axis=1).cumsum()])

    def at(self, shares: np.ndarray) -> np.ndarray:
        """The points at these shares of its length."""
        lengths = self.lengths
        return np.column_stack([np.interp(shares * lengths[-1], lengths, values) for values in self.pixels.T])

    def evenly(self, spacing: float) -> "Curve":
        return Curve(self.at(np.linspace(0, 1, int(min(self.lengths[-1] / spacing, 5000)) + 2)))


def level_loops(coverage: np.ndarray) -> list[np.ndarray]:
    """Closed lines (N, 2) of columns and rows round the regions that are over half covered."""
    smooth = np.pad(ndimage.gaussian_filter(coverage.astype(np.float32), 1.0, mode="nearest"), 1)
    image, level, joiner = vtkImageData(), vtkFlyingEdges2D(), vtkStripper()
    image.SetDimensions(*smooth.shape[::-1], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(smooth.ravel()))
    level.SetInputData(image)
    level.SetValue(0, 0.5)
    joiner.SetInputConnection(level.GetOutputPort())
    joiner.SetMaximumLength(100_000)
    joiner.JoinContiguousSegmentsOn()
    joiner.Update()
    found, lines = joiner.GetOutput(), joiner.GetOutput().GetLines()
    if not found.GetNumberOfLines():
        return []
    points = vtk_to_numpy(found.GetPoints().GetData())[vtk_to_numpy(lines.GetConnectivityArray()), :2] - 1.0
    return np.split(points.astype(float), vtk_to_numpy(lines.GetOffsetsArray())[1:-1])


def image_arcs(sighting: Sighting) -> list[Curve]:
    """The stretches of the user's mask boundary and outlines that are bone edge."""
    view, coverage = sighting.view, sighting.view.coverage.get(sighting.bone)
    lines = list(view.view.outlines.get(sighting.bone, []))
    if coverage:
        holes = ndimage.binary_fill_holes(coverage.values > 0.5) & (coverage.values <= 0.5)
        lines += map(coverage.pixels, level_loops(np.maximum(coverage.values, holes)))
    arcs = []
    for line in lines:
        pixels = Curve(line).evenly(SPACING_MM / view.pixel_mm).pixels
        usable = view.usable.nearest(pixels)
        if np.allclose(pixels[0], pixels[-1]):
            # A loop is opened where it leaves the field.
            pixels, usable = (np.roll(values, -usable.argmin(), axis=0) for values in (pixels, usable))
        arcs += [Curve(view.camera.undistort(pixels[run])) for run in _runs(usable) if usable[run[0]]]
    return [arc for arc in arcs if len(arc.pixels) * SPACING_MM > SHORTEST_ARC_MM]


def matched(
    fit: Fit, sighting: Sighting, bone: Surface, labels: np.ndarray, arcs: list[Curve]
) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (N,) on the outer boundary of `bone`, and the undistorted pixel (N, 2) on `arcs` that each matches.

    An arc is cut where it passes from one segment (`labels`) to the next. Each piece's ends go to the nearest points of
    the model's boundary, and between them, equal shares of the two lengths correspond.
    """
    canvas = canvas_round(bone.vertices, fit, sighting, CELL_MM, BEYOND_IMAGE_MM)
    loops = level_loops(thickness(bone, canvas.camera, canvas.size) > 0)
    pairs = [(np.zeros(0, int), np.zeros((0, 2)))]
    if not loops:
        return pairs[0]
    loop = Curve(canvas.pixels(max(loops, key=len)))
    places, on_loop = loop.lengths / loop.lengths[-1], KDTree(loop.pixels)
    grazed = grazing_edges(facing_source(bone, canvas.camera.source), bone.topology.edges)[0]
    grazed_pixels = canvas.pixels(canvas.camera.project(bone.vertices[grazed]))
    apart, nearest = on_loop.query(grazed_pixels)
    outer = (apart < canvas.step) & fit.shown(sighting)[grazed]
    if not outer.any():
        return pairs[0]
    vertices, vertex_places, vertex_pixels = grazed[outer], places[nearest[outer]], grazed_pixels[outer]
    among_vertices = KDTree(vertex_pixels)
    for arc in arcs:
        for run in _runs(labels[vertices[among_vertices.query(arc.pixels)[1]]]):
            piece = Curve(arc.pixels[run])
            first, last = places[on_loop.query(piece.pixels[[0, -1]])[1]]
            span = _likeliest_span(loop, piece, first, last)
            shares = (vertex_places - first) * np.sign(span) % 1 / max(abs(span), 1e-9)
            within = (shares < 1) & (span != 0)
            pairs.append((vertices[within], piece.at(shares[within])))
    return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])


def _likeliest_span(loop: Curve, piece: Curve, first: float, last: float) -> float:
    """The signed share of `loop` from `first` to `last` that `piece` follows: either way round, or once all round."""
    shares = np.linspace(0, 1, 20)
    spans, points = (last - first) % 1 + np.arange(-2, 2), piece.at(shares)
    return min(spans, key=lambda span: np.sum((loop.at((first + span * shares) % 1) - points) ** 2))


def _runs(values: np.ndarray) -> list[np.ndarray]:
    """The indices of each stretch of equal values."""
    return np.split(np.arange(len(values)), np.flatnonzero(values[1:] != values[:-1]) + 1)

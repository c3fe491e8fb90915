"""Clinical measurements of a femur or tibia."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spssm.analysis.measurements.anatomy import Definition
from spssm.analysis.measurements.femur import FEMUR_DEFINITIONS, Femur, femur_parts
from spssm.analysis.measurements.parts import Part, Places
from spssm.analysis.measurements.tibia import TIBIA_DEFINITIONS, Tibia, tibia_parts
from spssm.shape.model import ShapeModel
from spssm.shape.model_files import shipped_model
from spssm.shape.registration import has_shipped_mesh, identify, places_on_shipped
from spssm.shape.surface import Surface

DEFINITIONS: Mapping[str | None, tuple[Definition, ...]] = {"femur": FEMUR_DEFINITIONS, "tibia": TIBIA_DEFINITIONS}
LEAST_PART_VERTICES = 12
"""Fewer fix no sphere, plane or cross-section."""


@dataclass(frozen=True, eq=False)
class Measurement:
    label: str
    unit: str
    meaning: str
    value: float | np.ndarray
    """A number, but for a point (3,)."""
    parts: Mapping[str, np.ndarray]
    """The indices of the model's vertices that it rests on, by anatomical part."""
    lines: Mapping[str, np.ndarray]
    """Named straight lines (2, 3) to draw."""
    spheres: tuple[tuple[np.ndarray, float], ...]
    """Centres and radii to draw."""


@dataclass(frozen=True, eq=False)
class MeasuredSurface:
    bone: str
    side: str
    measurements: Mapping[str, Measurement]
    withheld: Mapping[str, str]
    """The reason, for each key that has no measurement."""


def measure(model: ShapeModel, vertices: np.ndarray) -> dict[str, Measurement]:
    """Of a shape (V, 3) in correspondence with the model, in any pose and of either side, by key.

    A model of one end gives only those that it has the anatomy for; `withheld` names the rest.
    """
    if model.bone is None:
        return {}
    parts, lacking = _parts(model), withheld(model)
    anatomy = (Femur if model.bone == "femur" else Tibia)(model.mean.with_vertices(vertices), parts)
    measurements = {}
    for each in DEFINITIONS[model.bone]:
        if each.key not in lacking:
            reading, rests_on = each.read(anatomy), {name: parts[name].vertices for name in each.parts}
            measurements[each.key] = Measurement(
                each.label, each.unit, each.meaning, reading.value, rests_on, reading.lines, reading.spheres
            )
    return measurements


def withheld(model: ShapeModel, covered: np.ndarray | None = None) -> dict[str, str]:
    """Why a key has no measurement: the model lacks a part, or the part is not all among the `covered` (V,)."""
    if model.bone is None:
        return {}
    parts, reasons = _parts(model), {}
    present = [name for name, part in parts.items() if covered is None or covered[part.vertices].all()]
    for each in DEFINITIONS[model.bone]:
        if missing := [name for name in each.parts if name not in present]:
            reasons[each.key] = f"the bone is cut short of its {', '.join(missing)}"
        elif coarse := [name for name in each.parts if len(parts[name].vertices) < LEAST_PART_VERTICES]:
            reasons[each.key] = f"the model's mesh is too coarse at the {', '.join(coarse)}"
    return reasons


def measure_surface(
    surface: Surface, bone: str | None = None, side: str | None = None, name: str = "the surface"
) -> MeasuredSurface:
    """Of any closed femur or tibia, or one end of one. A `bone` or `side` that its shape contradicts is refused."""
    match = identify(surface, bone, side, name)
    reasons = withheld(match.model, match.covered)
    measured = {
        key: each for key, each in measure(match.model, match.registered.vertices).items() if key not in reasons
    }
    return MeasuredSurface(str(match.model.bone), str(match.side), measured, reasons)


@lru_cache(maxsize=8)
def _parts(model: ShapeModel) -> dict[str, Part]:
    """The parts that the model has in full, each with its vertices from proximal to distal."""
    shipped = shipped_model(str(model.bone))
    shares_at = femur_parts if model.bone == "femur" else tibia_parts
    places = shipped.mean.vertices
    if not has_shipped_mesh(model):
        places = places_on_shipped(model).interpolation @ places
    anatomy = np.delete(np.arange(len(places)), model.cap)
    anatomy = anatomy[np.argsort(-places[anatomy, 2], kind="stable")]
    low, high = places[anatomy[[-1, 0]], 2] + (-3, 3)
    parts, in_full = {}, shares_at(Places(shipped, shipped.mean.vertices))
    for name, shares in shares_at(Places(shipped, places[anatomy])).items():
        heights = shipped.mean.vertices[in_full[name] > 0, 2]
        if low <= heights.min() and heights.max() <= high:
            parts[name] = Part(anatomy[shares > 0], shares[shares > 0])
    return parts

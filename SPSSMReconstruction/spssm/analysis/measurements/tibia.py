"""The tibia's parts, axes and measurements."""

from functools import cached_property

import numpy as np

from spssm.analysis.measurements.anatomy import Anatomy, Definition, Reading, across, direction
from spssm.analysis.measurements.parts import Places, band, ramp

_FACETS = ("medial plateau", "lateral plateau")


def tibia_parts(places: Places) -> dict[str, np.ndarray]:
    """How fully each place belongs to each part."""

    def facet(rim: str, centre_offset: tuple[float, float], half_axes: tuple[float, float]) -> np.ndarray:
        radii = np.linalg.norm((places.offsets(rim)[:, :2] - centre_offset) / half_axes, axis=1)
        return ramp(radii, 1, 0.7) * (places.below_top < 16)

    return {
        "eminence": places.around("eminence", 16),
        "medial plateau": facet("medial_plateau", (16, -1), (10, 15)),
        "lateral plateau": facet("lateral_plateau", (-16, 5), (10, 14)),
        "medial rim": places.around("medial_plateau", 16),
        "lateral rim": places.around("lateral_plateau", 16),
        "tuberosity": places.around("tuberosity", 12),
        "upper shaft": band(places.below_top, 55, 130),
        "distal end": ramp(places.above_bottom, 22, 19),
    }


class Tibia(Anatomy):
    @cached_property
    def plateau_frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The medial, anterior and proximal directions, and the upper shaft axis (2, 3) up to the joint."""
        shaft, (inner, outer) = self.shaft_line("upper shaft"), (self.patches[name].centre for name in _FACETS)
        up = direction(shaft[1], shaft[0])
        medial = across(inner - outer, up)
        anterior = across(self.patches["tuberosity"].centre - inner, up, medial)
        return medial, anterior, up, np.array([shaft[1] + ((inner - shaft[1]) @ up) * up, shaft[1]])

    def slope(self, *facets: str) -> Reading:
        medial, anterior, up, shaft = self.plateau_frame
        lines, angles = {"upper shaft axis": shaft}, []
        for name in facets:
            facet = self.patches[name]
            angles.append(np.arctan(facet.gradient(up, anterior, medial)))
            lines[name] = facet.centre + np.outer([-25, 25], np.cos(angles[-1]) * anterior + np.sin(angles[-1]) * up)
        return Reading(float(np.degrees(np.mean(angles))), lines)

    def length(self) -> Reading:
        ends = "eminence", "distal end"
        return self.extent(*ends, np.array([self.patches[end].centre for end in ends]))

    def plateau_width(self) -> Reading:
        return Reading.of_span("plateau width", self.width_line("medial rim", "lateral rim"))


_SLOPE = (*_FACETS, "tuberosity", "upper shaft")

TIBIA_DEFINITIONS = (
    Definition(
        "length_mm",
        "Length",
        "mm",
        "From the top of the eminence to the tip of the medial malleolus, along the mechanical axis.",
        ("eminence", "distal end"),
        Tibia.length,
    ),
    Definition(
        "plateau_width_mm",
        "Plateau width",
        "mm",
        "The greatest distance between the plateau's medial and lateral rim.",
        ("medial rim", "lateral rim"),
        Tibia.plateau_width,
    ),
    Definition(
        "posterior_slope_deg",
        "Posterior slope",
        "°",
        "The mean of the medial and the lateral slope.",
        _SLOPE,
        lambda tibia: tibia.slope(*_FACETS),
    ),
    *(
        Definition(
            f"{side}_slope_deg",
            f"Posterior slope, {side}",
            "°",
            f"The backward tilt of the plane that fits the {side} plateau, from square to the upper shaft axis.",
            _SLOPE,
            lambda tibia, side=side: tibia.slope(f"{side} plateau"),
        )
        for side in ("medial", "lateral")
    ),
)

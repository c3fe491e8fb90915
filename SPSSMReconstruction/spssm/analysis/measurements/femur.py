"""The femur's parts, axes and measurements."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from spssm.analysis.measurements.anatomy import Anatomy, Definition, Reading, across, angle_in_plane, direction
from spssm.analysis.measurements.parts import Places, band, ramp

_NECK_LEVEL = 1.15
"""In head radii from the head's centre: where a neck is narrowest."""


def femur_parts(places: Places) -> dict[str, np.ndarray]:
    """How fully each place belongs to each part."""
    # The head's landmark is a ring round its equator, so the ring's normal is the neck's axis.
    equator = places.shipped.mean.vertices[places.shipped.landmarks["head_centre"]]
    neck_axis = np.linalg.svd(equator - equator.mean(axis=0), full_matrices=False)[2][2]
    from_head = places.offsets("head_centre")
    along_neck = from_head @ (neck_axis * -np.sign(neck_axis[2]))
    off_neck = np.linalg.norm(np.cross(from_head, neck_axis), axis=1)
    return {
        "head": places.around("head_centre", 32) * ramp(along_neck, 11, 5),
        "neck": band(along_neck, 12, 39) * ramp(off_neck, 29, 24),
        "upper shaft": band(places.below_top, 92, 168),
        "lower shaft": band(places.above_bottom, 85, 165),
        "medial condyle": places.around("medial_condyle", 22),
        "lateral condyle": places.around("lateral_condyle", 22),
        "medial epicondyle": places.around("medial_epicondyle", 18),
        "lateral epicondyle": places.around("lateral_epicondyle", 18),
        "distal end": ramp(places.above_bottom, 16, 13),
    }


class KneeFrame(NamedTuple):
    long_axis: np.ndarray
    """(2, 3), from proximal to distal."""
    medial: np.ndarray
    anterior: np.ndarray
    up: np.ndarray
    tangent: np.ndarray
    """(2, 3): the condyles' most posterior points."""

    def torsion(self, name: str, line: np.ndarray, axis_name: str) -> Reading:
        lines = {name: line, "posterior condylar line": self.tangent, axis_name: self.long_axis}
        return Reading(angle_in_plane(line[1] - line[0], self.medial, self.anterior), lines)


class Femur(Anatomy):
    @cached_property
    def head(self) -> tuple[np.ndarray, float]:
        return self.patches["head"].sphere()

    @cached_property
    def neck_centre(self) -> np.ndarray:
        (head_centre, radius), neck = self.head, self.patches["neck"]
        centre = neck.centre
        for _ in range(4):
            axis = direction(head_centre, centre)
            centre = neck.section_centre(head_centre + _NECK_LEVEL * radius * axis, axis, thickness=3)
        return centre

    @cached_property
    def upper_shaft(self) -> np.ndarray:
        return self.shaft_line("upper shaft")

    @cached_property
    def epicondyles(self) -> np.ndarray:
        return self.width_line("medial epicondyle", "lateral epicondyle")

    @cached_property
    def shaft_top(self) -> np.ndarray:
        """The upper shaft axis, continued to the level of the head's centre."""
        low, up = self.upper_shaft[1], direction(*self.upper_shaft[::-1])
        return low + ((self.head[0] - low) @ up) * up

    @cached_property
    def mechanical_axis(self) -> np.ndarray:
        """(2, 3): from the head's centre to midway between the epicondyles."""
        return np.array([self.head[0], self.epicondyles.mean(axis=0)])

    @cached_property
    def mechanical_frame(self) -> KneeFrame:
        return self.knee_frame(self.mechanical_axis)

    def knee_frame(self, axis: np.ndarray) -> KneeFrame:
        up, condyles = direction(axis[1], axis[0]), (self.patches["medial condyle"], self.patches["lateral condyle"])
        tangent = np.array([condyle.centre for condyle in condyles])
        for _ in range(4):
            medial = across(tangent[0] - tangent[1], up)
            anterior = across(axis[1] - tangent[0], up, medial)
            tangent = np.array([condyle.farthest(-anterior) for condyle in condyles])
        return KneeFrame(axis, medial, anterior, up, tangent)

    def anteversion(self) -> Reading:
        return self.mechanical_frame.torsion("neck axis", self._through_head(self.neck_centre), "mechanical axis")

    def murphy_anteversion(self) -> Reading:
        base, knee = self.upper_shaft[0], self.mechanical_axis[1]
        return self.knee_frame(np.array([base, knee])).torsion(
            "shaft to head", np.array([base, self.head[0]]), "long axis"
        )

    def _through_head(self, base: np.ndarray) -> np.ndarray:
        centre, radius = self.head
        return np.array([centre + 2.5 * radius * direction(centre, base), centre])

    def neck_shaft_angle(self) -> Reading:
        neck, shaft = self._through_head(self.neck_centre), np.array([self.shaft_top, self.upper_shaft[1]])
        angle = np.degrees(np.arccos(direction(*neck) @ direction(*shaft)))
        return Reading(float(angle), {"neck axis": neck, "upper shaft axis": shaft})

    def head_centre(self) -> Reading:
        return Reading(self.head[0], {}, (self.head,))

    def head_diameter(self) -> Reading:
        return Reading(2 * self.head[1], {}, (self.head,))

    def offset(self) -> Reading:
        shaft, offset = np.array([self.shaft_top, self.upper_shaft[1]]), np.array([self.shaft_top, self.head[0]])
        return Reading(float(np.linalg.norm(offset[1] - offset[0])), {"offset": offset, "upper shaft axis": shaft})

    def length(self) -> Reading:
        return self.extent("head", "distal end", self.mechanical_axis)

    def bow(self) -> Reading:
        frame = self.mechanical_frame
        lines = {"upper shaft axis": self.upper_shaft, "lower shaft axis": self.shaft_line("lower shaft")}
        upper, lower = (angle_in_plane(line[0] - line[1], frame.up, frame.anterior) for line in lines.values())
        return Reading(lower - upper, lines)

    def bicondylar_width(self) -> Reading:
        return Reading.of_span("epicondylar line", self.epicondyles)


_EPICONDYLES = ("medial epicondyle", "lateral epicondyle")
_KNEE_FRAME = ("head", "medial condyle", "lateral condyle", *_EPICONDYLES)

FEMUR_DEFINITIONS = (
    Definition(
        "anteversion_deg",
        "Anteversion",
        "°",
        "Neck centre to head centre against the posterior condylar line, seen along the mechanical axis.",
        ("neck", *_KNEE_FRAME),
        Femur.anteversion,
    ),
    Definition(
        "anteversion_murphy_deg",
        "Anteversion (after Murphy)",
        "°",
        "Shaft centre below the lesser trochanter to head centre against the same line, seen along the shaft.",
        ("upper shaft", *_KNEE_FRAME),
        Femur.murphy_anteversion,
    ),
    Definition(
        "neck_shaft_angle_deg",
        "Neck-shaft angle",
        "°",
        "Between the neck axis and the upper shaft axis, in 3D.",
        ("head", "neck", "upper shaft"),
        Femur.neck_shaft_angle,
    ),
    Definition(
        "head_centre_mm", "Head centre", "mm", "Of the sphere that fits the head, in LPS.", ("head",), Femur.head_centre
    ),
    Definition(
        "head_diameter_mm", "Head diameter", "mm", "Of the sphere that fits the head.", ("head",), Femur.head_diameter
    ),
    Definition(
        "offset_mm",
        "Offset",
        "mm",
        "From the head centre to the upper shaft axis, in 3D.",
        ("head", "upper shaft"),
        Femur.offset,
    ),
    Definition(
        "length_mm",
        "Length",
        "mm",
        "From the top of the head to the lowest point of the condyles, along the mechanical axis.",
        ("head", "distal end", *_EPICONDYLES),
        Femur.length,
    ),
    Definition(
        "bow_deg",
        "Anterior bow",
        "°",
        "Between the upper and the lower shaft axis, seen along the posterior condylar line.",
        ("upper shaft", "lower shaft", *_KNEE_FRAME),
        Femur.bow,
    ),
    Definition(
        "bicondylar_width_mm",
        "Bicondylar width",
        "mm",
        "The greatest distance between the epicondyles.",
        _EPICONDYLES,
        Femur.bicondylar_width,
    ),
)

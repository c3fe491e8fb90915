"""Error bars from the fit's posterior: 95% intervals for the surface and for each measurement."""

from dataclasses import dataclass

import numpy as np

from spssm.analysis.measurements import measure
from spssm.fitting.result import BoneResult
from spssm.rigid import transform_points

DRAWS = 24
STUDENT_95 = 2.064
"""The two-sided 95% point of Student's t for a spread estimated from `DRAWS` draws."""
SURFACE_WIDENING = 1.05
MEASUREMENT_WIDENING = 1.0
"""The posterior takes neighbouring edges to err independently, and they do not. See docs/results.md."""
LEG_DIFFERENCES = {"anteversion_deg": 4.0, "bow_deg": 1.0, "length_mm": 4.0}
"""Assumed standard deviations between one person's legs. A broken bone takes these values from its opposite."""


@dataclass(frozen=True, eq=False)
class Margins:
    """Half the width of each 95% interval."""

    surface: np.ndarray
    """(V,) mm along the normal."""
    measurements: dict[str, np.ndarray]


def margins(bone: BoneResult) -> Margins | None:
    """None for the published methods, which have no posterior."""
    if bone.posterior is None:
        return None
    fitted = bone.surface
    values = {key: each.value for key, each in measure(bone.model, fitted.vertices).items()}
    surface_squares = np.zeros(len(fitted.vertices))
    squares = {key: np.zeros(np.shape(value)) for key, value in values.items()}
    draws = bone.posterior.draws(DRAWS)
    # A draw keeps its surface, so each is dropped once it is measured.
    while draws:
        draw = draws.pop()
        vertices = transform_points(draw.poses[bone.placement], draw.surface.vertices)
        surface_squares += np.einsum("vd,vd->v", vertices - fitted.vertices, fitted.normals) ** 2
        for key, each in measure(bone.model, vertices).items():
            squares[key] += (each.value - values[key]) ** 2
    for key in LEG_DIFFERENCES.keys() & squares.keys() if bone.breaks else ():
        squares[key] += DRAWS * LEG_DIFFERENCES[key] ** 2
    return Margins(
        SURFACE_WIDENING * STUDENT_95 * np.sqrt(surface_squares / DRAWS),
        {key: MEASUREMENT_WIDENING * STUDENT_95 * np.sqrt(total / DRAWS) for key, total in squares.items()},
    )

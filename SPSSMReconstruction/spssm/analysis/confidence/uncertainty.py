"""Error bars from the fit's posterior: 95% intervals for the surface and for each measurement."""

from dataclasses import dataclass

import numpy as np

from spssm.analysis.measurements import measure
from spssm.fitting.result import BoneResult
from spssm.rigid import transform_points

DRAWS = 24
STUDENT_95 = 2.064
"""The two-sided 95% point of Student's t for a spread estimated from `DRAWS` draws."""
SURFACE_WIDENING = 1.2
MEASUREMENT_WIDENING = 1.0
"""The posterior takes neighbouring edges to err independently, and they do not. See docs/results.md."""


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
    drawn = [
        transform_points(draw.poses[bone.placement], draw.surface.vertices) for draw in bone.posterior.draws(DRAWS)
    ]
    variances = np.mean([np.einsum("vd,vd->v", each - fitted.vertices, fitted.normals) ** 2 for each in drawn], axis=0)
    readings = [measure(bone.model, vertices) for vertices in drawn]
    spreads = {
        key: np.sqrt(np.mean([(reading[key].value - each.value) ** 2 for reading in readings], axis=0))
        for key, each in measure(bone.model, fitted.vertices).items()
    }
    return Margins(
        SURFACE_WIDENING * STUDENT_95 * np.sqrt(variances),
        {key: MEASUREMENT_WIDENING * STUDENT_95 * spread for key, spread in spreads.items()},
    )

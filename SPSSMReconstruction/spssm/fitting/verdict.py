"""Whether a fit can be trusted, from the image evidence alone, and if not, the likely cause."""

from collections.abc import Sequence

import numpy as np

from spssm.fitting.observation import Observation, observe_all
from spssm.fitting.problem import Fit
from spssm.fitting.refinement import JUDGING
from spssm.fitting.result import Residual, ViewResult

LEAST_CONTOUR_POINTS = 40
LEAST_SUPPORT = 0.45


def view_results(fit: Fit) -> tuple[ViewResult, ...]:
    observations = observe_all(fit, JUDGING)
    results = []
    for view in fit.views:
        residuals = tuple(_residual(seen) for seen in observations if seen.sighting.view is view)
        results.append(ViewResult(fit.camera(view), residuals, tuple(_view_reasons(residuals))))
    return tuple(results)


def _residual(seen: Observation) -> Residual:
    distances = seen.outline_distances if len(seen.outline_distances) else seen.edge_offsets
    rms = float(np.sqrt(np.mean(distances**2))) if len(distances) else None
    support = float(seen.support.mean()) if len(seen.contour) else 0.0
    return Residual(seen.sighting.bone, seen.sighting.placement.fragment, rms, support, len(seen.contour))


def _view_reasons(residuals: Sequence[Residual]) -> list[str]:
    return [
        f"only {each.support:.0%} of the {each.bone}'s contour lies on an edge"
        for each in residuals
        if each.contour_points >= LEAST_CONTOUR_POINTS and each.support < LEAST_SUPPORT
    ]

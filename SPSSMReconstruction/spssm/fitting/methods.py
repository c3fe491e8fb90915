"""The default method, and the published ones that it is measured against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from spssm.errors import InputError
from spssm.fitting.solving.fractures import break_pulls, fragment_reaches, with_reaches
from spssm.fitting.solving.observation import Stage
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.refinement import ALIGNING, CONCLUDING, POLISHING, SHAPING, advanced, all_pulls
from spssm.fitting.solving.shading_fit import shaded
from spssm.fitting.solving.solver import Pulls

SHADING_COST = 4
"""A step with shading takes about as long as this many without."""

Watcher = Callable[[float, Fit], None]
"""Called as a method goes, with the fraction done and the fit so far."""


@dataclass(frozen=True)
class Method:
    run: Callable[[Fit, Watcher], Fit]
    """Takes the automatic start."""
    preset: str = "default"
    """The partition that it uses unless one is chosen."""
    published: bool = False
    partitioned: bool = True
    """If not, a partition serves only the search for the start."""


def bayesian_fit(fit: Fit, watch: Watcher) -> Fit:
    steps = _shading_steps(fit)
    stages = (*ALIGNING * (2 if fit.fragments or fit.corrections else 1), SHAPING)
    work = len(stages) + SHADING_COST * steps
    for done, stage in enumerate(stages, 1):
        reaches = fragment_reaches(fit, stage)
        fit = with_reaches(fit, reaches)
        fit = advanced(fit, stage, break_pulls(fit, reaches))
        watch(done / work, fit)
    for done, polished in enumerate(shaded(fit, steps, partial(_pulls, stage=POLISHING)), 1):
        watch((len(stages) + SHADING_COST * done) / work, polished)
    return polished.with_posteriors(_pulls(polished, CONCLUDING))


def _pulls(fit: Fit, stage: Stage) -> list[tuple[str, Pulls]]:
    return [*all_pulls(fit, stage), *break_pulls(fit, fragment_reaches(fit, POLISHING))]


def _shading_steps(fit: Fit) -> int:
    """The tibia has hollows that no contour shows, which take longer to carve. Masks leave less to be found."""
    masked = all(sighting.bone in sighting.view.coverage for sighting in fit.sightings())
    return 6 if "tibia" in fit.bones else 2 if masked else 5


def _outline_fit(fit: Fit, watch: Watcher, partitioned: bool) -> Fit:
    from spssm.fitting.published.partitioned import outline_fit

    return outline_fit(fit, watch, partitioned)


def _two_phase_fit(fit: Fit, watch: Watcher, phases: int) -> Fit:
    from spssm.fitting.published.two_phase import two_phase_fit

    return two_phase_fit(fit, watch, phases)


METHODS = {
    "default": Method(bayesian_fit),
    "ssm": Method(partial(_outline_fit, partitioned=False), "none", published=True, partitioned=False),
    "spssm": Method(partial(_outline_fit, partitioned=True), "anatomical", published=True),
    "two-phase": Method(partial(_two_phase_fit, phases=2), published=True, partitioned=False),
    "two-phase-1": Method(partial(_two_phase_fit, phases=1), published=True, partitioned=False),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    return METHODS[name]

"""The default method, and the published ones that it is measured against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from spssm.errors import InputError
from spssm.fitting.fractures import break_pulls, fragment_reaches, with_reaches
from spssm.fitting.problem import Fit
from spssm.fitting.refinement import POLISH, SHAPING, advanced

Watcher = Callable[[float, Fit], None]
"""Called as a method goes, with the fraction done and the fit so far."""


@dataclass(frozen=True)
class Method:
    run: Callable[[Fit, Watcher], Fit]
    """Takes the automatic start."""
    preset: str = "default"
    """The partition that it uses unless one is chosen."""
    published: bool = False


def bayesian_fit(fit: Fit, watch: Watcher) -> Fit:
    stages = (*SHAPING[:2] * (2 if fit.fragments or fit.corrections else 1), *SHAPING[2:], *POLISH)
    for done, stage in enumerate(stages, 1):
        reaches = fragment_reaches(fit, stage)
        fit = with_reaches(fit, reaches, margin_mm=6)
        fit = advanced(fit, stage, break_pulls(fit, reaches))
        watch(done / len(stages), fit)
    return fit


def _outline_fit(fit: Fit, watch: Watcher, partitioned: bool) -> Fit:
    from spssm.fitting.published.partitioned import outline_fit

    return outline_fit(fit, watch, partitioned)


def _two_phase_fit(fit: Fit, watch: Watcher, phases: int) -> Fit:
    from spssm.fitting.published.two_phase import two_phase_fit

    return two_phase_fit(fit, watch, phases)


METHODS = {
    "default": Method(bayesian_fit),
    "ssm": Method(partial(_outline_fit, partitioned=False), "none", published=True),
    "spssm": Method(partial(_outline_fit, partitioned=True), "anatomical", published=True),
    "two-phase": Method(partial(_two_phase_fit, phases=2), published=True),
    "two-phase-1": Method(partial(_two_phase_fit, phases=1), published=True),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    return METHODS[name]

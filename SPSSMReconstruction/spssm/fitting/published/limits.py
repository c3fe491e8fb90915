"""What the published methods cannot fit. It is known before the search, and so refused before it."""

from collections.abc import Mapping

from spssm.errors import InputError
from spssm.fitting.shapes.prior import ShapePrior
from spssm.imaging.study import Study

NEED_MASKS = ("ssm", "spssm")
TWO_PHASE_MODES = 20
LEAST_SHAPES = dict.fromkeys(("two-phase-1", "two-phase"), TWO_PHASE_MODES + 1)


def refuse_unsuited(method: str, study: Study, priors: Mapping[str, ShapePrior]) -> None:
    """Both papers fit one rigid bone in one pose."""
    for bone, prior in priors.items():
        if bone in study.fractured:
            raise InputError(f"the {method} method cannot fit a fractured {bone}: use the default method")
        views = [view for view in study.views if view.shows(bone, "")]
        if (moments := len({view.moment for view in views})) > 1:
            raise InputError(
                f"the {method} method needs the {bone} in one pose, but the views are of {moments} moments: "
                "bring them into one frame with markers, or use the default method"
            )
        outlined = sum(bone in view.masks or bool(view.outlines.get(bone)) for view in views)
        if method in NEED_MASKS and outlined < 2:
            raise InputError(
                f"the {method} method needs a mask or an outline of the {bone} in at least two views, and the study "
                f"has {outlined}: add them, or use the default method, which needs none"
            )
        modes, shapes = len(prior.model.modes), LEAST_SHAPES.get(method, 0)
        if modes + 1 < shapes:
            raise InputError(
                f"the {method} method needs {shapes - 1} modes, so a model of at least {shapes} shapes, "
                f"but the {bone} model has {modes} modes"
            )

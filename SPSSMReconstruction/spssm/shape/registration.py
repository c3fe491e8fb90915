"""A model's mesh laid on a bone surface."""

from functools import lru_cache

import numpy as np

from spssm.errors import InputError
from spssm.shape.caps import spanned
from spssm.shape.distance import Locator, SurfacePoints
from spssm.shape.matching import Match, match_models, recognise
from spssm.shape.model import ShapeModel
from spssm.shape.model_files import shipped_model
from spssm.shape.surface import Surface


def identify(surface: Surface, bone: str | None = None, side: str | None = None, name: str = "the surface") -> Match:
    """The match with the shipped femur or tibia. A `bone` or `side` that the shape contradicts is refused."""
    match = recognise(surface, name)
    if match is None:
        raise InputError(f"{name} does not look like a {bone or 'femur or tibia'}, or like one end of one")
    if bone not in (None, match.model.bone):
        raise InputError(f"{name} is a {match.model.bone} by its shape, not a {bone}")
    if side not in (None, match.side):
        if match.side_is_clear:
            raise InputError(f"{name} is a {match.side} {match.model.bone} by its shape, not a {side} one")
        return match.other_side or match
    if side is None and not match.side_is_clear:
        raise InputError(f"the shape of {name} does not show whether it is a left or a right {match.model.bone}")
    return match


def register_model(model: ShapeModel, surface: Surface, side: str | None = None, name: str = "the surface") -> Surface:
    """The model's mesh on a closed surface in any pose: vertex i of the result is the model's vertex i.

    The surface may be of either side, and one end of the bone; what it lacks is predicted. The triangles are
    reversed if the sides differ. `identify` tells the side and what is covered.
    """
    if model.bone is None:
        match = match_models([model], surface)
        if not match.resembles:
            raise InputError(f"{name} does not look like the model's bone")
        return match.registered
    match = identify(surface, model.bone, side, name)
    places = places_on_shipped(model)
    if places is None:
        vertices = match.registered.vertices
    else:
        covered = places.interpolation @ ~match.covered == 0
        covered[model.cap] = False
        left = model.for_side("left").mean
        start = spanned(left.with_vertices(places.interpolation @ match.smooth.vertices), model.cap)
        vertices = match.in_surface_frame(spanned(match.laid_on(start, covered), model.cap)).vertices
    return model.for_side(str(match.side)).mean.with_vertices(vertices)


@lru_cache(maxsize=4)
def places_on_shipped(model: ShapeModel) -> SurfacePoints | None:
    """Where each vertex of a femur or tibia model lies on the shipped mesh; None if it has that mesh."""
    shipped = shipped_model(str(model.bone))
    if np.array_equal(model.for_side("left").mean.triangles, shipped.mean.triangles):
        return None
    return Locator(match_models([shipped], model.mean).registered).closest(model.mean.vertices)

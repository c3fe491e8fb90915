"""A model's mesh laid on a bone surface."""

from functools import lru_cache

from spssm.errors import InputError
from spssm.shape.caps import spanned
from spssm.shape.distance import Locator, SurfacePoints
from spssm.shape.matching import Match, match_models, recognise
from spssm.shape.model import ShapeModel
from spssm.shape.model_files import shipped_model
from spssm.shape.partition import Partition
from spssm.shape.surface import Surface


def identify(surface: Surface, bone: str | None = None, side: str | None = None, name: str = "the surface") -> Match:
    """The match with the shipped femur or tibia. A `bone` or `side` that the shape contradicts is refused."""
    match = recognise(surface, name)
    if match is None:
        raise InputError(f"{name} does not look like a {bone or 'femur or tibia'}, or like one end of one")
    if bone not in (None, match.model.bone):
        raise InputError(f"{name} is a {match.model.bone} by its shape, not a {bone}")
    if side not in (None, match.side):
        raise InputError(f"{name} is a {match.side} {match.model.bone} by its shape, not a {side} one")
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
    if has_shipped_mesh(model):
        vertices = match.registered.vertices
    else:
        places = places_on_shipped(model)
        covered = places.interpolation @ ~match.covered == 0
        covered[model.cap] = False
        left = model.for_side("left").mean
        start = spanned(left.with_vertices(places.interpolation @ match.smooth.vertices), model.cap)
        vertices = match.in_surface_frame(spanned(match.laid_on(start, covered), model.cap)).vertices
    return model.for_side(str(match.side)).mean.with_vertices(vertices)


def has_shipped_mesh(model: ShapeModel) -> bool:
    """As every model that is built from whole femurs or tibias has."""
    return Partition.whole(shipped_model(str(model.bone)).mean).fits(model.mean)


@lru_cache(maxsize=4)
def places_on_shipped(model: ShapeModel) -> SurfacePoints:
    """Where each vertex of a femur or tibia model lies on the shipped mesh."""
    registered = match_models([shipped_model(str(model.bone))], model.mean).registered
    return Locator(registered).closest(model.mean.vertices)

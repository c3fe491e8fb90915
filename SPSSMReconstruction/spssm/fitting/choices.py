"""From the user's choices of models and partition to each bone's prior."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from spssm.errors import InputError
from spssm.fitting.ends import ENDS
from spssm.fitting.shapes.prior import ShapePrior, Spreads
from spssm.imaging.study import Study
from spssm.rigid import procrustes
from spssm.shape.model import ShapeModel, other_side
from spssm.shape.model_files import read_model, read_partition, shipped_model
from spssm.shape.partition import Partition

ModelChoice = ShapeModel | Path | str
PartitionChoice = Partition | Path | str
NO_PARTITION = "none"
ASYMMETRY = 0.15
"""How much one person's two legs differ, as a share of how much people do."""


def bone_priors(
    study: Study, models: Mapping[str, ModelChoice], partition: PartitionChoice | None, preset: str
) -> dict[str, ShapePrior]:
    """`partition` serves each bone that it suits, and the others get their model's `preset`."""
    for bone in models.keys() - set(study.bones):
        raise InputError(f"a model is given for {bone!r}, which the study does not list under 'bones'")
    chosen = {bone: _model(bone, models.get(bone)).for_side(study.side) for bone in study.bones}
    partitions = _partitions(chosen, partition)
    priors = {}
    for bone, model in chosen.items():
        own = partitions.get(bone) or model.partitions.get(preset) or Partition.whole(model.mean)
        _check_names(study, bone, model, own)
        spreads = Spreads()
        if bone in study.fractured:
            # A break takes the place of a twist: the fragments cannot tell the two apart.
            spreads = replace(spreads, twist_deg=0.5)
        if bone in study.opposite:
            model, spreads = _about_opposite(model, study.opposite[bone]), spreads.scaled(ASYMMETRY)
            if bone in study.fractured:
                # The other leg gives the length more surely than the ragged ends of a break do.
                spreads = replace(spreads, shaft_length=0.002, size=0.003)
        priors[bone] = ShapePrior(model, replace(own, surface=model.mean), spreads)
    return priors


def _model(bone: str, choice: ModelChoice | None) -> ShapeModel:
    model = shipped_model(bone) if choice is None else choice if isinstance(choice, ShapeModel) else read_model(choice)
    if model.bone != bone:
        raise InputError(f"the model given for the {bone} is of {f'a {model.bone}' if model.bone else 'another bone'}")
    return model


def _partitions(models: Mapping[str, ShapeModel], choice: PartitionChoice | None) -> dict[str, Partition]:
    if choice is None:
        return {}
    if choice == NO_PARTITION:
        return {bone: Partition.whole(model.mean) for bone, model in models.items()}
    presets = {bone: model.partitions[str(choice)] for bone, model in models.items() if choice in model.partitions}
    if presets:
        return presets
    if not isinstance(choice, Partition):
        if not Path(choice).is_file():
            names = sorted({NO_PARTITION, *(name for model in models.values() for name in model.partitions)})
            raise InputError(f"partition {choice} is neither a file nor one of: {', '.join(names)}")
        choice = read_partition(choice)
    fitting = {bone: choice for bone, model in models.items() if choice.fits(model.mean)}
    if fitting:
        return fitting
    from spssm.shape.transfer import transfer_partition

    refusals = []
    for bone, model in models.items():
        try:
            return {bone: transfer_partition(choice, model.mean)}
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _about_opposite(model: ShapeModel, file: Path) -> ShapeModel:
    """The model with the mirrored opposite bone for its mean."""
    from spssm.shape.registration import register_model
    from spssm.shape.surface_files import read_surface

    twin = register_model(model, read_surface(file), other_side(model.side), f"the opposite bone {file}").mirrored()
    upright = twin.transformed(procrustes(twin.vertices, model.mean.vertices))
    return replace(model, mean=model.mean.with_vertices(upright.vertices))


def _check_names(study: Study, bone: str, model: ShapeModel, partition: Partition) -> None:
    segments = ENDS if bone in study.fractured else partition.names
    for number, view in enumerate(study.views, 1):
        for kind, given, known in (("landmark", view.landmarks, model.landmarks), ("segment", view.segments, segments)):
            for name in set(given.get(bone, ())) - set(known):
                raise InputError(f"view {number}: the {bone} has no {kind} {name!r}, only: {', '.join(known)}")

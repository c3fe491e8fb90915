"""Build a shape model from bone surfaces or CT label maps."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from spssm.cli import show_progress
from spssm.errors import InputError

if TYPE_CHECKING:
    from spssm.shape.build import TrainingSet
    from spssm.shape.model import ShapeModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "surfaces",
        nargs="+",
        type=Path,
        metavar="SURFACES",
        help="files or folders: PLY, STL, OBJ, VTK, VTP or label maps, in mm, in any pose and of either side",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="MODEL", help="the model file to write (.npz)")
    parser.add_argument("--label", type=int, help="the bone's value in label maps that have several")


def run(options: argparse.Namespace) -> int:
    from spssm.shape.build import training_set
    from spssm.shape.model_files import write_model
    from spssm.shape.surface_files import is_surface_file
    from spssm.storage import output_folder

    output_folder(options.out.parent)
    if options.out.is_dir() or is_surface_file(options.out) or (options.out.exists() and options.out.suffix != ".npz"):
        raise InputError(f"--out names the model file, such as model.npz, not a folder or another file: {options.out}")
    training = training_set(options.surfaces, options.label, show_progress)
    model = training.model()
    write_model(options.out, model)
    print(*_surface_lines(training), "", *_model_lines(training, model), f"Wrote {options.out}", sep="\n")
    return 0


def _surface_lines(training: "TrainingSet") -> Iterator[str]:
    yield f"{'side, by shape':<18}{'RMS mm':>6}  surface"
    for each in training.used:
        side = (each.side or ("mirrored" if each.mirrored else "as given")) + ("" if each.side_is_clear else ", unsure")
        yield f"{side:<18}{each.error_mm:6.2f}  {each.name}"
    for each in training.correspondence.registrations:
        if each.fault:
            yield f"Left out {each.name}: {each.fault}."


def _model_lines(training: "TrainingSet", model: "ShapeModel") -> Iterator[str]:
    correspondence, quality, modes = training.correspondence, training.quality, len(model.modes)
    what = f"a {model.side} {model.bone}" if model.bone else "a bone that is neither femur nor tibia"
    yield f"Model of {what}: {len(training.used)} shapes, {len(model.mean.vertices)} vertices, {modes} modes."
    if correspondence.reference:
        yield f"The reference, nearest the mean, is {correspondence.reference}."
    else:
        yield "The surfaces were in correspondence already."
    if len(model.cap):
        limit = f", as far as {correspondence.shortest} reaches" if correspondence.shortest else ""
        heights = model.mean.vertices[:, 2]
        yield f"It covers {heights.max() - heights.min():.0f} mm of one end{limit}."
    yield "modes  compactness  generalisation mm  specificity mm"
    for count in [*(count for count in (1, 2, 5, 10, 20, 50, 100) if count < modes), modes]:
        share, general, specific = (values[count - 1] for values in vars(quality).values())
        yield f"{count:5}  {share:11.1%}  {general:17.2f}  {specific:14.2f}"

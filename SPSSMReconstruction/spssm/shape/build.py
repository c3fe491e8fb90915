"""A shape model from files of bone surfaces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spssm.errors import InputError
from spssm.progress import Progress, silent
from spssm.rigid import procrustes, transform_points
from spssm.shape.correspondence import Correspondence, Registration, correspond
from spssm.shape.model import ShapeModel, align_shapes, principal_components
from spssm.shape.quality import Quality, model_quality
from spssm.shape.surface_files import read_surface, surface_paths
from spssm.shape.transfer import annotated

MIN_SURFACES, MAX_SURFACES = 2, 1000


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Shapes on one mesh. A model of any of them costs only a PCA."""

    correspondence: Correspondence

    @cached_property
    def used(self) -> Sequence[Registration]:
        """The surfaces that registered well, in the order of `shapes`. Each one's name is its file's path."""
        return [registration for registration in self.correspondence.registrations if registration.fault is None]

    @cached_property
    def shapes(self) -> np.ndarray:
        """(S, V, 3) at true size, all of the model's side, upright and aligned."""
        return self._aligned(self.used)

    def model(self, without: int | None = None) -> ShapeModel:
        """Of all the shapes, or of all but the one with this index."""
        shapes = self.shapes if without is None else self._aligned([*self.used[:without], *self.used[without + 1 :]])
        template = self.correspondence.template
        model = replace(principal_components(shapes, template.triangles), cap=self.correspondence.cap)
        return annotated(model, self.correspondence.guide, template.vertices)

    @cached_property
    def quality(self) -> Quality:
        return model_quality(self.shapes, len(self.model().modes))

    def _aligned(self, registrations: Sequence[Registration]) -> np.ndarray:
        template = self.correspondence.template.vertices
        shapes = align_shapes([registration.shape for registration in registrations])
        return transform_points(procrustes(shapes.mean(axis=0), template), shapes)


def training_set(paths: Iterable[Path | str], label: int | None = None, progress: Progress = silent) -> TrainingSet:
    """The surfaces or label maps in these files and folders, brought into correspondence."""
    files = surface_paths(paths)
    if not MIN_SURFACES <= len(files) <= MAX_SURFACES:
        raise InputError(f"a model needs {MIN_SURFACES} to {MAX_SURFACES} surfaces, not {len(files)}")
    surfaces = {}
    for index, file in enumerate(files):
        progress(0.05 * index / len(files), f"reading {file}")
        surfaces[str(file)] = read_surface(file, label)
    result = TrainingSet(correspond(surfaces, lambda fraction, step: progress(0.05 + 0.95 * fraction, step)))
    if len(result.used) < MIN_SURFACES:
        failed = next(each for each in result.correspondence.registrations if each.fault)
        raise InputError(f"too few surfaces are left for a model; {failed.name} is not usable: {failed.fault}")
    if np.ptp(result.shapes, axis=0).max() < 0.05:
        raise InputError("the surfaces all have the same shape: a model needs different bones")
    progress(1, "done")
    return result


def build_model(paths: Iterable[Path | str], label: int | None = None, progress: Progress = silent) -> ShapeModel:
    """The model of these files and folders. A surface that registers badly is refused; `training_set` leaves it out."""
    result = training_set(paths, label, progress)
    for registration in result.correspondence.registrations:
        if registration.fault:
            raise InputError(f"{registration.name} is not usable: {registration.fault}")
    return result.model()

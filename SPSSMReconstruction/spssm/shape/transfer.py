"""Partitions and landmarks carried from one mesh to another."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from spssm.errors import InputError
from spssm.shape.deformation import grain_of
from spssm.shape.distance import Locator
from spssm.shape.matching import Match, match_models, recognise, template_of
from spssm.shape.model import BONES, ShapeModel
from spssm.shape.model_files import shipped_model
from spssm.shape.partition import Partition
from spssm.shape.surface import Surface


def transfer_partition(partition: Partition, surface: Surface) -> Partition:
    """The partition on another mesh of the same bone, of either side, whole or cut. Segments that it lacks go."""
    if partition.fits(surface):
        return replace(partition, surface=surface)
    source, target = _on_shipped(partition.surface), _on_shipped(surface)
    if source is None and target is None:
        template = [template_of(partition.surface)]
        source, target = (_placed(match_models(template, each)) for each in (partition.surface, surface))
    if source is None or target is None or source[0] is not target[0]:
        raise InputError("the partition was made for another bone than the model's")
    gaps, nearest = KDTree(source[1]).query(target[1])
    if np.mean(gaps < 5 * grain_of(source[0].mean)) < 0.05:
        raise InputError("the partition was made for the other end of the bone")
    return _relabelled(partition, surface, nearest)


def annotated(model: ShapeModel, source: ShapeModel, places: np.ndarray) -> ShapeModel:
    """`model` with the landmarks and partitions of `source` that exist on it. `places` (V, 3) are on its mean."""
    nearest = KDTree(source.mean.vertices).query(places)[1]
    anatomy = np.delete(np.arange(len(places)), model.cap)
    gaps, counterparts = KDTree(places[anatomy]).query(source.mean.vertices)
    present = gaps < source.mean.edge_graph.data.mean()
    landmarks = {name: anatomy[counterparts[ours]] for name, ours in source.landmarks.items() if present[ours].all()}
    partitions = {name: _relabelled(partition, model.mean, nearest) for name, partition in source.partitions.items()}
    partitions = {name: each for name, each in partitions.items() if len(each.segments) > 1 or name == "default"}
    return replace(model, bone=source.bone, side=source.side, landmarks=landmarks, partitions=partitions)


def _on_shipped(surface: Surface) -> tuple[ShapeModel, np.ndarray] | None:
    for model in map(shipped_model, BONES):
        if Partition.whole(model.mean).fits(surface):
            return model, model.mean.vertices
    return _placed(recognise(surface))


def _placed(match: Match | None) -> tuple[ShapeModel, np.ndarray] | None:
    """The model, and for each vertex of the matched surface the same place on its mean (V, 3)."""
    if match is None or not match.resembles:
        return None
    places = Locator(match.registered).closest(match.surface.vertices)
    return match.model, places.interpolation @ match.model.mean.vertices


def _relabelled(partition: Partition, surface: Surface, nearest: np.ndarray) -> Partition:
    kept, labels = np.unique(partition.labels[nearest], return_inverse=True)
    return Partition(surface, labels.astype(np.uint8), tuple(partition.segments[index] for index in kept))

"""How good a shape model is, by the field's three measures. Distances are RMS over corresponding vertices."""

from dataclasses import dataclass

import numpy as np

_RANDOM_SHAPES = 1000
_MOST_LEFT_OUT = 100
"""Each costs an SVD of all the others, so a large set is sampled."""


@dataclass(frozen=True, eq=False)
class Quality:
    """Entry k of each array is for the first k + 1 modes."""

    compactness: np.ndarray
    """The share of the variance that they hold."""
    generalisation_mm: np.ndarray
    """How far a shape is, on average, from the best that a model of the others can make."""
    specificity_mm: np.ndarray
    """How far a random shape of the model is, on average, from the nearest training shape."""


def model_quality(aligned: np.ndarray, mode_count: int) -> Quality:
    """Of the model of aligned shapes (S, V, 3), worked out in the space that they span."""
    shape_count, vertex_count, _ = aligned.shape
    centred = (aligned - aligned.mean(axis=0)).reshape(shape_count, -1)
    energies, mixtures = np.linalg.eigh(centred @ centred.T)
    energies, mixtures = energies[::-1][:mode_count], mixtures[:, ::-1][:, :mode_count]
    scores = mixtures * np.sqrt(energies / vertex_count)

    misses = []
    for index in np.linspace(0, shape_count - 1, min(shape_count, _MOST_LEFT_OUT)).round().astype(int):
        others = np.delete(scores, index, axis=0)
        _, spreads, modes = np.linalg.svd(others - others.mean(axis=0), full_matrices=False)
        offset = scores[index] - others.mean(axis=0)
        explained = np.cumsum((modes @ offset * (spreads > 1e-6)) ** 2)
        misses.append(np.sqrt(np.maximum(offset @ offset - explained, 0)))

    draws = np.random.default_rng(0).standard_normal((_RANDOM_SHAPES, mode_count)) * scores.std(axis=0, ddof=1)
    squared, nearest = np.tile((scores**2).sum(axis=1), (_RANDOM_SHAPES, 1)), []
    for drawn, given in zip(draws.T, scores.T, strict=True):
        squared += drawn[:, None] * (drawn[:, None] - 2 * given)
        nearest.append(np.sqrt(np.maximum(squared.min(axis=1), 0)).mean())
    return Quality(np.cumsum(energies) / energies.sum(), np.mean(misses, axis=0), np.array(nearest))

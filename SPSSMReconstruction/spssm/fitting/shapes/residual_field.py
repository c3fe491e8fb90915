"""Smooth displacements for what the training set never showed: low-rank Gaussian processes on the mean mesh."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from spssm.shape.surface import spread_points

REACH = 4.5
"""A bump ends where d²/2w² is this. Far tails would be denormal numbers, which slow BLAS a hundredfold."""
CANDIDATE_CENTRES = 3000
"""This many points of a bone are dense enough to choose the bumps' centres from."""
ROWS = 1000


def gaussian_basis(points: np.ndarray, width_mm: float, deviation_mm: float) -> np.ndarray:
    """(V, M) bumps exp(−d²/2w²) on points (V, D), scaled so that unit weights give `deviation_mm` at every point."""
    return np.vstack([deviation_mm * rows for rows in _unit_rows(points, width_mm)])


def sparse_gaussian_basis(points: np.ndarray, width_mm: float, deviation_mm: np.ndarray) -> csr_array:
    """The same, for bumps that are small beside the bone, and with a deviation (V,) per point."""
    blocks = []
    for exponents in _exponents(points, width_mm):
        near = np.flatnonzero(exponents > -REACH)
        (rows, columns), bumps = np.divmod(near, exponents.shape[1]), _bumps(exponents.take(near))
        bumps /= np.sqrt(np.bincount(rows, bumps**2, len(exponents)) + 1e-6)[rows]
        blocks.append(
            csr_array((bumps, columns, np.searchsorted(rows, np.arange(len(exponents) + 1))), exponents.shape)
        )
    return diags_array(deviation_mm.astype(np.float32), format="csr") @ vstack(blocks, "csr")


def _unit_rows(points: np.ndarray, width_mm: float) -> Iterator[np.ndarray]:
    for exponents in _exponents(points, width_mm):
        bumps = _bumps(np.maximum(exponents, -REACH))
        yield bumps / np.sqrt(np.einsum("vm,vm->v", bumps, bumps) + 1e-6)[:, None]


def _exponents(points: np.ndarray, width_mm: float) -> Iterator[np.ndarray]:
    """−d²/2w² from points to the bumps' centres, a few rows at a time so that they stay in the cache."""
    scaled = ((points - points.mean(axis=0)) / width_mm).astype(np.float32)
    stride = max(len(points) // CANDIDATE_CENTRES, 1)
    chosen = stride * spread_points(scaled[::stride], 1.15)
    halves, ones = np.einsum("vd,vd->v", scaled, scaled) / -2, np.ones(len(scaled), np.float32)
    rows, centres = np.column_stack([scaled, halves, ones]), np.column_stack([scaled, ones, halves])[chosen].T
    return (rows[start : start + ROWS] @ centres for start in range(0, len(rows), ROWS))


def _bumps(exponents: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(exponents) - np.float32(np.exp(-REACH) * 1.0001), 0)

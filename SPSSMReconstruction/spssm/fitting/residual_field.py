"""Smooth displacements for what the training set never showed: low-rank Gaussian processes on the mean mesh."""

import numpy as np
from scipy.sparse import csr_array

from spssm.shape.surface import spread_points

REACH = 4.5
"""A bump ends where d²/2w² is this. Far tails would be denormal numbers, which slow BLAS a hundredfold."""


def gaussian_basis(points: np.ndarray, width_mm: float, deviation_mm: float | np.ndarray) -> np.ndarray:
    """(V, M) bumps exp(−d²/2w²) on points (V, D), scaled so that unit weights give `deviation_mm` at every point."""
    bumps = _bumps(np.maximum(_exponents(points, width_mm), -REACH))
    bumps *= (deviation_mm / np.sqrt(np.einsum("vm,vm->v", bumps, bumps) + 1e-6))[:, None].astype(np.float32)
    return bumps


def sparse_gaussian_basis(points: np.ndarray, width_mm: float, deviation_mm: float | np.ndarray) -> csr_array:
    """The same, for bumps that are small beside the bone."""
    exponents = _exponents(points, width_mm)
    near = np.flatnonzero(exponents > -REACH)
    (rows, columns), bumps = np.divmod(near, exponents.shape[1]), _bumps(exponents.take(near))
    bumps *= (deviation_mm / np.sqrt(np.bincount(rows, bumps**2, len(points)) + 1e-6)).astype(np.float32)[rows]
    return csr_array((bumps, columns, np.searchsorted(rows, np.arange(len(points) + 1))), shape=exponents.shape)


def _exponents(points: np.ndarray, width_mm: float) -> np.ndarray:
    scaled = ((points - points.mean(axis=0)) / width_mm).astype(np.float32)
    # A third of the points is dense enough to choose from, and three times as quick.
    chosen = 3 * spread_points(scaled[::3], 1.15)
    halves, ones = np.einsum("vd,vd->v", scaled, scaled) / -2, np.ones(len(scaled), np.float32)
    return np.column_stack([scaled, halves, ones]) @ np.column_stack([scaled, ones, halves])[chosen].T


def _bumps(exponents: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(exponents) - np.float32(np.exp(-REACH) * 1.0001), 0)

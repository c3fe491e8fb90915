"""Smooth displacements for what the training set never showed: low-rank Gaussian processes on the mean mesh."""

import numpy as np

from spssm.shape.surface import spread_points


def gaussian_basis(points: np.ndarray, width_mm: float, deviation_mm: float | np.ndarray) -> np.ndarray:
    """(V, M) bumps exp(−d²/2w²) on points (V, D), scaled so that unit weights give `deviation_mm` at every point."""
    scaled = ((points - points.mean(axis=0)) / width_mm).astype(np.float32)
    # A third of the points is dense enough to choose from, and three times as quick.
    centres = scaled[::3][spread_points(scaled[::3], 1.15)]
    bumps = scaled @ centres.T
    bumps -= np.einsum("vd,vd->v", scaled, scaled)[:, None] / 2
    bumps -= np.einsum("md,md->m", centres, centres) / 2
    # Far tails would be denormal numbers, which slow BLAS a hundredfold.
    np.exp(np.maximum(bumps, -8, out=bumps), out=bumps)
    bumps -= bumps.min()
    bumps *= (deviation_mm / np.sqrt(np.einsum("vm,vm->v", bumps, bumps)))[:, None].astype(np.float32)
    return bumps

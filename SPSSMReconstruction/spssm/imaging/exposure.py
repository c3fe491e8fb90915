"""From line integrals of attenuation to what a detector shows."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Exposure:
    photons: float = 40_000.0
    """Per pixel in the open beam. Fewer give more noise."""
    blur_px: float = 0.6
    scatter: float = 0.05
    """The share of the transmitted beam that is spread widely over the detector."""
    gamma: float = 0.0
    """Grey follows intensity to this power; zero is the logarithm."""
    bone_bright: bool = True


def expose(
    line_integrals: np.ndarray, exposure: Exposure | None = None, seed: int = 0, field: np.ndarray | None = None
) -> np.ndarray:
    """A uint8 radiograph of intensity exp(−line integral). Outside `field`, a mask, the beam is blocked."""
    exposure = exposure or Exposure()
    field = np.ones(line_integrals.shape, bool) if field is None else field
    primary = ndimage.gaussian_filter(np.exp(-line_integrals.astype(np.float32)) * field, exposure.blur_px, truncate=3)
    haze = primary
    for _ in range(2):
        haze = ndimage.uniform_filter(haze, max(primary.shape) // 5)
    counts = exposure.photons * (primary + exposure.scatter * np.maximum(haze, 0))
    counts += np.sqrt(counts) * np.random.default_rng(seed).standard_normal(counts.shape, np.float32)
    counts = np.maximum(counts, 1)
    grey = counts**exposure.gamma if exposure.gamma else np.log(counts)
    low, high = np.percentile(grey[field][::7], (0.02, 99.9))
    grey = (0.04 + 0.92 * (grey - low) / max(high - low, 1e-6)).clip(0, 1)
    return np.rint(255 * (1 - grey if exposure.bone_bright else grey)).astype(np.uint8)

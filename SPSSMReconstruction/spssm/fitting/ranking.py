"""The best of many guesses, without near repeats."""

from collections.abc import Callable

import numpy as np


def best_unlike(scores: np.ndarray, like: Callable[[int], np.ndarray], most: int) -> list[int]:
    """Indices, best first. `like(index)` marks those that one choice rules out. A score of −inf is never chosen."""
    chosen: list[int] = []
    left = np.isfinite(scores)
    while left.any() and len(chosen) < most:
        chosen.append(int(np.where(left, scores, -np.inf).argmax()))
        left &= ~like(chosen[-1])
        left[chosen[-1]] = False
    return chosen

"""The two ends of an upright long bone."""

import numpy as np

ENDS = ("proximal", "distal")
KNOB_MM = 70.0
"""The part of an end that is not shaft."""


def towards(end: str) -> int:
    """The sign of z."""
    return 1 if end == "proximal" else -1


def from_tip(points: np.ndarray, end: str) -> np.ndarray:
    """(V,): mm along the bone from the tip of this end."""
    heights = towards(end) * points[:, 2]
    return heights.max() - heights

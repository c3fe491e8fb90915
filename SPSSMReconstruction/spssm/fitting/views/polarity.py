"""Whether bone is bright or dark in a radiograph."""

import numpy as np
from scipy import ndimage

from spssm.fitting.views.shafts import OrientedEdges, Shaft


def brightness_vote(grey: np.ndarray, edges: OrientedEdges, bright: list[Shaft], dark: list[Shaft]) -> float:
    """Positive if bone is bright. `grey` is on the grid of `edges`; the shafts are those found under each reading.

    Three signs, each fallible alone: shafts show under the right reading, the beam is aimed at the thick of the
    limb, and detail lies in the limb rather than in air.
    """
    usable = edges.usable.values
    if usable.sum() < 10:
        return 0.0
    values = grey[usable]
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(values)) - 0.5
    from_middle = np.linalg.norm(np.argwhere(usable) - np.array(usable.shape) / 2, axis=1)
    detail = ndimage.uniform_filter(edges.strength.max(axis=0), 5)[usable] ** 2 + 1e-9
    for_bright, for_dark = (1 + sum(shaft.strength for shaft in shafts[:2]) for shafts in (bright, dark))
    aimed_at = ranks[from_middle <= np.percentile(from_middle, 20)].mean()
    return float(np.log(for_bright / for_dark) + 4 * aimed_at + 3 * np.average(ranks, weights=detail))

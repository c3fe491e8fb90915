"""Sub-pixel bone edges along the normals of a contour."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from spssm.fitting.views.contours import Contour
from spssm.fitting.views.gradients import Raster, interpolate

INSET_MM = 0.2
"""Behind a rounded edge the path through bone grows as a square root, so blur moves its steepest point inwards."""
FAINT = 2.5
"""An edge this strong, in units of the noise, is as likely to be texture."""
PREFERENCE = 1.5
"""The odds of an edge grow as (1 + strength²) to this power."""
NO_EDGE_ODDS = (1 + FAINT**2) ** PREFERENCE
NEIGHBOURS_MM = 4.0
NEIGHBOURS_SHARE = 0.7
SOCKET_MM = (2.5, 7.0)
"""From the head's edge to that of the dense plate which lines its socket."""
SOCKET_WEIGHT = 4.0
"""How hard an inner edge counts against an outer one, per unit of its log odds above a faint edge's."""


@dataclass(frozen=True, eq=False)
class Edges:
    """Per contour point, the likeliest edge."""

    offsets: np.ndarray
    """mm along the normal."""
    confidence: np.ndarray
    """The probability that this edge, and not another or none, is the bone's."""
    strength: np.ndarray
    """In units of the local noise."""


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs, np.float32).view(np.complex64)[..., 0]


def edge_profiles(field: Raster, contour: Contour, offsets: np.ndarray) -> np.ndarray:
    """(N, T): how steeply attenuation falls outwards at each offset, less any slope along the contour."""
    outward, along = as_complex(contour.outward * field.scale), as_complex(contour.along * field.scale)
    cells = as_complex(field.cells(contour.pixels))[:, None] + outward[:, None] * offsets.astype(np.float32)
    gradient = sum(interpolate(field.values, cells + tap * along[:, None]) for tap in (-0.9, 0.0, 0.9))
    gradient = gradient * (-np.conj(outward) / np.abs(outward) / 3)[:, None]
    return np.maximum(gradient.real - 0.5 * np.abs(gradient.imag), 0)


def find_edges(field: Raster, contour: Contour, spread_mm: float, in_socket: np.ndarray | None = None) -> Edges:
    """The edges near a contour that is believed to lie within about `spread_mm` of the bone's.

    Where the contour is `in_socket` (N,), an edge that has another running along just inside it is likely the socket's.
    """
    step = float(np.clip(spread_mm / 5, 0.25, 0.5))
    reach, (least_gap, most_gap) = int((2.5 * spread_mm + 1) / step), (int(mm / step) for mm in SOCKET_MM)
    further_in = most_gap if in_socket is not None and in_socket.any() else 0
    offsets = step * np.arange(-reach - further_in, reach + 1)
    strength = edge_profiles(field, contour, offsets - INSET_MM)
    own = PREFERENCE * np.log1p(strength**2)
    tolerant = ndimage.maximum_filter1d(own, 3 + 2 * int(spread_mm / 4 / step), axis=1)
    shared = _neighbour_weights(contour) @ tolerant
    log_odds = ((1 - NEIGHBOURS_SHARE) * own + NEIGHBOURS_SHARE * shared - 0.5 * (offsets / spread_mm) ** 2)[
        :, further_in:
    ]
    if further_in:
        inside = sliding_window_view(shared[in_socket, :-least_gap], most_gap - least_gap + 1, axis=1).max(axis=2)
        log_odds[in_socket] -= SOCKET_WEIGHT * np.maximum(inside - np.log(NO_EDGE_ODDS), 0)
    odds, offsets, strength = np.exp(log_odds), offsets[further_in:], strength[:, further_in:]
    peaks = (strength[:, 1:-1] > strength[:, :-2]) & (strength[:, 1:-1] >= strength[:, 2:])
    odds = odds[:, 1:-1] * peaks
    rows, best = np.arange(len(contour)), odds.argmax(axis=1)
    before, peak, after = (strength[rows, best + shift] for shift in range(3))
    fraction = np.clip((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-9), -0.5, 0.5)
    return Edges(offsets[best + 1] + step * fraction, odds[rows, best] / (odds.sum(axis=1) + NO_EDGE_ODDS), peak)


def _neighbour_weights(contour: Contour) -> np.ndarray:
    """(N, N) averages along the contour. An edge is long, and texture is not."""
    places = np.hstack([(contour.points - contour.points[:1]) / NEIGHBOURS_MM, contour.normals * 1.5]).astype(
        np.float32
    )
    halves = np.einsum("nd,nd->n", places, places) / 2
    weights = np.exp(np.maximum(places @ places.T - halves - halves[:, None], -20))
    return weights / weights.sum(axis=1, keepdims=True)

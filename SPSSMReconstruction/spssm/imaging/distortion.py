"""The distortion of an image intensifier, as a polynomial shift of the pixels.

stored = ideal + Σ coefficients[:, i, j] xⁱ yʲ, where (x, y) = (ideal − centre) / radius. Beyond the radius the shift
stays what it is on the rim, since a polynomial runs wild outside its data.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyvander

from spssm.errors import InputError

MAX_DEGREE = 11
MAX_STRAIN = 0.8
"""Below 1 the image cannot fold over, and the inverse is the limit of a plain iteration."""


@dataclass(frozen=True, eq=False)
class Distortion:
    centre: np.ndarray
    radius: float
    coefficients: np.ndarray
    """(2, degree + 1, degree + 1) in pixels: the shift of the column, then of the row."""

    def __post_init__(self) -> None:
        shape = self.coefficients.shape
        shaped = self.centre.shape == (2,) and len(shape) == 3 and shape[0] == 2 and shape[1] == shape[2]
        if not shaped or not 0 < shape[1] <= MAX_DEGREE + 1 or not 1e-3 < self.radius < 1e9:
            raise InputError(
                f"a distortion needs a centre, a positive radius and 2×N×N coefficients, N up to {MAX_DEGREE + 1}"
            )
        if not (np.abs(np.append(self.coefficients, self.centre)) < 1e12).all():
            raise InputError("the distortion has a number that is not finite, or absurdly large")
        steps = np.linspace(-self.radius, self.radius, 33)
        shifts = self.shift(self.centre + np.stack(np.meshgrid(steps, steps), axis=-1))
        slopes = np.stack(np.gradient(shifts, steps[1] - steps[0], axis=(0, 1)), axis=-1)
        if np.linalg.norm(slopes, 2, axis=(-2, -1)).max() > MAX_STRAIN:
            raise InputError("the distortion is so strong that it could fold the image over")

    @property
    def degree(self) -> int:
        return self.coefficients.shape[1] - 1

    def shift(self, ideal: np.ndarray) -> np.ndarray:
        across, down = _powers(ideal.reshape(-1, 2), self.centre, self.radius, self.degree)
        return np.einsum("kin,in->nk", self.coefficients @ down, across).reshape(ideal.shape)

    def distort(self, ideal: np.ndarray) -> np.ndarray:
        return ideal + self.shift(ideal)

    def undistort(self, stored: np.ndarray) -> np.ndarray:
        ideal = stored
        for _ in range(100):
            previous, ideal = ideal, stored - self.shift(ideal)
            if not (np.abs(ideal - previous) > 1e-6).any():
                break
        return ideal

    def to_json(self) -> dict[str, Any]:
        return {"centre": self.centre.tolist(), "radius": self.radius, "coefficients": self.coefficients.tolist()}

    @classmethod
    def from_json(cls, keys: Mapping[str, Any]) -> "Distortion":
        try:
            parts = np.array(keys["centre"], float), float(keys["radius"]), np.array(keys["coefficients"], float)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError("a 'distortion' needs numbers for 'centre', 'radius' and 'coefficients'") from error
        return cls(*parts)


def field_disc(size: tuple[int, int], pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and radius that hold both the round field of a (width, height) image and `pixels`."""
    centre = (np.array(size) - 1) / 2
    return centre, 1.03 * float(max(max(size) / 2, np.linalg.norm(pixels - centre, axis=1).max()))


def term_degrees(degree: int) -> np.ndarray:
    """i + j for each coefficient [i, j]."""
    return np.add.outer(np.arange(degree + 1), np.arange(degree + 1))


def monomials(pixels: np.ndarray, centre: np.ndarray, radius: float, degree: int) -> np.ndarray:
    """xⁱ yʲ at each pixel (N, 2), as (N, degree + 1, degree + 1)."""
    return np.einsum("in,jn->nij", *_powers(pixels, centre, radius, degree))


def fit_distortion(ideal: np.ndarray, stored: np.ndarray, centre: np.ndarray, radius: float, degree: int) -> Distortion:
    """The least-squares distortion that takes `ideal` (N, 2) to `stored`."""
    used = term_degrees(degree) <= degree
    design = monomials(ideal, centre, radius, degree)[:, used]
    # A faint ridge keeps the parts of the disc that hold no point tame.
    normal = design.T @ design + 1e-5 * np.diag(term_degrees(degree)[used] > 3)
    coefficients = np.zeros((2, degree + 1, degree + 1))
    coefficients[:, used] = np.linalg.lstsq(normal, design.T @ (stored - ideal), rcond=None)[0].T
    return Distortion(centre, radius, coefficients)


def _powers(pixels: np.ndarray, centre: np.ndarray, radius: float, degree: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = pixels[:, 0] - centre[0], pixels[:, 1] - centre[1]
    reach = np.maximum(np.sqrt(x * x + y * y), radius)
    return polyvander(x / reach, degree).T, polyvander(y / reach, degree).T

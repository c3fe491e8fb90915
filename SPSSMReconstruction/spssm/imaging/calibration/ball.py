"""Scale from a metal ball of known size: the cone of its shadow gives its distance from the source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from spssm.errors import InputError
from spssm.imaging.calibration.beads import Spots, covered, find_spots
from spssm.imaging.camera import Camera, CameraUncertainty
from spssm.imaging.study import View
from spssm.rigid import make_pose

DIAMETERS_MM = (8, 60)
RADIUS_SD_PX = 0.3
SAME_BALL_MM = 120
"""Along the patient. Views that place their ball further apart show different balls, such as at hip and knee."""


@dataclass(frozen=True, eq=False)
class Ball:
    centre: np.ndarray
    """In the world of the camera that saw it."""
    radius_px: float


def find_ball(
    view: View, diameter_mm: float, distance_mm: float, near: tuple[float, float] | None = None
) -> Ball | None:
    """The ball at the pixel `near`, or else the image's one dense round spot of about the size due at `distance_mm`."""
    if not DIAMETERS_MM[0] <= diameter_mm <= DIAMETERS_MM[1]:
        raise InputError(f"the ball's diameter must be {DIAMETERS_MM[0]} to {DIAMETERS_MM[1]} mm, not {diameter_mm:g}")
    image, camera = view.image, view.camera
    expected = diameter_mm / 2 * camera.focal_px / distance_mm
    spots = find_spots(image, expected / 1.6, expected * 1.6, max_misfit=0.3)
    if near is not None:
        spots = spots[np.linalg.norm(spots.pixels - near, axis=1) < spots.radii]
        if not len(spots):
            raise InputError(f"no ball of {diameter_mm:g} mm is at pixel {near[0]:g},{near[1]:g}")
    else:
        spots = spots[_rimmed(image, spots)]
    if len(spots) > 1:
        places = " and ".join(f"{column:.0f},{row:.0f}" for column, row in spots.pixels[:3])
        raise InputError(f"the ball could be at pixel {places}: give --ball-at")
    return _fit_cone(image, camera, spots.pixels[0], spots.radii[0], diameter_mm) if len(spots) else None


def tie_to_balls(views: Sequence[View], balls: Sequence[Ball | None]) -> list[View]:
    """Shift the rough cameras until those that see one ball agree on where it is, and ignore its pixels."""
    centres = np.array([ball.centre for ball in balls if ball])
    tied = []
    for view, ball in zip(views, balls, strict=True):
        if ball and view.camera.uncertainty:
            camera, degrees = view.camera, view.camera.uncertainty.rotation_deg
            shared = centres[np.abs(centres[:, 2] - ball.centre[2]) < SAME_BALL_MM].mean(axis=0)
            depth = camera.depth(ball.centre)
            # A wrong angle swings the anatomy about the ball.
            lever = np.linalg.norm(ball.centre - camera.source - depth * camera.axis)
            spread = float(np.hypot(depth * RADIUS_SD_PX / ball.radius_px, np.radians(degrees) * lever))
            moved = camera.transformed(make_pose(np.eye(3), shared - ball.centre))
            view = replace(
                view,
                camera=replace(moved, uncertainty=CameraUncertainty(degrees, round(spread, 1))),
                ignored=covered(view, camera.project(ball.centre[None]), np.array([ball.radius_px])),
            )
        tied.append(view)
    return tied


def _rimmed(image: np.ndarray, spots: Spots) -> np.ndarray:
    """Which spots have a strong edge all the way round, as a ball has over any anatomy and a femoral head has not."""
    directions = np.exp(1j * np.linspace(0, 2 * np.pi, 48, endpoint=False))

    def ring(fractions: np.ndarray) -> np.ndarray:
        places = (spots.pixels @ [1, 1j])[:, None, None] + np.multiply.outer(
            spots.radii, np.outer(directions, fractions)
        )
        return ndimage.map_coordinates(image, [places.imag, places.real], order=1, mode="nearest").mean(axis=2)

    steps = (ring(np.linspace(0.8, 0.9, 4)) - ring(np.linspace(1.1, 1.2, 4))) * np.sign(spots.contrasts)[:, None]
    weakest, usual = np.quantile(steps, [0.05, 0.5], axis=1)
    return (weakest > 0.35 * usual) & (usual > 0.08 * np.ptp(image))


def _fit_cone(image: np.ndarray, camera: Camera, pixel: np.ndarray, radius: float, diameter_mm: float) -> Ball:
    """Fit the blurred profile of an absorbing sphere, whose visible edge may lie inside its outline."""
    reach = int(1.1 * radius + 6)
    around = pixel.round().astype(int) + np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    offsets = np.linalg.norm(around - pixel, axis=1)
    inside = ((around >= 0) & (around < image.shape[::-1])).all(axis=1)
    around = around[inside & (offsets > 0.5 * radius) & (offsets < reach)]
    around = around[:: 1 + len(around) // 8000]
    rays, greys = camera.rays(around.astype(float)), image[around[:, 1], around[:, 0]].astype(float)
    greys = (greys - greys.mean()) / greys.std()
    turns = np.outer(np.angle((around - pixel) @ [1, 1j]), np.arange(1, 6))
    background = np.column_stack([np.ones(len(around)), np.cos(turns), np.sin(turns)])
    steps = np.arange(0, 2 * reach, 0.05)

    def residuals(values: np.ndarray) -> np.ndarray:
        size, opacity, blur = values[2], np.exp(values[3]), values[4]
        shadow = np.expm1(-opacity * np.sqrt(np.maximum(1 - (steps / size) ** 2, 0))) / np.expm1(-opacity)
        aside = camera.focal_px * np.linalg.norm(np.cross(rays, camera.rays(values[:2])), axis=1)
        cover = np.interp(aside, steps, ndimage.gaussian_filter1d(shadow, blur / 0.05))[:, None]
        design = np.hstack([background * (1 - cover), cover])
        return design @ np.linalg.lstsq(design, greys, rcond=None)[0] - greys

    rim = camera.rays(pixel + radius * np.array([[1, 0], [0, 1]]))
    size = camera.focal_px * np.linalg.norm(np.cross(rim, camera.rays(pixel)), axis=1).mean()
    bounds = [*(pixel - radius), 0.7 * size, -3, 0.3], [*(pixel + radius), 1.3 * size, 4, 6]
    start = np.array([*pixel, size, 1.5, 1])
    fit = least_squares(
        residuals, start, bounds=bounds, diff_step=0.05 / np.maximum(start, 1), loss="soft_l1", f_scale=0.1
    )
    distance = diameter_mm / 2 * camera.focal_px / fit.x[2]
    return Ball(camera.source + distance * camera.rays(fit.x[:2]), float(radius * fit.x[2] / size))

"""Which spot of an image is which bead of the phantom."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from spssm.errors import InputError
from spssm.imaging.calibration.beads import Spots, find_beads
from spssm.imaging.calibration.lattice import index_lattice, overlay
from spssm.imaging.calibration.phantom import Identified, plate_coordinates
from spssm.imaging.calibration.projective import apply_map, fit_maps, nearest_matches
from spssm.imaging.calibration.rods import find_rods, match_rods
from spssm.imaging.distortion import Distortion
from spssm.imaging.radiograph import Run, check_total_pixels, image_files

MAX_SHOTS = 64
PICTURE_SUFFIX = "-residuals.png"


@dataclass(eq=False)
class Shot:
    """An image of a phantom. Change `identified` and calibrate again: the spots are found only once."""

    name: str
    image: np.ndarray
    identified: Identified = field(default_factory=dict)

    @cached_property
    def spots(self) -> Spots:
        return find_beads(self.image)

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    def matched(self, spot_of_bead: np.ndarray) -> np.ndarray:
        """Each bead's pixel, or NaN. The user's word overrides, and a click on a spot means that spot's centre."""
        pixels = np.vstack([self.spots.pixels, [np.nan, np.nan]])[spot_of_bead]
        for bead, click in self.identified.items():
            if not 0 <= bead < len(pixels):
                raise InputError(f"the phantom has beads 1 to {len(pixels)}, not {bead + 1}")
            if click is None:
                pixels[bead] = np.nan
                continue
            if not (np.abs(2 * np.asarray(click) + 1 - self.size) <= self.size).all():
                raise InputError(f"the point given for bead {bead + 1} is outside the image")
            gaps = np.linalg.norm(self.spots.pixels - click, axis=1) - self.spots.radii
            pixel = self.spots.pixels[gaps.argmin()] if (gaps < 3).any() else click
            pixels[(pixels == pixel).all(axis=1)] = np.nan
            pixels[bead] = pixel
        return pixels


class Matcher:
    """What a phantom offers for a first match: a lattice, rods, or nothing but the user's points."""

    def __init__(self, beads: np.ndarray) -> None:
        plate = plate_coordinates(beads)
        self.flat = plate is not None
        self.points = beads if plate is None else plate
        self.rods = np.empty((0, 5), int) if self.flat else find_rods(beads)
        members, nodes = index_lattice(self.points) if self.flat else (np.empty(0), np.empty(0))
        self.nodes = nodes[np.argsort(members)] if len(members) == len(beads) else None

    def match(self, shot: Shot, distortion: Distortion | None = None) -> np.ndarray:
        """Each bead's pixel (N, 2), or NaN."""
        pixels = shot.matched(np.full(len(self.points), -1))
        straighten = distortion.undistort if distortion else np.asarray
        needed, span = 4 if self.flat else 6, max(shot.size)
        spots, given = straighten(shot.spots.pixels), found(pixels)
        if given.sum() >= needed:
            if not self.flat and plate_coordinates(self.points[given]) is not None:
                raise InputError("the identified beads lie in one plane: add two from another part of the phantom")
        elif len(spots) < 6:
            raise InputError(f"no phantom is in the image: it shows {len(spots)} round spots")
        elif self.nodes is not None:
            return shot.matched(self._match_grid(spots, self.nodes))
        elif len(self.rods) < 3:
            raise InputError(
                f"this phantom is not matched automatically: identify {needed} or more beads with --points"
            )
        else:
            beads, seen = match_rods(self.points, self.rods, spots, span)
            if not len(beads):
                raise InputError("fewer than three of the phantom's rods show: identify 6 or more beads with --points")
            pixels[beads] = shot.spots.pixels[seen]

        for tolerance in (0.02, 0.02, 0.015, 0.015, 0.012, 0.012):
            kept = np.flatnonzero(found(pixels))
            if len(kept) < needed:
                break
            ideal = straighten(pixels[kept])
            errors = np.linalg.norm(apply_map(fit_maps(self.points[kept], ideal), self.points[kept]) - ideal, axis=1)
            sound = errors <= max(2.5 * np.median(errors), np.sort(errors)[needed - 1], 0.005 * span)
            expected = apply_map(fit_maps(self.points[kept[sound]], ideal[sound]), self.points)
            pixels = shot.matched(nearest_matches(expected, spots, tolerance * span))
        return pixels

    def _match_grid(self, spots: np.ndarray, plate_nodes: np.ndarray) -> np.ndarray:
        members, nodes = index_lattice(spots)
        if len(members) < min(12, 0.7 * len(plate_nodes)):
            raise InputError(f"the plate is not in the image: only {len(members)} spots lie on a grid")
        node_of_bead = overlay(nodes, spots[members], plate_nodes, self.points)
        if (node_of_bead >= 0).sum() < 0.8 * len(members):
            raise InputError(f"the image shows a grid of {len(members)} spots, which is not the phantom's")
        return np.append(members, -1)[node_of_bead]


def read_shots(paths: Sequence[Path | str], frames: Sequence[int] | None = None) -> list[Shot]:
    """The images, named by their stems. With `frames`, a folder is one run."""
    files = [file for path in paths for file in ([Path(path)] if frames else image_files(path))]
    # An earlier calibration may have left its pictures among the shots.
    files = [file for file in files if not file.name.endswith(PICTURE_SUFFIX)]
    if len(files) > MAX_SHOTS:
        raise InputError(f"a calibration takes at most {MAX_SHOTS} images, not {len(files)}")
    names = [shot_name(file) for file in files]
    if twice := [name for name in names if [other.lower() for other in names].count(name.lower()) > 1]:
        raise InputError(f"two images are named {twice[0]}, so their results would overwrite each other")
    choices = [Run(file).choose(frames) for file in files]
    check_total_pixels(choices)
    return [Shot(name, choice.read()) for name, choice in zip(names, choices, strict=True)]


def shot_name(file: Path) -> str:
    """The stem, unless the suffix is the last number of a DICOM UID."""
    return file.name if file.suffix[1:].isdigit() else file.stem


def found(pixels: np.ndarray) -> np.ndarray:
    return ~np.isnan(pixels[:, 0])

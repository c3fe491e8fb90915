"""Radiographs as grey-value arrays indexed [row, column], from DICOM, PNG, TIFF and JPEG files or folders of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from spssm.errors import InputError
from spssm.imaging.pictures import PICTURE_SUFFIXES, decode_pictures, picture_layout
from spssm.storage import existing_file, staged_file

if TYPE_CHECKING:
    from pydicom.dataset import Dataset

MAX_PIXELS = 50 * 10**6
MAX_TOTAL_PIXELS = 400 * 10**6
"""Of the images of one study or calibration."""
MAX_FRAMES = 10_000
MAX_AVERAGED_FRAMES = 500
MAX_FOLDER_FILES = 5000


class Frame(NamedTuple):
    file: Path
    place: int
    """In the file, counted from 0."""
    size: tuple[int, int]


class Run:
    """The frames of a file or folder. It is listed once, however many views are taken from it."""

    def __init__(self, path: Path | str) -> None:
        self.path, self.header = path, lru_cache(16)(_dicom_header)
        self.frames: list[Frame] = []
        for file in image_files(path):
            count, size = self._layout(file)
            if len(self.frames) + count > MAX_FRAMES:
                raise InputError(f"{path} has more than {MAX_FRAMES} frames")
            if size[0] * size[1] > MAX_PIXELS:
                raise InputError(f"image {file} is {size[0]}×{size[1]}; the limit is {MAX_PIXELS // 10**6} megapixels")
            self.frames += [Frame(file, place, size) for place in range(count)]

    def choose(self, numbers: Sequence[int] | None = None) -> "Choice":
        """The only frame, or those with these numbers, counted from 0."""
        last = len(self.frames) - 1
        if numbers is None and last:
            raise InputError(f"{self.path} has {last + 1} frames: choose one, or several to average, from 0 to {last}")
        numbers = [0] if numbers is None else numbers
        if not 1 <= len(numbers) <= MAX_AVERAGED_FRAMES:
            raise InputError(f"an image is the mean of 1 to {MAX_AVERAGED_FRAMES} frames, not of {len(numbers)}")
        for number in numbers:
            if not isinstance(number, int | np.integer) or not 0 <= number <= last:
                raise InputError(f"{self.path} has frames 0 to {last}, not {number!r:.20}")
        chosen = [self.frames[number] for number in numbers]
        if len({frame.size for frame in chosen}) > 1:
            raise InputError(f"the frames of {self.path} differ in size, so they cannot be averaged")
        return Choice(self, chosen)

    def _layout(self, file: Path) -> tuple[int, tuple[int, int]]:
        if header := self.header(file):
            from spssm.imaging.dicom import frame_count

            return frame_count(header), (header.Columns, header.Rows)
        return picture_layout(file, MAX_FRAMES)


@dataclass(frozen=True, eq=False)
class Choice:
    """The frames of a run that make one image. Nothing is decoded until `read`."""

    run: Run
    frames: list[Frame]

    @property
    def size(self) -> tuple[int, int]:
        return self.frames[0].size

    def read(self) -> np.ndarray:
        """Their mean, as float32."""
        images = self._decoded()
        total = next(images)
        with np.errstate(all="ignore"):
            for image in images:
                total += image
            total /= len(self.frames)
        if not np.isfinite(total).all():
            raise InputError(f"image {self.run.path} has pixels that are not finite")
        return total

    def check_side(self, side: str) -> None:
        """Refuses a DICOM image that says it is of the other limb."""
        for frame in self.frames:
            if header := self.run.header(frame.file):
                from spssm.imaging.dicom import stated_side

                if (stated := stated_side(header, frame.place)) not in (None, side):
                    raise InputError(f"the Laterality tag of {frame.file} says {stated}, but the side given is {side}")

    def _decoded(self) -> Iterator[np.ndarray]:
        for file, frames in groupby(self.frames, lambda frame: frame.file):
            places = [frame.place for frame in frames]
            if header := self.run.header(file):
                from spssm.imaging.dicom_pixels import decode_frame

                yield from (decode_frame(header, place) for place in places)
            else:
                yield from decode_pictures(file, places)


def read_radiograph(path: Path | str, frames: Sequence[int] | None = None) -> np.ndarray:
    """One float32 image: the only frame, or the mean of `frames` (counted from 0). A folder is one run of frames."""
    return Run(path).choose(frames).read()


def check_total_pixels(choices: Iterable[Choice]) -> None:
    total = sum(choice.size[0] * choice.size[1] for choice in choices)
    if total > MAX_TOTAL_PIXELS:
        raise InputError(
            f"the images have {total / 1e6:.0f} megapixels in all; the limit is {MAX_TOTAL_PIXELS // 10**6}"
        )


def parse_frames(text: str) -> list[int]:
    """One frame such as "12", or a range such as "10-14"."""
    match = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", text.strip())
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"frames are a number such as 12 or a range such as 10-14, not {text!r}")
    return list(range(int(match[1]), int(match[2] or match[1]) + 1))


def image_files(path: Path | str) -> list[Path]:
    """The file itself, or the images below a folder: DICOM by series and instance, others by the numbers in names."""
    path = Path(path)
    if not path.is_dir():
        return [existing_file(path, "image")]
    files = []
    for count, file in enumerate(path.rglob("*")):
        if count >= MAX_FOLDER_FILES:
            raise InputError(f"folder {path} holds more than {MAX_FOLDER_FILES} files")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts):
            files.append(file)
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()))
    dicoms = [file for file in files if is_dicom(file)]
    if dicoms:
        from spssm.imaging.dicom import images_in_order

        files = images_in_order(dicoms)
    else:
        files = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    if not files:
        raise InputError(f"folder {path} holds no DICOM, PNG, TIFF or JPEG image")
    return files


def is_dicom(file: Path) -> bool:
    """By content. Old archives omit the preamble and start with a tag of group 2 or 8."""
    with file.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def write_png(path: Path | str, pixels: np.ndarray) -> None:
    """Write uint8 grey or RGB, or uint16 grey."""
    with staged_file(path) as scratch:
        Image.fromarray(pixels).save(scratch, "PNG", compress_level=1)


def _dicom_header(file: Path) -> "Dataset | None":
    if not is_dicom(file):
        return None
    from spssm.imaging.dicom import read_header

    return read_header(file)

"""PNG, TIFF and JPEG files, read by Pillow."""

import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from spssm.errors import InputError
from spssm.imaging.chatter import captured_stderr

PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")
DAMAGE = (OSError, ValueError, TypeError, LookupError, OverflowError, SyntaxError, EOFError, struct.error)
"""What Pillow raises on damaged files."""


def picture_layout(file: Path, most_frames: int) -> tuple[int, tuple[int, int]]:
    """The number of frames, of which one more than `most_frames` are counted, and their width and height."""
    with _opened(file) as picture:
        count, size = 1, picture.size
        if picture.format != "TIFF":  # Only a TIFF does not state its count.
            return getattr(picture, "n_frames", 1), size
        with suppress(EOFError):
            while count <= most_frames:
                picture.seek(count)
                count += 1
        return count, size


def decode_pictures(file: Path, frames: Sequence[int]) -> Iterator[np.ndarray]:
    with _opened(file) as picture:
        size = picture.size
        for frame in frames:
            picture.seek(frame)
            if picture.size != size:
                raise InputError(f"the frames of {file} differ in size")
            if picture.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
                raise InputError(
                    f"image {file} has an orientation tag, so programs disagree on which way up it is: "
                    "save it without, as its camera and masks have it"
                )
            with captured_stderr():
                picture.load()
            yield _grey(picture)


def _grey(picture: Image.Image) -> np.ndarray:
    if picture.mode in ("L", "I", "F") or picture.mode.startswith("I;16"):
        return np.array(picture, np.float32)
    if not picture.has_transparency_data:
        return np.array(picture.convert("L"), np.float32)
    # What is transparent counts as black, so that a mask painted on an empty layer reads as it looks.
    grey, alpha = picture.convert("RGBA").convert("LA").split()
    return np.array(grey, np.float32) * (np.array(alpha) > 0)


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=("PNG", "TIFF", "JPEG", "BMP")) as image,
        ):
            yield image
    except InputError:
        raise
    except Image.UnidentifiedImageError as error:
        raise InputError(f"cannot read image {file}: it is not a whole DICOM, PNG, TIFF or JPEG file") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"image {file} has too many megapixels") from error
    except DAMAGE as error:
        raise InputError(f"cannot read image {file}: {error}") from error

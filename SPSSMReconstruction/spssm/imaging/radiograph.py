"""Radiographs as grey-value arrays indexed [row, column], from DICOM, PNG, TIFF and JPEG files or folders of them."""

import re
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from spssm.errors import InputError
from spssm.storage import existing_file, staged_file

MAX_PIXELS = 50_000_000
MAX_FOLDER_FILES = 5000
PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp")


def read_radiograph(path: Path | str, frames: Sequence[int] | None = None) -> np.ndarray:
    """One float32 image: the only frame, or the mean of `frames` (counted from 0). A folder is one run of frames."""
    chosen = chosen_frames(path, frames)
    by_file: dict[Path, list[int]] = {}
    for file, index in chosen:
        by_file.setdefault(file, []).append(index)
    images = (image for file, indices in by_file.items() for image in _decode(file, indices))
    total = next(images)
    for image in images:
        if image.shape != total.shape:
            raise InputError(f"the frames of {path} differ in size, so they cannot be averaged")
        total += image
    if not np.isfinite(total).all():
        raise InputError(f"image {path} has pixels that are not finite")
    return total / np.float32(len(chosen))


def parse_frames(text: str) -> list[int]:
    """One frame such as "12", or a range such as "10-14"."""
    match = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", text.strip())
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"frames are a number such as 12 or a range such as 10-14, not {text!r}")
    return list(range(int(match[1]), int(match[2] or match[1]) + 1))


def chosen_frames(path: Path | str, frames: Sequence[int] | None) -> list[tuple[Path, int]]:
    """The entries of `frame_sources` that `frames` name."""
    run = frame_sources(path)
    if frames is None and len(run) > 1:
        raise InputError(f"{path} has {len(run)} frames: choose one, or several to average, from 0 to {len(run) - 1}")
    frames = [0] if frames is None else frames
    if not len(frames) or not all(isinstance(frame, int | np.integer) and 0 <= frame < len(run) for frame in frames):
        raise InputError(f"{path} has frames 0 to {len(run) - 1}, not {str(list(frames[:8]))[1:-1] or 'none'}")
    return [run[frame] for frame in frames]


def frame_sources(path: Path | str) -> list[tuple[Path, int]]:
    """For each frame of a file or folder, its file and its index there."""
    return [(file, index) for file in image_files(path) for index in range(_frame_count(file))]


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


def _check_size(width: int, height: int, path: Path) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"image {path} is {width}×{height}; the limit is {MAX_PIXELS // 10**6} megapixels")


def _frame_count(file: Path) -> int:
    if is_dicom(file):
        from spssm.imaging.dicom import frame_count, read_header

        header = read_header(file)
        _check_size(header.Columns, header.Rows, file)
        return frame_count(header)
    with _picture(file) as picture:
        return getattr(picture, "n_frames", 1)


def _decode(file: Path, indices: list[int]) -> Iterator[np.ndarray]:
    if is_dicom(file):
        from spssm.imaging.dicom import decode_frames

        yield from decode_frames(file, indices)
        return
    with _picture(file) as picture:
        for index in indices:
            picture.seek(index)
            _check_size(*picture.size, file)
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
def _picture(file: Path) -> Iterator[Image.Image]:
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
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read image {file}: {error}") from error

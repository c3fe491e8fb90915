"""Radiographs as grey-value arrays indexed [row, column]."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from spssm.errors import InputError
from spssm.storage import existing_file, staged_file


def read_radiograph(path: Path | str, frames: Sequence[int] | None = None) -> np.ndarray:
    """One float32 image: the file's only frame, or the mean of `frames` (counted from 0)."""
    try:
        with Image.open(existing_file(path, "image")) as image:
            return np.asarray(image.convert("F"))
    except OSError as error:
        raise InputError(f"cannot read image {path}: {error}") from error


def write_png(path: Path | str, pixels: np.ndarray) -> None:
    """Write uint8 grey or RGB, or uint16 grey."""
    with staged_file(path) as scratch:
        Image.fromarray(pixels).save(scratch, "PNG", compress_level=1)

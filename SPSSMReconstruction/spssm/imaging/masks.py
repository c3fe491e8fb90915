"""Masks as paint and segmentation programs save them."""

from pathlib import Path

import numpy as np

from spssm.errors import InputError
from spssm.imaging.radiograph import read_radiograph
from spssm.storage import existing_file

MOST_LABELS = 8
WIDEST_BLUR_PX = 3
MOST_OF_BORDER = 0.7
"""A bone leaves the image at a side or two, and never all round."""


def read_mask(path: Path) -> np.ndarray:
    """Where the image is not black. One of two tones that JPEG or a soft brush has blurred is cut halfway."""
    grey = read_radiograph(existing_file(path, "mask"))
    marked = grey[grey > 0]
    if len(np.unique(marked)) > MOST_LABELS:
        tone = np.median(marked[marked > marked.max() / 2])
        mask = grey > tone / 2
        edge_length = np.diff(mask, axis=0).sum() + np.diff(mask, axis=1).sum()
        if (np.abs(marked / tone - 0.5) < 0.35).sum() < WIDEST_BLUR_PX * edge_length:
            return mask
    return grey != 0


def read_bone_mask(path: Path) -> np.ndarray:
    mask = read_mask(path)
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > MOST_OF_BORDER:
        raise InputError(f"mask {path} marks the image's border: it may be inverted, and must be black round the bone")
    return mask

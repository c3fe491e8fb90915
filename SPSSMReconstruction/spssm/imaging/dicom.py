"""The tags of DICOM radiographs, read by pydicom."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import filereader, uid
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.valuerep import DT

from spssm.errors import InputError

MAX_DICOM_BYTES = 2**31
MAX_DEFLATED_BYTES = 2**28
"""A deflated file can only be read whole."""
SIDES = {"L": "left", "R": "right"}


def read_header(file: Path) -> Dataset:
    """The pixels, and other long values, stay in the file until they are asked for."""
    if file.stat().st_size > MAX_DICOM_BYTES:
        raise InputError(f"DICOM file {file} is larger than {MAX_DICOM_BYTES >> 30} GB")
    with readable(file):
        header = pydicom.dcmread(file, defer_size=None if _check_deflated(file) else 2**12, force=True)
        if min(header.get("Rows") or 0, header.get("Columns") or 0, frame_count(header)) < 1:
            raise InputError(f"DICOM file {file} holds no image, or is cut short")
        return header


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def images_in_order(files: list[Path]) -> list[Path]:
    """The files that hold images, so not a DICOMDIR or a dose report, by series and instance number."""
    places = {}
    for file in files:
        with readable(file):
            _check_deflated(file)
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            if "Rows" in header or "Image Storage" in getattr(header.get("SOPClassUID"), "name", ""):
                places[file] = (int(header.get("SeriesNumber") or 0), int(header.get("InstanceNumber") or 0))
    return sorted(places, key=places.__getitem__)


def frame_tag(header: Dataset, frame: int, group: str, keyword: str) -> Any:
    """A tag's value for one frame, or None. Enhanced files keep it in the functional group named `group`."""
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*per_frame[frame : frame + 1], *(header.get("SharedFunctionalGroupsSequence") or [])]
    for holder in [*(item for each in groups for item in each.get(group) or []), header]:
        if holder.get(keyword) not in (None, ""):
            return holder.get(keyword)
    return None


def numbers(value: Any) -> np.ndarray:
    """A tag's values, of which there may be none, one or many."""
    if value in (None, ""):
        return np.empty(0)
    return np.array(list(value) if isinstance(value, MultiValue | list) else [value], float)


def stated_side(header: Dataset, frame: int) -> str | None:
    """None unless the frame is of one limb. The tags of the frame and the image go before that of the series."""
    with readable(header.filename):
        letter = frame_tag(header, frame, "FrameAnatomySequence", "FrameLaterality")
        return SIDES.get(str(letter or header.get("ImageLaterality") or header.get("Laterality")).strip().upper())


def frame_times(header: Dataset) -> np.ndarray:
    """The time of each frame, in seconds since the start of 1970 on the device's clock."""
    count, file = frame_count(header), header.filename
    with readable(file):
        stamps = [
            frame_tag(header, frame, "FrameContentSequence", "FrameAcquisitionDateTime") for frame in range(count)
        ]
        if all(stamps):
            return np.array([_seconds(stamp) for stamp in stamps])
        # PS3.3 C.7.6.5: Frame Delay counts from Content Time.
        kind = "Content" if header.get("ContentTime") else "Acquisition"
        if header.get(f"{kind}Time"):
            start = _seconds(f"{header.get(f'{kind}Date') or '19700101'}{header.get(f'{kind}Time')}")
        elif header.get("AcquisitionDateTime"):
            start = _seconds(header.AcquisitionDateTime)
        else:
            raise InputError(
                f"{file} has no Content Time (0008,0033) or Acquisition Time (0008,0032) to pair frames by"
            )
        steps = numbers(header.get("FrameTimeVector"))
        if len(steps) != count:
            steps = np.append(0, np.full(count - 1, numbers(header.get("FrameTime")).sum()))
        times = start + (numbers(header.get("FrameDelay")).sum() + np.cumsum(steps)) / 1000
        if not (steps[1:] > 0).all() or not np.isfinite(times).all():
            raise InputError(f"{file} has no Frame Time (0018,1063) or Frame Time Vector (0018,1065)")
        return times


@contextmanager
def readable(file: object) -> Iterator[None]:
    """pydicom parses lazily and raises many kinds of error, whose texts may quote the patient's data."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"DICOM file {file} is damaged or cut short ({type(error).__name__})") from error


def write_dataset(file: Path, dataset: Dataset) -> None:
    """Write a standard file in the dataset's own transfer syntax, with pydicom 2 or 3."""
    if pydicom.__version__.startswith("2."):
        syntax = dataset.file_meta.TransferSyntaxUID
        dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax.is_implicit_VR
        dataset.save_as(file, write_like_original=False)
    else:
        dataset.save_as(file, enforce_file_format=True)


def _check_deflated(file: Path) -> bool:
    """Whether the file is deflated, and if so that it is not too large: pydicom would inflate it without limit."""
    with file.open("rb") as stream:
        filereader.read_preamble(stream, force=True)
        meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
            return False
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while piece := stream.read(2**14):
            size += len(inflater.decompress(piece))
            if size > MAX_DEFLATED_BYTES:
                raise InputError(f"DICOM file {file} inflates to more than {MAX_DEFLATED_BYTES >> 20} MB")
        return True


def _seconds(stamp: Any) -> float:
    moment = DT(str(stamp))
    return (datetime.combine(moment.date(), moment.time()) - datetime(1970, 1, 1)).total_seconds()

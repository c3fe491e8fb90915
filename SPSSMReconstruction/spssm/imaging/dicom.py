"""DICOM radiographs: pydicom reads the tags and SimpleITK decodes the pixels."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.multival import MultiValue
from pydicom.valuerep import DT

from spssm.errors import InputError

MAX_DICOM_BYTES = 2**31
MAX_FRAMES = 10_000
PIXEL_TAGS = (
    *("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
)


def read_header(file: Path) -> Dataset:
    with readable(file):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if not header.get("Rows") or not header.get("Columns"):
            raise InputError(f"DICOM file {file} holds no image, or is cut short")
        if not 1 <= frame_count(header) <= MAX_FRAMES:
            raise InputError(f"DICOM file {file} has {frame_count(header)} frames; the limit is {MAX_FRAMES}")
        return header


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def images_in_order(files: list[Path]) -> list[Path]:
    """The files that hold images, so not a DICOMDIR or a dose report, by series and instance number."""
    places = {}
    for file in files:
        with readable(file):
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
    return np.array(
        [] if value in (None, "") else list(value) if isinstance(value, MultiValue | list) else [value], float
    )


def frame_times(file: Path) -> np.ndarray:
    """The time of each frame, in seconds since the start of 1970 on the device's clock."""
    header = read_header(file)
    count = frame_count(header)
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
        if not (steps[1:] > 0).all():
            raise InputError(f"{file} has no Frame Time (0018,1063) or Frame Time Vector (0018,1065)")
        return start + (numbers(header.get("FrameDelay")).sum() + np.cumsum(steps)) / 1000


def decode_frames(file: Path, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Float32 frames in which larger is brighter, as a viewer shows them."""
    if file.stat().st_size > MAX_DICOM_BYTES:
        raise InputError(f"DICOM file {file} is larger than {MAX_DICOM_BYTES >> 30} GB")
    with readable(file):
        dataset = pydicom.dcmread(file, force=True)
        if not dataset.get("PixelData"):
            raise InputError(f"DICOM file {file} has no pixel data, or is cut short")
        syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        stored = _stored_frames(dataset, syntax)
        if len(stored) < frame_count(dataset):
            raise InputError(f"DICOM file {file} is cut short: it holds {len(stored)} of {frame_count(dataset)} frames")
        for index in indices:
            image = _decode(dataset, syntax, bytes(stored[index]), file)
            if dataset.PhotometricInterpretation == "MONOCHROME1":
                image = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - image
            slope, intercept = (
                frame_tag(dataset, index, "PixelValueTransformationSequence", f"Rescale{part}")
                for part in ("Slope", "Intercept")
            )
            yield image * np.float32(slope or 1) + np.float32(intercept or 0)


@contextmanager
def readable(file: Path) -> Iterator[None]:
    """pydicom parses lazily and raises many kinds of error, whose texts may quote the patient's data."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"DICOM file {file} is damaged or cut short ({type(error).__name__})") from error


def _seconds(stamp: Any) -> float:
    return (datetime.combine(DT(str(stamp)).date(), DT(str(stamp)).time()) - datetime(1970, 1, 1)).total_seconds()


def _stored_frames(dataset: Dataset, syntax: uid.UID) -> list[bytes] | list[memoryview]:
    if not syntax.is_compressed:
        samples = 2 if dataset.PhotometricInterpretation == "YBR_FULL_422" else dataset.get("SamplesPerPixel", 1)
        length = dataset.Rows * dataset.Columns * samples * dataset.BitsAllocated // 8
        pixels = memoryview(dataset.PixelData)
        return [pixels[start : start + length] for start in range(0, len(pixels) - length + 1, length)]
    if hasattr(encaps, "generate_frames"):
        return list(encaps.generate_frames(dataset.PixelData, number_of_frames=frame_count(dataset)))
    return list(encaps.generate_pixel_data_frame(dataset.PixelData, frame_count(dataset)))  # pydicom 2


def _decode(dataset: Dataset, syntax: uid.UID, stored: bytes, file: Path) -> np.ndarray:
    """ITK gets a file of this frame's pixels alone: it would decode a whole run, and it rejects a zero spacing."""
    import SimpleITK as sitk

    bare = Dataset()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_deflated else syntax
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = uid.SecondaryCaptureImageStorage
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = "1.2"
    for keyword in PIXEL_TAGS:
        if keyword in dataset:
            bare.add_new(keyword, dataset[keyword].VR, dataset.get(keyword))
    if bare.PhotometricInterpretation in ("MONOCHROME1", "PALETTE COLOR"):
        bare.PhotometricInterpretation = "MONOCHROME2"
    if syntax.is_compressed:
        bare.add_new("PixelData", "OB", encaps.encapsulate([stored]))
        bare["PixelData"].is_undefined_length = True
    else:
        bare.add_new("PixelData", "OW" if dataset.BitsAllocated > 8 else "OB", stored)
    with tempfile.TemporaryDirectory(prefix="spssm-") as scratch:
        write_dataset(Path(scratch) / "frame.dcm", bare)
        image, log = None, Path(scratch) / "log"
        with _stderr_to(log), suppress(RuntimeError):
            image = sitk.ReadImage(str(Path(scratch) / "frame.dcm"), imageIO="GDCMImageIO")
        if image is None or b"premature end" in log.read_bytes():
            raise InputError(f"the pixels of {file} are damaged, or cannot be decoded from {syntax.name}")
    return sitk.GetArrayFromImage(image).reshape(dataset.Rows, dataset.Columns, -1).mean(axis=2, dtype=np.float32)


@contextmanager
def _stderr_to(log: Path) -> Iterator[None]:
    """The JPEG library prints its complaints itself. A windowed program may have no stderr to redirect."""
    with log.open("wb") as stream, ExitStack() as undo:
        with suppress(OSError):
            original = os.dup(2)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, 2)
            os.dup2(stream.fileno(), 2)
        yield


def write_dataset(file: Path, dataset: Dataset) -> None:
    """Write a standard file in the dataset's own transfer syntax, with pydicom 2 or 3."""
    if pydicom.__version__.startswith("2."):
        syntax = dataset.file_meta.TransferSyntaxUID
        dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax.is_implicit_VR
        dataset.save_as(file, write_like_original=False)
    else:
        dataset.save_as(file, enforce_file_format=True)

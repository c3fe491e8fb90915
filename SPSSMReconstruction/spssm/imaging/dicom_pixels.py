"""One frame of a DICOM file as a viewer shows it. SimpleITK decodes it, and the rest of the run stays unread."""

import io
import struct
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from pydicom import encaps, uid
from pydicom.dataset import Dataset, FileMetaDataset

from spssm.errors import InputError
from spssm.imaging.chatter import captured_stderr
from spssm.imaging.dicom import frame_count, frame_tag, numbers, readable, write_dataset

PIXEL_TAGS = (
    *("Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
)
JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
JPEG_2000_START = b"\xff\x4f\xff\x51"


def decode_frame(header: Dataset, frame: int) -> np.ndarray:
    """Float32, in which larger is brighter. Padding, and what a shutter hides, is as dark as the darkest pixel."""
    with readable(header.filename):
        syntax = header.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        stored = _stored_frame(header, syntax, frame)
        if _coded_pixels(syntax, stored) > header.Rows * header.Columns:
            raise InputError(f"the pixels of {header.filename} are damaged: they are more than its header states")
        image = _decoded(header, syntax, stored)
        shown = _not_padding(header, image) & _inside_shutters(header, frame)
        if header.PhotometricInterpretation == "MONOCHROME1":
            image = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - image
        slope, intercept = (
            frame_tag(header, frame, "PixelValueTransformationSequence", f"Rescale{part}")
            for part in ("Slope", "Intercept")
        )
        image = image * np.float32(slope or 1) + np.float32(intercept or 0)
        # Some devices fill the tags of a shutter that is not in use with zeros.
        if shown.sum() > 1:
            image[~shown] = image.min(where=shown, initial=np.inf)
        return image


def _stored_frame(header: Dataset, syntax: uid.UID, frame: int) -> bytes:
    # Unlike a look-up by keyword, values() does not load the pixels.
    pixels = next((element for element in header.values() if element.tag == "PixelData"), None)
    if pixels is None:
        raise InputError(f"DICOM file {header.filename} has no pixel data, or is cut short")
    deferred, count = pixels.value is None, frame_count(header)
    with Path(str(header.filename)).open("rb") if deferred else io.BytesIO(pixels.value) as stream:
        start = pixels.value_tell if deferred else 0
        available = min(stream.seek(0, io.SEEK_END) - start, pixels.length)
        stream.seek(start)
        if not syntax.is_compressed:
            samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.get("SamplesPerPixel", 1)
            length = header.Rows * header.Columns * samples * header.BitsAllocated // 8
            if available < count * length:
                held = available // length
                raise InputError(f"DICOM file {header.filename} is cut short: it holds {held} of {count} frames")
            stream.seek(start + frame * length)
            return stream.read(length)
        if hasattr(encaps, "get_frame"):
            return encaps.get_frame(stream, frame, number_of_frames=count)
        return next(islice(encaps.generate_pixel_data_frame(stream.read(), count), frame, None))  # pydicom 2


def _coded_pixels(syntax: uid.UID, stored: bytes) -> int:
    """How many pixels a JPEG stream of any kind declares, or 0. The decoder makes room for them unchecked."""
    if syntax in uid.JPEG2000TransferSyntaxes:
        right, bottom, left, top = struct.unpack_from(">4I", stored, stored.index(JPEG_2000_START) + 8)
        return (right - left) * (bottom - top)
    at = 2
    while syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes) and (at := stored.find(0xFF, at) + 1):
        if stored[at] in JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">2H", stored, at + 4)
            return height * width
        if stored[at] != 0xFF:  # which is only filling
            at += 1 + int.from_bytes(stored[at + 1 : at + 3])
    return 0


def _decoded(header: Dataset, syntax: uid.UID, stored: bytes) -> np.ndarray:
    """ITK gets a file of this frame's pixels alone: it would decode a whole run, and it rejects a zero spacing."""
    import SimpleITK as sitk

    bare = Dataset()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_deflated else syntax
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = uid.SecondaryCaptureImageStorage
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = "1.2"
    for keyword in PIXEL_TAGS:
        if keyword in header:
            bare.add_new(keyword, header[keyword].VR, header.get(keyword))
    if bare.PhotometricInterpretation in ("MONOCHROME1", "PALETTE COLOR"):
        bare.PhotometricInterpretation = "MONOCHROME2"
    if syntax.is_compressed:
        bare.add_new("PixelData", "OB", encaps.encapsulate([stored]))
        bare["PixelData"].is_undefined_length = True
    else:
        bare.add_new("PixelData", "OW" if header.BitsAllocated > 8 else "OB", stored)
    with tempfile.TemporaryDirectory(prefix="spssm-") as scratch, captured_stderr() as log:
        write_dataset(Path(scratch, "frame.dcm"), bare)
        image = None
        with suppress(RuntimeError):
            image = sitk.ReadImage(str(Path(scratch, "frame.dcm")), imageIO="GDCMImageIO")
        log.seek(0)
        if image is None or b"premature end" in log.read():
            raise InputError(f"the pixels of {header.filename} are damaged, or cannot be decoded from {syntax.name}")
    return sitk.GetArrayViewFromImage(image).reshape(header.Rows, header.Columns, -1).mean(axis=2, dtype=np.float32)


def _not_padding(header: Dataset, stored: np.ndarray) -> np.ndarray:
    """PS3.3 C.7.5.1.1.2: one stored value, or a range of them."""
    ends = np.append(numbers(header.get("PixelPaddingValue")), numbers(header.get("PixelPaddingRangeLimit")))
    return (stored < ends.min(initial=np.inf)) | (stored > ends.max(initial=-np.inf))


def _inside_shutters(header: Dataset, frame: int) -> np.ndarray:
    """PS3.3 C.7.6.11: pixels count from 1, a pair is (row, column), and only what all shapes leave is shown."""

    def place(keyword: str) -> np.ndarray:
        return numbers(frame_tag(header, frame, "FrameDisplayShutterSequence", keyword)) - 1

    shapes = str(frame_tag(header, frame, "FrameDisplayShutterSequence", "ShutterShape"))
    rows, columns = np.ogrid[: header.Rows, : header.Columns]
    inside = np.ones((header.Rows, header.Columns), bool)
    sides = ("LeftVertical", "RightVertical", "UpperHorizontal", "LowerHorizontal")
    edges = np.concatenate([place(f"Shutter{side}Edge") for side in sides])
    if "RECTANGULAR" in shapes and len(edges) == 4:
        inside &= (edges[0] <= columns) & (columns <= edges[1]) & (edges[2] <= rows) & (rows <= edges[3])
    centre, radius = place("CenterOfCircularShutter"), place("RadiusOfCircularShutter") + 1
    if "CIRCULAR" in shapes and len(centre) == 2 and len(radius) == 1:
        inside &= np.hypot(rows - centre[0], columns - centre[1]) <= radius
    corners = place("VerticesOfThePolygonalShutter")
    if "POLYGONAL" in shapes and len(corners) >= 6:
        canvas = Image.new("1", inside.shape[::-1])
        ImageDraw.Draw(canvas).polygon(corners[::-1].tolist(), fill=1)
        inside &= np.asarray(canvas)
    return inside

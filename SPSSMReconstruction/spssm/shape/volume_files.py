"""NRRD, NIfTI and MetaImage volumes. ITK's readers may crash on a damaged one, so call this through `read_isolated`."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

from spssm.errors import InputError

MAX_VOXELS = 2**30
VOLUME_TYPES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha")
_KEYS = ("NRRD_space", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z", "vox_offset", "bitpix")
_BEST_PACKING = 1100
"""No file shrinks by more under deflate."""


def read_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Voxels [k, j, i], and the matrix (4, 4) from (i, j, k, 1) to LPS."""
    import SimpleITK as sitk

    with itk_failures(path):
        header = volume_header(path)
        check_voxel_count(header.GetSize(), path)
        if header.GetDimension() != 3 or header.GetNumberOfComponents() != 1:
            raise InputError(f"{path} is not one grey 3D volume: of a segmentation, export the bone's segment alone")
        with _opened(path) as stream:
            start = stream.read(2**16)
        keys = {key: header.GetMetaData(key) for key in _KEYS if header.HasMetaDataKey(key)}
        _check_space(path, keys, start)
        _check_length(path, header, keys, start)
        return sitk.GetArrayFromImage(header.Execute()), index_to_lps(header)


def volume_header(path: Path | str) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def index_to_lps(header: Any) -> np.ndarray:
    linear = np.reshape(header.GetDirection(), (3, 3)) * header.GetSpacing()
    return np.vstack([np.column_stack([linear, header.GetOrigin()]), (0, 0, 0, 1)])


def check_voxel_count(size: Sequence[int], name: object) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{name} has more than {MAX_VOXELS:,} voxels: crop it to the limb")


@contextmanager
def itk_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        if re.search("allocate memory|bad.alloc", str(error)):
            raise MemoryError from error
        raise InputError(f"{path} is cut short, damaged, or not DICOM, NRRD, NIfTI or MetaImage") from error


def _opened(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _check_space(path: Path, keys: dict[str, str], start: bytes) -> None:
    """Where a file leaves the axes or the unit in doubt, ITK chooses in silence."""
    stated = True
    if start.startswith(b"NRRD"):
        stated = "superior" in keys.get("NRRD_space", "")
        units = re.search(rb"\nspace units:(.*)", start)
        if units and not re.fullmatch(rb'(\s*"(mm|millimet\w+)?")*\s*', units[1]):
            raise InputError(f"{path} states another unit: save it in millimetres")
    elif "srow_x" in keys:
        given = [keys[code] != "0" for code in ("qform_code", "sform_code")]
        stated = any(given)
        sform = np.array([keys[f"srow_{axis}"].split()[:3] for axis in "xyz"], float)
        # ITK does not pass on qfac, the qform's handedness. The header's length, 348, tells the byte order.
        (qfac,) = struct.unpack_from("<f" if start[0] else ">f", start, 76)
        if all(given) and (np.linalg.det(sform) < 0) != (qfac < 0):
            raise InputError(f"{path} states two orientations, qform and sform, that are mirror images of each other")
    if not stated:
        raise InputError(f"{path} does not state its orientation in the patient, so left and right are unknown")


def _check_length(path: Path, header: Any, keys: dict[str, str], start: bytes) -> None:
    """Raises EOFError for a file that is cut short. ITK would first set memory aside, and may then fill in zeros."""
    import SimpleITK as sitk

    voxels = math.prod(header.GetSize())
    length = voxels * sitk.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()
    if "vox_offset" in keys:
        with _opened(path) as stream:
            stream.seek(int(float(keys["vox_offset"])) + voxels * int(keys["bitpix"]) // 8 - 1)
            # Asking for more than is left makes gzip verify its checksum.
            whole = bool(stream.read(2))
    elif local := re.search(rb"ElementDataFile *= *LOCAL\r?\n", start, re.IGNORECASE):
        data = memoryview(path.read_bytes())[local.end() :]
        if re.search(rb"CompressedData *= *[Tt1]", start[: local.start()]):
            unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
            whole = len(unpacker.decompress(data, length + 1)) == length and unpacker.eof
        else:
            whole = len(data) >= length
    else:
        is_apart = bool(re.search(rb"\n(data ?file:|ElementDataFile)", start))
        whole = is_apart or _BEST_PACKING * path.stat().st_size >= length
    if not whole:
        raise EOFError

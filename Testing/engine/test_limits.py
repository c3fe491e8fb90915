"""Input past a limit is refused by a process that has little memory and time."""

import base64
import gzip
import json
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

from spssm.storage import write_archive
from support import REPOSITORY

pytest.importorskip("resource")

CAPPED_READER = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
from pathlib import Path
from spssm import InputError, build_model, read_model, read_study, read_surface
from spssm.imaging.ct import read_ct
from spssm.shape.model_files import read_partition

readers = {"surface": read_surface, "ct": read_ct, "model": read_model, "partition": read_partition,
           "study": read_study, "training": lambda folder: build_model([folder])}
refusals = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        readers[path.name.split()[0]](path)
    except InputError as error:
        refusals[path.name] = str(error)
print(json.dumps(refusals))
"""
NRRD = "NRRD0004\ntype: short\ndimension: 3\nspace: LPS\nsizes: {}\nendian: little\nencoding: gzip\n"
NRRD += "space directions: (1,0,0) (0,1,0) (0,0,1)\n\n"
VTP = '<VTKFile type="PolyData" compressor="vtkZLibDataCompressor"><PolyData><Piece NumberOfPoints="{}">{}'


def holding(content):
    return lambda path: path.write_bytes(content.encode() if isinstance(content, str) else content)


def of_length(length, start=b""):
    def write(path):
        with path.open("wb") as stream:
            stream.write(start)
            stream.truncate(length)

    return write


def with_files(count):
    def write(path):
        path.mkdir()
        for number in range(count):
            (path / f"{number}.ply").touch()

    return write


def zip_of_two_gigabytes(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("modes.npy", "")
        archive.getinfo("modes.npy").file_size = 2**31 - 1


def zip_of_a_huge_array(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("modes.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})


def nifti_of_size(*size):
    def write(path):
        sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkInt16), path)
        content = gzip.decompress(path.read_bytes())
        path.write_bytes(gzip.compress(content[:42] + struct.pack("<3h", *size) + content[48:]))

    return write


def chessboard(path):
    sitk.WriteImage(sitk.GetImageFromArray(np.indices((100, 100, 100), np.uint8).sum(axis=0, dtype=np.uint8) % 2), path)


def archive(kind, header=None, **arrays):
    return lambda path: write_archive(path, kind, 1, header or {}, TETRAHEDRON | arrays)


TETRAHEDRON = {"vertices": 10 * np.eye(4, 3), "triangles": np.array([[0, 1, 2], [1, 0, 3], [2, 1, 3], [0, 2, 3]])}
MODEL = {"bone": None, "side": None, "landmarks": {}, "partitions": {}}
SEGMENTS = [{"name": number, "color": [1, 1, 1], "moves": True, "blend_mm": 0} for number in range(33)]
PACKED = base64.b64encode(struct.pack("<6I", 2**20, 2**15, 0, 0, 0, 0)).decode()
CASES = {
    "surface long.obj": (of_length(2**30 + 1), "larger than 1024 MB"),
    "surface faces.obj": (holding(b"\nf 1 2 3" * 5_000_001), "5,000,000 triangles"),
    "surface corners.obj": (holding("v 0 0 0\nv 9 0 0\nv 0 9 0\nf" + " 1 2 3" * 2000 + "\n"), "5,000 corners"),
    "surface faces.stl": (of_length(251 * 10**6, struct.pack("<80xI", 5_000_001)), "5,000,000 triangles"),
    "surface claims.stl": (holding(bytes(80) + b"\xff" * 104), "cut short"),
    "surface claims.ply": (holding("ply\nelement vertex 2000000000\nproperty float x\nend_header\n"), "cut short"),
    "surface claims.vtk": (holding("# vtk DataFile Version 4.2\nPOINTS 2000000000 float\n"), "15,000,000 vertices"),
    "surface claims.vtp": (holding(VTP.format(2 * 10**9, "")), "15,000,000 vertices"),
    "surface packed.vtp": (holding(VTP.format(4, f'<DataArray format="binary">{PACKED}')), "unpacks to more"),
    "surface voxels.nrrd": (holding(NRRD.format("2000 2000 2000")), "voxels"),
    "surface noise.mha": (chessboard, "5,000,000 triangles"),
    "ct voxels.nii.gz": (nifti_of_size(2000, 2000, 2000), "voxels"),
    "ct claims.nii.gz": (nifti_of_size(1000, 1000, 1000), "cut short"),
    "ct claims.nrrd": (holding(NRRD.format("1000 1000 1000")), "cut short"),
    "model packed.npz": (zip_of_two_gigabytes, "unpacks to more"),
    "model claims.npz": (zip_of_a_huge_array, "not a readable model"),
    "partition mesh.npz": (archive("partition", vertices=np.eye(200_001, 3)), "200,000 vertices"),
    "partition segments.npz": (archive("partition", {"segments": SEGMENTS}, labels=np.zeros(4)), "1 to 32 segments"),
    "model modes.npz": (archive("model", MODEL, labels=[], modes=np.zeros(1001), deviations=[]), "1 to 1,000 modes"),
    "study long.json": (of_length(51 * 2**20), "larger than 50 MB"),
    "study nested.json": (holding('{"views":' + "[" * 40 + "]" * 40 + "}"), "nested more than 32"),
    "study endless.json": (holding("[" * 10**6), "nested more than 32"),
    "training surfaces": (with_files(1001), "2 to 1000 surfaces"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (write, _) in CASES.items():
        write(folder / name)
    command = [sys.executable, "-c", CAPPED_READER, folder]
    ended = subprocess.run(command, cwd=REPOSITORY / "SPSSMReconstruction", capture_output=True, timeout=300)
    assert ended.stderr == b""
    return json.loads(ended.stdout)


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_within_half_a_gigabyte(refusals, name):
    assert CASES[name][1] in refusals[name]

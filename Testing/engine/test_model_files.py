import json
import time

import numpy as np
import pytest

from spssm.errors import InputError
from spssm.shape.model import ShapeModel
from spssm.shape.model_files import read_model, read_partition, write_model, write_partition
from spssm.shape.partition import Partition
from support.surfaces import ball

MEAN = ball()
MODE = MEAN.normals[None] / np.sqrt(len(MEAN.vertices))
MODEL = ShapeModel(MEAN, MODE, np.ones(1), "femur", "left", {"top": np.zeros(1, int)}, {"all": Partition.whole(MEAN)})
SEGMENT = {"name": "all", "color": [1, 1, 1], "moves": True, "blend_mm": 16}


def rewritten(file, header=None, **changes):
    with np.load(file) as content:
        arrays = {name: changes.get(name, np.copy)(array) for name, array in content.items()}
    arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | (header or {}))
    np.savez(file, **arrays)
    return file


@pytest.fixture
def file(tmp_path):
    write_model(tmp_path / "model.npz", MODEL)
    return tmp_path / "model.npz"


def test_a_model_is_written_with_the_same_bytes_at_any_time(file, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)
    write_model(tmp_path / "again.npz", read_model(file))
    assert (tmp_path / "again.npz").read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "spssm partition"}, "not a model"),
        ({"side": "Links"}, "left or right"),
        ({"side": None}, "left or right"),
        ({"landmarks": {"top": []}}, "no vertices"),
        ({"landmarks": {"top": [-1]}}, "lacks"),
        ({"partitions": {}}, "damaged"),
        ({"partitions": {"all": [SEGMENT | {"blend_mm": float("nan")}]}}, "blend band"),
        ({"partitions": {"all": [SEGMENT | {"blend_mm": 10**400}]}}, "damaged"),
        ({"partitions": {"all": [SEGMENT | {"color": [255, 0, 0]}]}}, "0 to 1"),
    ],
)
def test_a_header_that_contradicts_the_model_is_refused(file, header, cause):
    with pytest.raises(InputError, match=cause):
        read_model(rewritten(file, header))


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("vertices", lambda array: array / 1000, "millimetres"),
        ("vertices", lambda array: -array, "inside out"),
        ("vertices", lambda array: array * np.nan, "not valid"),
        ("vertices", lambda array: array.astype(complex), "not numbers"),
        ("triangles", lambda array: array[:100], "not valid"),
        ("modes", lambda array: array[:, 1:], "do not match"),
        ("modes", lambda array: array * 3, "length one"),
        ("modes", lambda array: array.astype(float) * 1e300, "damaged"),
        ("deviations", lambda array: -array, "out of range"),
        ("labels", lambda array: array + 1, "every vertex"),
    ],
)
def test_arrays_that_disagree_are_refused(file, name, change, cause):
    with pytest.raises(InputError, match=cause):
        read_model(rewritten(file, **{name: change}))


def test_a_partition_with_labels_of_another_type_reads_the_same(tmp_path):
    write_partition(tmp_path / "partition.npz", Partition.whole(MEAN))
    labels = read_partition(rewritten(tmp_path / "partition.npz", labels=np.float64)).labels
    assert labels.dtype == np.uint8 and not labels.any()

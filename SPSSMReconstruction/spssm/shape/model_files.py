"""Shape models and partitions on disk, and the shipped models."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from spssm.errors import InputError
from spssm.shape.model import BONES, ShapeModel
from spssm.shape.partition import Partition, Segment
from spssm.shape.surface import Surface
from spssm.storage import read_archive, write_archive

MODEL_VERSION = 1
PARTITION_VERSION = 1
SHIPPED_FOLDER = Path(__file__).parents[1] / "models"


def write_model(path: Path | str, model: ShapeModel) -> None:
    header = {
        "bone": model.bone,
        "side": model.side,
        "notice": model.notice,
        "landmarks": {name: indices.tolist() for name, indices in model.landmarks.items()},
        "partitions": {name: list(map(asdict, partition.segments)) for name, partition in model.partitions.items()},
    }
    arrays = {
        **_mesh_arrays(model.mean),
        "modes": model.modes.astype(np.float32),
        "deviations": model.deviations,
        "cap": model.cap,
        "labels": np.array([partition.labels for partition in model.partitions.values()], np.uint8),
    }
    write_archive(path, "model", MODEL_VERSION, header, arrays)


def read_model(path: Path | str) -> ShapeModel:
    header, arrays = read_archive(path, "model", MODEL_VERSION)
    with _damage_named(path):
        mean, modes, deviations = _mesh(arrays), arrays["modes"], arrays["deviations"]
        if modes.shape != (len(deviations), *mean.vertices.shape):
            raise ValueError("its modes do not match its mesh")
        if not (np.isfinite(modes).all() and np.isfinite(deviations).all() and (deviations > 0).all()):
            raise ValueError("its modes are not finite")
        vertex_indices = np.arange(len(mean.vertices))
        labelled = zip(header["partitions"].items(), arrays["labels"], strict=True)
        return ShapeModel(
            mean,
            modes,
            deviations,
            bone=header["bone"],
            side=header["side"],
            landmarks={name: vertex_indices[indices] for name, indices in header["landmarks"].items()},
            partitions={name: Partition(mean, labels, _segments(segments)) for (name, segments), labels in labelled},
            cap=vertex_indices[arrays["cap"]],
            notice=header["notice"],
        )


@cache
def shipped_model(bone: str) -> ShapeModel:
    """The left femur or tibia that comes with the package."""
    if bone not in BONES:
        raise InputError(f"no model is shipped for {bone!r}, only for {' and '.join(BONES)}")
    return read_model(SHIPPED_FOLDER / f"{bone}.npz")


def write_partition(path: Path | str, partition: Partition) -> None:
    arrays = {**_mesh_arrays(partition.surface), "labels": partition.labels.astype(np.uint8)}
    write_archive(path, "partition", PARTITION_VERSION, {"segments": list(map(asdict, partition.segments))}, arrays)


def read_partition(path: Path | str) -> Partition:
    header, arrays = read_archive(path, "partition", PARTITION_VERSION)
    with _damage_named(path):
        return Partition(_mesh(arrays), arrays["labels"], _segments(header["segments"]))


def _mesh_arrays(surface: Surface) -> dict[str, np.ndarray]:
    return {"vertices": surface.vertices.astype(np.float32), "triangles": surface.triangles.astype(np.int32)}


def _mesh(arrays: dict[str, np.ndarray]) -> Surface:
    vertices, triangles = arrays["vertices"].astype(float), arrays["triangles"].astype(np.int64)
    shaped = vertices.shape[1:] == triangles.shape[1:] == (3,)
    if not (shaped and np.isfinite(vertices).all() and 0 <= triangles.min() <= triangles.max() < len(vertices)):
        raise ValueError("its mesh is not valid")
    return Surface(vertices, triangles)


def _segments(entries: list[dict[str, Any]]) -> tuple[Segment, ...]:
    def segment(name: str, color: list[float], moves: bool, blend_mm: float) -> Segment:
        red, green, blue = map(float, color)
        return Segment(str(name), (red, green, blue), bool(moves), float(blend_mm))

    return tuple(segment(**entry) for entry in entries)


@contextmanager
def _damage_named(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error

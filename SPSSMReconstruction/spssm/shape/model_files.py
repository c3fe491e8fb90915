"""Shape models and partitions on disk, and the shipped models."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from spssm.errors import InputError, about
from spssm.shape.model import BONES, SIDES, ShapeModel
from spssm.shape.partition import Partition, Segment
from spssm.shape.repair import MAX_EXTENT_MM, MIN_EXTENT_MM
from spssm.shape.surface import Surface
from spssm.storage import read_archive, write_archive

MODEL_VERSION = 1
PARTITION_VERSION = 1
MAX_MODEL_VERTICES = 200_000
MAX_MODES = 1000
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
        mean, bone, side = _mesh(arrays), header["bone"], header["side"]
        if (bone, side) != (None, None) and not (bone in BONES and side in SIDES):
            raise ValueError(f"it is of a {side!r} {bone!r}, not of a left or right femur or tibia")
        landmarks = {name: _indices(np.array(indices), mean) for name, indices in header["landmarks"].items()}
        if not all(map(len, landmarks.values())):
            raise ValueError("a landmark has no vertices")
        labelled = zip(header["partitions"].items(), arrays["labels"], strict=True)
        return ShapeModel(
            mean,
            *_modes(arrays, mean),
            bone=bone,
            side=side,
            landmarks=landmarks,
            partitions={name: _partition(mean, labels, segments) for (name, segments), labels in labelled},
            cap=_indices(arrays["cap"], mean),
            notice=str(header["notice"]),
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
        return _partition(_mesh(arrays), arrays["labels"], header["segments"])


def _mesh_arrays(surface: Surface) -> dict[str, np.ndarray]:
    return {"vertices": surface.vertices.astype(np.float32), "triangles": surface.triangles.astype(np.int32)}


def _mesh(arrays: dict[str, np.ndarray]) -> Surface:
    vertices, triangles = arrays["vertices"], arrays["triangles"]
    if len(vertices) > MAX_MODEL_VERTICES or len(triangles) > 2 * MAX_MODEL_VERTICES:
        raise InputError(f"it has more than {MAX_MODEL_VERTICES:,} vertices, or twice as many triangles")
    shaped = vertices.shape[1:] == triangles.shape[1:] == (3,)
    if not (shaped and np.isfinite(vertices).all() and np.array_equal(np.unique(triangles), np.arange(len(vertices)))):
        raise ValueError("its mesh is not valid")
    surface = Surface(vertices.astype(float), triangles.astype(np.int64))
    if not (MIN_EXTENT_MM <= np.ptp(surface.vertices, axis=0).max() <= MAX_EXTENT_MM and surface.volume > 0):
        raise ValueError("its mesh is not in millimetres, or is inside out")
    return surface


def _modes(arrays: dict[str, np.ndarray], mean: Surface) -> tuple[np.ndarray, np.ndarray]:
    modes, deviations = arrays["modes"], arrays["deviations"].astype(float)
    if not 1 <= len(modes) <= MAX_MODES:
        raise InputError(f"a model has 1 to {MAX_MODES:,} modes, not {len(modes):,}")
    if modes.shape != (*deviations.shape, *mean.vertices.shape) or deviations.ndim != 1:
        raise ValueError("its modes do not match its mesh")
    modes = modes.astype(np.float32, copy=False)
    if not np.allclose(np.einsum("kvd,kvd->k", modes, modes), 1, atol=0.01):
        raise ValueError("its modes are not of length one")
    if not ((deviations > 0) & (deviations < MAX_EXTENT_MM * np.sqrt(len(mean.vertices)))).all():
        raise ValueError("its standard deviations are out of range")
    return modes, deviations


def _indices(indices: np.ndarray, mean: Surface) -> np.ndarray:
    if indices.ndim != 1 or not np.isin(indices, np.arange(len(mean.vertices))).all():
        raise ValueError("it names vertices that its mesh lacks")
    return indices.astype(int)


def _partition(surface: Surface, labels: np.ndarray, entries: list[dict[str, Any]]) -> Partition:
    def segment(name: str, color: list[float], moves: bool, blend_mm: float) -> Segment:
        red, green, blue = map(float, color)
        return Segment(str(name), (red, green, blue), bool(moves), float(blend_mm))

    partition = Partition(surface, labels, tuple(segment(**entry) for entry in entries))
    return replace(partition, labels=labels.astype(np.uint8))


@contextmanager
def _damage_named(path: Path | str) -> Iterator[None]:
    try:
        with about(path), np.errstate(over="raise"):
            yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged: {error}") from error

"""Engine files kept inside the scene, so that a saved scene needs nothing else."""

import base64
import hashlib
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import slicer

from spssm.errors import InputError
from spssm.shape.model import BONES, ShapeModel
from spssm.shape.model_files import SHIPPED_FOLDER, read_model, shipped_model, write_model

MODEL_ATTRIBUTE = "SPSSM.Model"
"""On a stored shape model: its bone."""
DIGEST_ATTRIBUTE = "SPSSM.Digest"
MODEL_ROLE = "SPSSMShapeModel"
"""How a fit or a partition refers to its stored model."""


def store_bytes(node: slicer.vtkMRMLTextNode, content: bytes) -> None:
    node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
    node.SetText(base64.b64encode(content).decode("ascii"))


def stored_bytes(node: slicer.vtkMRMLTextNode) -> bytes:
    try:
        return base64.b64decode(node.GetText())
    except ValueError as error:
        raise InputError(f"the scene's copy of {node.GetName()} is damaged") from error


def file_bytes(write: Callable[[Path], object], name: str = "file") -> bytes:
    """What an engine writer puts in a file."""
    with tempfile.TemporaryDirectory(prefix="spssm-") as folder:
        write(Path(folder, name))
        return Path(folder, name).read_bytes()


def store_model(scene: slicer.vtkMRMLScene, model: ShapeModel, name: str) -> slicer.vtkMRMLTextNode:
    """The node that holds this model. One that holds it already is reused."""
    parts = [model.mean.vertices, model.modes, model.deviations, *(each.labels for each in model.partitions.values())]
    digest = hashlib.sha256(b"".join(part.astype("float32").tobytes() for part in parts)).hexdigest()
    for node in scene.GetNodes():
        if node.GetAttribute(DIGEST_ATTRIBUTE) == digest:
            return node
    node = slicer.vtkMRMLTextNode()
    node.SetName(scene.GenerateUniqueName(name))
    node.SetAttribute(MODEL_ATTRIBUTE, str(model.bone))
    node.SetAttribute(DIGEST_ATTRIBUTE, digest)
    if model.bone in BONES and model is shipped_model(model.bone):  # Its file spares a long compression.
        store_bytes(node, (SHIPPED_FOLDER / f"{model.bone}.npz").read_bytes())
    else:
        store_bytes(node, file_bytes(lambda path: write_model(path, model)))
    return scene.AddNode(node)


def stored_model(node: slicer.vtkMRMLTextNode) -> ShapeModel:
    try:
        return _model_in(node.GetText())
    except ValueError as error:
        raise InputError(f"the scene's copy of {node.GetName()} is damaged") from error


@lru_cache(maxsize=4)
def _model_in(text: str) -> ShapeModel:
    with tempfile.TemporaryDirectory(prefix="spssm-") as folder:
        Path(folder, "file").write_bytes(base64.b64decode(text))
        return read_model(Path(folder, "file"))

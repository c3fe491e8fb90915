"""Engine files kept inside the scene, so that a saved scene needs nothing else."""

import base64
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import slicer

from spssm.errors import InputError
from spssm.shape.model import ShapeModel
from spssm.shape.model_files import read_model, write_model

MODEL_ATTRIBUTE = "SPSSM.Model"
"""On a stored shape model: its bone."""
DIGEST_ATTRIBUTE = "SPSSM.Digest"

Content = TypeVar("Content")


def store_bytes(node: slicer.vtkMRMLTextNode, content: bytes) -> None:
    node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
    node.SetText(base64.b64encode(content).decode("ascii"))


def stored_bytes(node: slicer.vtkMRMLTextNode) -> bytes:
    try:
        return base64.b64decode(node.GetText())
    except ValueError as error:
        raise InputError(f"the scene's copy of {node.GetName()} is damaged") from error


def file_bytes(write: Callable[[Path], object]) -> bytes:
    """What an engine writer puts in a file."""
    with tempfile.TemporaryDirectory(prefix="spssm-") as folder:
        write(Path(folder, "file"))
        return Path(folder, "file").read_bytes()


def read_stored(node: slicer.vtkMRMLTextNode, read: Callable[[Path], Content]) -> Content:
    """What an engine reader makes of the stored file."""
    with tempfile.TemporaryDirectory(prefix="spssm-") as folder:
        Path(folder, "file").write_bytes(stored_bytes(node))
        try:
            return read(Path(folder, "file"))
        except InputError as error:
            raise InputError(f"the scene's copy of {node.GetName()} is damaged") from error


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
    store_bytes(node, file_bytes(lambda path: write_model(path, model)))
    return scene.AddNode(node)


def stored_model(node: slicer.vtkMRMLTextNode) -> ShapeModel:
    return read_stored(node, read_model)

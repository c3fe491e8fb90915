"""A partition in the scene: a model node of the mean bone, which refers to the shape model that it was painted on.

The painting is in an attribute, so it survives whichever mesh format the node is saved in.
"""

import base64
import json
import zlib

import numpy as np
import slicer

from spssm.errors import InputError
from spssm.shape.editing.draft import Draft, DraftSegment
from spssm.shape.model import ShapeModel
from spssm.shape.partition import Partition
from spssm.shape.surface import Surface
from spssm.storage import check_version
from SPSSMReconstructionLib.frames import write_surface_node
from SPSSMReconstructionLib.stored_files import MODEL_ROLE, store_model, stored_model

PARTITION_ATTRIBUTE = "SPSSM.Partition"
VERSION = 1


def add_partition_node(
    scene: slicer.vtkMRMLScene, model: ShapeModel, partition: Partition, name: str
) -> slicer.vtkMRMLModelNode:
    node = slicer.vtkMRMLModelNode()
    node.SetName(scene.GenerateUniqueName(name))
    # Before it joins the scene, where selectors look for the attribute.
    write_draft(node, Draft.of(partition))
    write_surface_node(node, model.mean)
    stored = store_model(scene, model, f"{model.bone or 'bone'} shape model")
    scene.AddNode(node)
    node.SetNodeReferenceID(MODEL_ROLE, stored.GetID())
    node.CreateDefaultDisplayNodes()
    return node


def read_model_node(node: slicer.vtkMRMLModelNode) -> ShapeModel:
    """The shape model that the partition was painted on."""
    stored = node.GetNodeReference(MODEL_ROLE)
    if stored is None:
        raise InputError(f"the shape model that {node.GetName()} was painted on is no longer in the scene")
    return stored_model(stored)


def read_partition_node(node: slicer.vtkMRMLModelNode) -> Partition:
    return read_draft(node, read_model_node(node).mean).partition


def read_draft(node: slicer.vtkMRMLModelNode, mean: Surface) -> Draft:
    try:
        content = dict(json.loads(node.GetAttribute(PARTITION_ATTRIBUTE)))
        check_version(content, VERSION, "it")
        labels = np.frombuffer(zlib.decompress(base64.b64decode(content["labels"])), np.uint8)
        segments = tuple(DraftSegment(**entry | {"color": tuple(entry["color"])}) for entry in content["segments"])
        Partition(mean, labels, segments)
    except (LookupError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"the partition {node.GetName()} is not readable: {error}") from error
    return Draft(mean, labels, segments)


def write_draft(node: slicer.vtkMRMLModelNode, draft: Draft) -> None:
    labels = base64.b64encode(zlib.compress(draft.labels.tobytes())).decode("ascii")
    content = {"version": VERSION, "segments": list(map(vars, draft.segments)), "labels": labels}
    node.SetAttribute(PARTITION_ATTRIBUTE, json.dumps(content))

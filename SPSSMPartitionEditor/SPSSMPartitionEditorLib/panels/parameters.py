"""The editor's settings, which are saved with the scene."""

from typing import TYPE_CHECKING, Annotated

from slicer import vtkMRMLModelNode, vtkMRMLScriptedModuleNode
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from spssm.shape.editing.brush import MAX_RADIUS_MM, MIN_RADIUS_MM


@parameterNodeWrapper
class Parameters:
    if TYPE_CHECKING:  # The decorator adds it.

        def __init__(self, node: vtkMRMLScriptedModuleNode) -> None: ...

    partition: vtkMRMLModelNode
    brushRadiusMm: Annotated[float, WithinRange(MIN_RADIUS_MM, MAX_RADIUS_MM)] = 8.0
    connectedOnly: bool = True
    smoothingMm: Annotated[float, WithinRange(2, 20)] = 6.0
    islandCm2: Annotated[float, WithinRange(0.5, 50)] = 5.0
    showBlend: bool = False

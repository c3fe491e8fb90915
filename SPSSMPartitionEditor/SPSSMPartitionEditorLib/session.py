"""One partition node under edit: its history, the chosen segment and tool, and the preview."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import slicer

from spssm.shape.editing.brush import Brush
from spssm.shape.editing.draft import Draft
from spssm.shape.editing.history import History
from spssm.shape.editing.lines import level_lines, outline
from spssm.shape.editing.preview import Preview
from spssm.shape.partition import Partition
from SPSSMPartitionEditorLib.canvas import Canvas, segment_colors
from SPSSMPartitionEditorLib.partition_node import read_draft, read_model_node, write_draft

if TYPE_CHECKING:
    from SPSSMPartitionEditorLib.tools import Tool

BAND_LEVELS = (0.02, 0.98)


class Session:
    """Between `open` and `close` it draws lines on its node. Its history outlives both."""

    def __init__(self, node: slicer.vtkMRMLModelNode) -> None:
        self.node, self.model = node, read_model_node(node)
        self.history = History(read_draft(node, self.model.mean))
        self.on_file: Partition | None = None
        """What was last saved or loaded."""
        self.tool: Tool | None = None
        self.preview: Preview | None = None
        self.radius_mm, self.shows_blend = 8.0, False
        self.changed: Callable[[], None] = lambda: None
        self._selected = self.draft.names[0], 0
        self.canvas = Canvas(node, self.model.mean)

    def open(self) -> None:
        self.history.record(read_draft(self.node, self.model.mean))
        self.canvas.open()
        self.refresh()

    def close(self) -> None:
        self.canvas.close()
        self.end_preview()
        self.use(None)

    @property
    def draft(self) -> Draft:
        return self.history.draft

    @cached_property
    def brush(self) -> Brush:
        return Brush(self.model.mean)

    @property
    def selected(self) -> int:
        """The segment that tools paint with. It follows its name, or else its row, through edits."""
        name, row = self._selected
        return self.draft.names.index(name) if name in self.draft.names else min(row, len(self.draft.segments) - 1)

    @property
    def is_painted(self) -> bool:
        """Whether it is the user's own work, and no preset."""
        plain = Partition.whole(self.model.mean), *self.model.partitions.values()
        return not any(map(self.draft.holds, plain))

    @property
    def is_unsaved(self) -> bool:
        return self.is_painted and not (self.on_file and self.draft.holds(self.on_file))

    def select(self, index: int) -> None:
        self._selected = self.draft.names[index], index
        self.refresh()

    def use(self, tool: "Tool | None") -> None:
        previous, self.tool = self.tool, tool
        if previous:
            previous.close()
        self.refresh()

    def edit(self, draft: Draft) -> None:
        self.history.record(draft)
        self.refresh()

    def undo(self) -> None:
        self.history.undo()
        self.refresh()

    def redo(self) -> None:
        self.history.redo()
        self.refresh()

    def stroke(self, vertices: np.ndarray, targets: np.ndarray | int, gesture: object) -> None:
        """The quick path of a brush move. `refresh` does the rest when the stroke ends."""
        before = self.draft
        self.history.record(before.assigned(vertices, targets), gesture)
        changed = vertices[before.labels[vertices] != self.draft.labels[vertices]]
        if len(changed):
            self.canvas.color(changed, segment_colors(before)[self.draft.labels[changed]])
            self.canvas.draw("outline", [])

    def set_mode(self, segment: int | None, mode: int, coefficient: float) -> None:
        """Preview a mode of one segment, or of the whole bone."""
        self.preview = self.preview or Preview(self.model, self.draft.partition)
        self.preview.set(segment, mode, coefficient)
        self.canvas.reshape(self.preview.vertices)
        self._draw_outline()

    def end_preview(self) -> None:
        if self.preview:
            self.preview = None
            self.canvas.reshape(self.model.mean.vertices)
            self._draw_outline()

    def refresh(self) -> None:
        """Bring the node, the view and the panels up to date."""
        draft, selected = self.draft, self.selected
        self._selected = draft.names[selected], selected
        write_draft(self.node, draft)
        if self.preview and self.preview.partition is not draft.partition:
            self.end_preview()
        if self.shows_blend:
            weights = draft.partition.blend_weights()
            self._colors = weights @ segment_colors(draft)
            self._outline = [level_lines(draft.surface.triangles, weights[:, selected], at) for at in BAND_LEVELS]
        else:
            self._colors = segment_colors(draft)[draft.labels]
            self._outline = [outline(draft.surface, draft.labels == selected)]
        self.show_region()
        self._draw_outline()
        self.changed()

    def show_region(self) -> None:
        """Tint what the tool would give to the selected segment."""
        colors, draft, region = self._colors.copy(), self.draft, self.tool.region if self.tool else None
        if region is not None:
            region = region & (draft.assigned(region, self.selected).labels == self.selected)
            colors[region] = 0.55 * segment_colors(draft)[self.selected] + 0.45 * 255
        self.canvas.draw("region", [] if region is None else [outline(draft.surface, region)], (1.0, 1.0, 1.0))
        self.canvas.color(slice(None), colors)

    def _draw_outline(self) -> None:
        self.canvas.draw("outline", [] if self.draft.segments[self.selected].hidden else self._outline)

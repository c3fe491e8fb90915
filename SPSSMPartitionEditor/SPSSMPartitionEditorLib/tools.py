"""What the mouse does with each tool. Rays are in world RAS, and None once the mouse has left the view."""

import numpy as np

from spssm.errors import InputError
from spssm.shape.distance import SurfacePoints
from spssm.shape.editing.brush import MAX_RADIUS_MM, MIN_RADIUS_MM
from spssm.shape.editing.regions import connected_part
from SPSSMPartitionEditorLib.session import Session

CURSOR_COLOR = (1.0, 1.0, 0.1)
RADIUS_STEP = 1.2


class Tool:
    """Whatever a tool does not take goes to the camera."""

    region: np.ndarray | None = None
    """(V,): what `apply` would give to the selected segment."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @property
    def on_handle(self) -> bool:
        """Whether the mouse is on a handle, which then gets the press."""
        return False

    def hover(self, ray: np.ndarray | None) -> None:
        """The mouse moves with no drag of the tool's."""

    def press(self, ray: np.ndarray) -> bool:
        """Whether the tool takes the drag that starts here."""
        return False

    def drag(self, ray: np.ndarray) -> None:
        """The mouse moves in a drag that the tool took."""

    def release(self) -> None:
        """That drag ends."""

    def click(self, place: SurfacePoints) -> None:
        """The button goes down and up on the bone, without a drag."""

    def resize(self, steps: int) -> bool:
        """Whether the tool has a size, which it then changes."""
        return False

    def apply(self) -> None:
        session = self.session
        if self.region is not None:
            session.draft.check_unlocked(session.selected)
            session.edit(session.draft.assigned(self.region, session.selected))

    def close(self) -> None:
        """Take away all that the tool shows."""


def nearest_vertex(place: SurfacePoints) -> int:
    return int(place.surface.triangles[place.triangles[0], place.weights[0].argmax()])


class Paint(Tool):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._ray: np.ndarray | None = None
        self._stroke: object = None

    def targets(self) -> np.ndarray:
        """(V,): the segment that a stroke gives each vertex."""
        return np.full_like(self.session.draft.labels, self.session.selected)

    def hover(self, ray: np.ndarray | None) -> None:
        session, self._ray = self.session, ray
        place = None if ray is None else session.canvas.picker.pick(ray)
        rims = [session.brush.footprint(place, session.radius_mm).rim] if place else []
        session.canvas.draw("cursor", rims, CURSOR_COLOR)

    def press(self, ray: np.ndarray) -> bool:
        session = self.session
        if session.canvas.picker.pick(ray) is None:
            return False
        session.draft.check_unlocked(session.selected)
        self._targets, self._stroke, self._ray = self.targets(), object(), ray
        self._scale = np.sqrt(session.canvas.picker.surface.triangle_areas.sum() / session.draft.areas.sum())
        self._segments = session.draft.segments
        self.drag(ray)
        return True

    def drag(self, ray: np.ndarray) -> None:
        session, start, self._ray = self.session, ray if self._ray is None else self._ray, ray
        places = session.canvas.picker.sweep(start, ray, self._scale * session.radius_mm / 2)
        # A shortcut may change the segments in mid-stroke.
        if places is None or session.draft.segments != self._segments:
            session.canvas.draw("cursor", [])
            return
        footprint = session.brush.footprint(places, session.radius_mm)
        session.stroke(footprint.vertices, self._targets[footprint.vertices], self._stroke)
        session.canvas.draw("cursor", [footprint.rim], CURSOR_COLOR)

    def release(self) -> None:
        self.session.refresh()

    def resize(self, steps: int) -> bool:
        session = self.session
        session.radius_mm = float(np.clip(session.radius_mm * RADIUS_STEP**steps, MIN_RADIUS_MM, MAX_RADIUS_MM))
        self.hover(self._ray)
        session.changed()
        return True

    def close(self) -> None:
        self.hover(None)


class Erase(Paint):
    """No vertex is ever left without a segment, so erasing hands the selected one's to its nearest neighbour."""

    def targets(self) -> np.ndarray:
        draft, selected = self.session.draft, self.session.selected
        heirs = draft.heirs(draft.labels == selected)
        if np.array_equal(heirs, draft.labels) and selected in heirs:
            raise InputError(f"{draft.names[selected]!r} has no unlocked neighbour to take what is erased")
        return heirs


class Fill(Tool):
    def click(self, place: SurfacePoints) -> None:
        session, draft = self.session, self.session.draft
        vertex = nearest_vertex(place)
        draft.check_unlocked(session.selected, draft.labels[vertex])
        session.edit(draft.assigned(connected_part(draft.surface, draft.labels, vertex), session.selected))

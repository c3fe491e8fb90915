"""Undo and redo."""

from collections import deque

from spssm.shape.editing.draft import Draft

MAX_UNDO_STEPS = 200


class History:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.past: deque[Draft] = deque(maxlen=MAX_UNDO_STEPS)
        self.future: list[Draft] = []
        self._gesture: object = None

    def record(self, draft: Draft, gesture: object = None) -> None:
        """Make `draft` the present. Edits in a row with the same `gesture`, such as a stroke, are one step."""
        if draft.same_as(self.draft):
            return
        if gesture is None or gesture != self._gesture:
            self.past.append(self.draft)
        self.draft, self.future, self._gesture = draft, [], gesture

    def undo(self) -> None:
        if self.past:
            self.future.append(self.draft)
            self.draft, self._gesture = self.past.pop(), None

    def redo(self) -> None:
        if self.future:
            self.past.append(self.draft)
            self.draft, self._gesture = self.future.pop(), None

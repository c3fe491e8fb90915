"""A progress bar with Cancel that sees one `Job` through."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from spssm.errors import REFUSALS, one_line
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.panels.widgets import capitalised

POLL_MS = 40
DELIVERY_MS = 5
"""Between the turns of a long delivery."""


class JobBar:
    """Put `widget` in a layout; it shows only while a job runs. Call `cancel` when the scene closes."""

    def __init__(self, failed: Callable[[str], None], changed: Callable[[], None] = lambda: None) -> None:
        """`failed` gets a one-line cause. `changed` is called when a job has started or ended."""
        self.job: Job | None = None
        self._failed, self._changed = failed, changed
        self._then: Callable[[], None] | None = None
        self.widget, self.bar, self.cancelButton = qt.QWidget(), qt.QProgressBar(), qt.QPushButton(_("Cancel"))
        row = qt.QHBoxLayout(self.widget)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.bar, 1)
        row.addWidget(self.cancelButton)
        self.widget.hide()
        self.cancelButton.toolTip = _("Stop, and leave the scene as it was.")
        self.cancelButton.connect("clicked()", self.cancel)
        self._timer = qt.QTimer(self.widget)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._poll)

    @property
    def busy(self) -> bool:
        return self.job is not None

    def run(self, job: Job, then: Callable[[], None] | None = None) -> None:
        """`then` is called once the job has succeeded."""
        self.cancel()
        self.job, self._then = job, then
        self._show(0, _("Starting"))
        self.widget.show()
        self._timer.start(POLL_MS)
        self._changed()

    def cancel(self) -> None:
        if job := self.job:
            self.job = None
            job.cancel()
            self._timer.stop()
            self.widget.hide()
            self._changed()

    def _show(self, fraction: float, step: str) -> None:
        self.bar.value, self.bar.format = round(100 * fraction), capitalised(step)

    def _poll(self) -> None:
        if (job := self.job) is None:
            return
        running = False
        try:
            running = job.poll(self._show)
            if not running and self._then:
                self._then()
        except REFUSALS as error:
            self._failed(one_line(error))
        finally:
            if running:
                self._timer.start(DELIVERY_MS if job.delivery else POLL_MS)
            elif self.job is job:
                self.cancel()

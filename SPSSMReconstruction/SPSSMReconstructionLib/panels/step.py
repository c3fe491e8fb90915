"""What the steps' panels share."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from spssm.errors import REFUSALS, InputError, one_line
from SPSSMReconstructionLib import nodes
from SPSSMReconstructionLib.fits import FINISHED, Fit
from SPSSMReconstructionLib.jobs import Job
from SPSSMReconstructionLib.panels.widgets import BAD, WARNING, confirm, fill, say, sentence
from SPSSMReconstructionLib.radiographs import Radiograph, radiographs

if TYPE_CHECKING:
    from SPSSMReconstructionLib.panels.workflow import Workflow

WIDTH_IN_LINES = 27


class Step:
    """A collapsible panel from a .ui file with a `messageLabel`, and a `jobArea` for progress."""

    def __init__(self, workflow: "Workflow", form: str, title: str) -> None:
        self.workflow, self.logic, self.scene, self.title = workflow, workflow.logic, slicer.mrmlScene, title
        self.button, self.form = ctk.ctkCollapsibleButton(), slicer.util.loadUI(form)
        self.button.collapsed = True
        # Slicer widens its panel for good to what a form would like, and a long message would like much.
        self.button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        self.button.setMinimumWidth(WIDTH_IN_LINES * self.button.fontMetrics().height())
        qt.QVBoxLayout(self.button).addWidget(self.form)
        self.ui = slicer.util.childWidgetVariables(self.form)
        self.error = ""
        self._choices: list[tuple[Any, str]] = []
        for name, widget in vars(self.ui).items():
            if name == "viewSelector":
                widget.addAttribute("vtkMRMLScalarVolumeNode", nodes.ROLE, "view")
            elif name.lower().endswith("fitselector"):
                widget.addAttribute("vtkMRMLTextNode", FINISHED)
            if name.endswith("Selector"):
                widget.setMRMLScene(self.scene)
        self.setup()

    def setup(self) -> None:
        raise NotImplementedError

    def status(self) -> tuple[str, str]:
        """A few words for the heading, and what is still missing, if anything."""
        raise NotImplementedError

    def update(self) -> None:
        """Show the scene's state in the open panel."""

    def forget_patient(self) -> None:
        """Empty the fields that must not carry over to the next study."""

    def refresh(self) -> None:
        summary, missing = self.status()
        self.button.text = f"{self.title}  ·  {summary}".replace("&", "&&") if summary else self.title
        if not self.button.collapsed:
            say(self.ui.messageLabel, self.error or missing, BAD if self.error else WARNING)
            self.update()
            for box, name in self._choices:
                box.currentIndex = box.findData(self.chosen.getValue(name))

    @property
    def chosen(self) -> Any:
        return self.workflow.chosen

    @property
    def view(self) -> Radiograph:
        views = radiographs(self.scene)
        if not views:
            raise InputError(_("add an image first"))
        return next((view for view in views if view.node is self.chosen.view), views[0])

    @property
    def fit(self) -> Fit | None:
        return self.chosen.fit and Fit(self.chosen.fit)

    @property
    def outdated(self) -> bool:
        """Whether the chosen fit is of other views, another side or other fractures than the present ones."""
        fit, chosen = self.fit, self.chosen
        return fit is not None and (fit.outdated or not fit.is_of(chosen.side, chosen.fractured.split()))

    def on(self, widget: Any, action: Callable[..., object], signal: str = "clicked()") -> None:
        widget.connect(signal, lambda *arguments: self.attempt(action, *arguments))

    def attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        self.error = ""
        try:
            action(*arguments)
        except REFUSALS as error:
            self.fail(one_line(error))
        self.workflow.refresh_soon()

    def fail(self, cause: str) -> None:
        """The engine names its command-line options, after which the panel's fields are called."""
        cause = re.sub(r"(?<= )--([a-z-]+)", lambda option: f"“{option[1].replace('-', ' ').capitalize()}”", cause)
        self.error = sentence(cause)

    def run(self, job: Job, then: Callable[[], None] | None = None) -> None:
        self.workflow.run(self, job, then)

    def bind(self, box: Any, name: str, items: Mapping[str, str] | None = None) -> None:
        """Tie a combo box's item data to a parameter."""
        self._choices.append((box, name))
        fill(box, items or {})
        self.on(box, lambda index: self.chosen.setValue(name, box.itemData(index)), "activated(int)")

    def bind_anatomy(self) -> None:
        self.bind(self.ui.sideBox, "side", {"": _("Choose…"), "left": _("Left"), "right": _("Right")})
        self.bind(
            self.ui.bonesBox, "bones", {"femur": _("Femur"), "tibia": _("Tibia"), "femur tibia": _("Both (knee)")}
        )

    def may_replace_study(self) -> bool:
        question = _("Remove the present views, with their marks and fits, from the scene?")
        return not radiographs(self.scene) or confirm(question)


def start_placing(markup: nodes.Node, several: bool) -> None:
    """A right click ends a run of several points."""
    selection, interaction = (
        slicer.app.applicationLogic().GetSelectionNode(),
        slicer.app.applicationLogic().GetInteractionNode(),
    )
    selection.SetReferenceActivePlaceNodeClassName(markup.GetClassName())
    selection.SetActivePlaceNodeID(markup.GetID())
    interaction.SetPlaceModePersistence(several)
    interaction.SetCurrentInteractionMode(interaction.Place)


def stop_placing() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()

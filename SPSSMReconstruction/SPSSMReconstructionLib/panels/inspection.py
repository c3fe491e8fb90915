"""Step 4: the verdict, the overlays, corrections and measurements."""

from typing import Any

import numpy as np
from slicer.i18n import tr as _

from spssm.analysis.measurements import DEFINITIONS
from spssm.fitting.methods import METHODS
from SPSSMReconstructionLib import nodes
from SPSSMReconstructionLib.arrangement import look_from
from SPSSMReconstructionLib.fits import Fit
from SPSSMReconstructionLib.panels.fit import MarkingStep
from SPSSMReconstructionLib.panels.widgets import BAD, GOOD, fill_table, say, sentence
from SPSSMReconstructionLib.radiographs import radiographs


class InspectStep(MarkingStep):
    def setup(self) -> None:
        ui = self.ui
        self.bind(ui.markedBoneBox, "markedBone")
        colorings = {"segments": _("Segments"), "uncertainty": _("Uncertainty"), "seen": _("Imaged or predicted")}
        self.bind(ui.coloringBox, "coloring", colorings | {"plain": _("Plain")})
        self.on(ui.lookButton, lambda: look_from(self.view))
        self.on(ui.correctButton, lambda: self.place("outlines"))
        self.on(ui.refitButton, lambda: self.start_fit(resume=True))
        ui.measurementTable.connect("itemSelectionChanged()", self._draw_axes)
        self.workflow.bar.cancelButton.connect("clicked()", lambda: self.chosen.setValue("blend", 0.0))
        self._keys: list[tuple[str, str]] = []
        self._listed: nodes.Node | None = None

    def status(self) -> tuple[str, str]:
        if self.fit is None:
            return "", _("Run a fit first.")
        if self.outdated:
            return _("out of date"), ""
        return _("trusted") if self.fit.report["trusted"] else _("NOT trusted"), ""

    def update(self) -> None:
        super().update()
        ui, fit = self.ui, self.fit
        ui.resultArea.visible = fit is not None
        if fit is None:
            return
        report = fit.report
        if self.outdated:
            say(ui.verdictLabel, _("Out of date: the views, the side or a fracture have changed. Fit again."), BAD)
        elif report["trusted"]:
            say(ui.verdictLabel, _("The bone agrees with every radiograph."), GOOD)
        else:
            say(ui.verdictLabel, "\n".join([_("Do not trust this fit."), *map(sentence, report["reasons"])]), BAD)
        advice = [_("The best next shot: ") + report["next_shot"]["advice"]] if report.get("next_shot") else []
        if self.chosen.coloring == "uncertainty" and METHODS[report["method"]].published:
            advice.append(_("this method gives no uncertainty"))
        say(ui.notesLabel, "\n".join(map(sentence, [*_fractures(report), *report["notes"], *advice])))
        fill_table(ui.residualTable, [row for view in report["views"] for row in _residuals(view)])
        if self._listed is not fit.node:
            self._list_measurements(fit)
        ui.refitButton.enabled = not (self.workflow.bar.busy or self.workflow.steps["fit"].status()[1])
        if self.chosen.blend and not (self.workflow.bar.busy or self.error):
            self._make_drrs([Fit(node) for node in (fit.node, self.chosen.otherFit) if node])

    def _make_drrs(self, shown: list[Fit]) -> None:
        for fit in shown:
            views = filter(fit.has_seen, radiographs(self.scene))
            if not nodes.find(self.scene, "drr", fit.node) and any(map(fit.outline, views)):
                self.run(fit.start_drrs())
                return

    def _list_measurements(self, fit: Fit) -> None:
        report, rows, tips = fit.report, [], []
        self._listed, self._keys = fit.node, []
        self.ui.measurementTable.clearSelection()
        for bone, values in report["measurements"].items():
            for each in DEFINITIONS[bone]:
                value, interval = values[each.key], report["intervals"][bone][each.key]
                unit = each.unit if each.unit == "°" else f" {each.unit}"
                label = f"{each.label} ({bone})" if len(report["measurements"]) > 1 else each.label
                if value is None:
                    rows.append((label, _("withheld"), report["withheld"][bone][each.key]))
                elif np.ndim(value):
                    rows.append(
                        (label, _("see 3D"), f"± {np.subtract(interval[1], value).max():.1f}{unit}" if interval else "")
                    )
                else:
                    rows.append((label, f"{value:.1f}{unit}", "{:.1f} to {:.1f}".format(*interval) if interval else ""))
                tips.append(rows[-1][2] if value is None else each.meaning)
                self._keys.append((bone, each.key))
        fill_table(self.ui.measurementTable, rows, tips, most=12)

    def _draw_axes(self) -> None:
        if self.chosen and self.fit:
            rows = {index.row() for index in self.ui.measurementTable.selectedIndexes()}
            self.fit.draw_axes([key for row, key in enumerate(self._keys) if row in rows])


def _fractures(report: dict[str, Any]) -> list[str]:
    text = _(
        "the distal {bone} is turned {rotation_deg:.0f}° and shifted {shift_mm:.0f} mm. "
        "In 3D the fragments are white, and the restored bone is coloured"
    )
    return [text.format(bone=bone, **each["fracture"]) for bone, each in report["bones"].items() if "fracture" in each]


def _residuals(view: dict[str, Any]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for each in view["residuals"]:
        if each["rms_mm"] is not None:
            bone = f"{each['fragment']} {each['bone']}".strip()
            rows.append((view["name"], bone, f"{each['rms_mm']:.2f} mm", f"{each['support']:.0%}"))
    return rows or [(view["name"], "", "", _("no bone in view"))]

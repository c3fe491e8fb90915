"""report.html: one page with no script and no outside file. All text of the user's passes through `escape`."""

import platform
import sys
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from spssm.analysis.confidence.uncertainty import Margins
from spssm.analysis.measurements import DEFINITIONS
from spssm.analysis.results.figures import bone_figures, color_key, swatch
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.imaging.study import View

NOTICE = "This is research software and not a medical device. Do not base diagnosis or treatment on it."
_LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy", "vtkmodules": "VTK", "PIL": "Pillow"}
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 64em; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word; print-color-adjust: exact }
h2 { margin-top: 1.6em; border-bottom: 1px solid #ccd }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0; border-bottom: 1px solid #e6e6ee }
td b, .range { white-space: nowrap }
small, figcaption { color: #555e68; font-size: 13px }
figure { margin: 0; break-inside: avoid }
img { width: 100% }
.verdict { padding: .6em 1em; border-left: 6px solid #1a7f37; background: #e9f7ec }
.verdict.doubt { border-color: #c62828; background: #fdecec }
.bones { display: flex; flex-wrap: wrap; gap: 2em; justify-content: center; margin-top: 1.5em }
.views { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24em, 100%), 1fr)); gap: 1em }
.swatch { border-left: 1.1em solid; padding-left: .3em; margin: 0 .4em; white-space: nowrap }
</style>"""


def bone_sections(result: Reconstruction, content: Mapping[str, Any], margins: Mapping[str, Margins | None]) -> str:
    """Measurements and 3D pictures. `content` is report.json."""
    sections = []
    for name, bone in result.bones.items():
        sections += [
            f"<h2>{name.capitalize()}</h2>",
            "" if result.trusted else '<p class="verdict doubt">These come from a fit that is not to be trusted.</p>',
            _measurement_table(name, content),
            _fracture(content["bones"][name].get("fracture")),
            f'<div class="bones">{"".join(bone_figures(bone, margins[name], content["axes"][name]))}</div>',
            color_key(with_scale=margins[name] is not None),
            f"<p>{content['bones'][name]['predicted_share']:.0%} of the surface is predicted.</p>",
        ]
    return "\n".join(sections)


def report_page(result: Reconstruction, content: Mapping[str, Any], bones: str, overlays: Sequence[str]) -> str:
    """`bones` are the `bone_sections`, and `overlays` the URL of each view's picture."""
    title = f"{result.study.side.capitalize()} {' and '.join(result.bones)}"
    if result.trusted:
        verdict = '<div class="verdict"><b>The fit agrees with the images.</b> Check the contours below.'
    else:
        verdict = f'<div class="verdict doubt"><b>Do not trust this fit.</b>{_list(result.reasons)}'
    shot = content["next_shot"]
    versions = [f"spssm {content['spssm']}", f"Python {platform.python_version()}"]
    versions += [f"{label} {sys.modules[name].__version__}" for name, label in _LIBRARIES.items()]
    inputs = [[str(number), *map(escape, _inputs(view))] for number, view in enumerate(result.study.views, 1)]
    return "\n".join(
        [
            f"{_HEAD}<title>{title}</title><h1>{title}</h1><p><b>{NOTICE}</b></p>",
            f"{verdict}</div>{_list(result.notes)}",
            bones,
            f"<h2>One more shot</h2><p>{shot['advice']} Expect the imaged surface's uncertainty to fall by about "
            f"{shot['reduction']:.0%}.</p>"
            if shot
            else "",
            '<h2>Contours on the images</h2><div class="views">',
            *(_view_figure(i + 1, view, overlays[i]) for i, view in enumerate(content["views"])),
            "</div><h2>Inputs</h2>",
            _table(("View", "Name", "Pixels", "Moment", "Camera", "Given"), inputs),
            f"<p>Method: {escape(result.method)}.</p>",
            *(_model(name, bone) for name, bone in result.bones.items()),
            f"<p><small>{', '.join(versions)}</small></p>",
            "</html>\n",
        ]
    )


def _measurement_table(bone: str, content: Mapping[str, Any]) -> str:
    rows, withheld = [], []
    for each in DEFINITIONS[bone]:
        value, interval = content["measurements"][bone][each.key], content["intervals"][bone][each.key]
        unit = each.unit if each.unit == "°" else f" {each.unit}"
        if value is None:
            withheld.append([each.label, "withheld", "", f"<small>{content['withheld'][bone][each.key]}</small>"])
            continue
        if interval is None:
            spread = "none by this method"
        elif np.ndim(value):
            spread = f"± {_numbers(np.subtract(interval[1], value))}{unit}"
        else:
            spread = f"{interval[0]:.1f} to {interval[1]:.1f}{unit}"
        cells = f"<b>{_numbers(value)}{unit}</b>", f'<span class="range">{spread}</span>'
        rows.append([each.label, *cells, f"<small>{each.meaning}</small>"])
    return _table(("Measurement", "Value", "95% interval", "Definition, or why it is withheld"), rows + withheld)


def _fracture(fracture: Mapping[str, Any] | None) -> str:
    if not fracture:
        return ""
    return (
        f"<p>The bone is broken, and is measured and shown as restored from {fracture['restored_from']}. Against that, "
        f"the distal fragment is turned {fracture['rotation_deg']:.0f}° and shifted {fracture['shift_mm']:.0f} mm.</p>"
    )


def _view_figure(number: int, view: Mapping[str, Any], url: str) -> str:
    residuals = [
        f"{each['fragment']} {each['bone']}: {each['support']:.0%} of the contour on an edge"
        + ("" if each["rms_mm"] is None else f", {each['rms_mm']:.2f} mm RMS")
        for each in view["residuals"]
    ]
    lines = [f"<b>View {number}: {escape(view['name'])}</b>", *map(escape, [*residuals, *view["reasons"]])]
    return f'<figure><img src="{url}" alt="View {number}"><figcaption>{"<br>".join(lines)}</figcaption></figure>'


def _inputs(view: View) -> list[str]:
    rough = view.camera.uncertainty
    camera = f"rough: ±{rough.rotation_deg:g}°, ±{rough.translation_mm:g} mm" if rough else "calibrated"
    helps = {
        "masks": view.masks,
        "outlines": view.outlines,
        "rough outlines": view.rough_outlines,
        "landmarks": view.landmarks,
        "an ignored region": view.ignored is not None,
    }
    return [
        view.name,
        "{}×{}".format(*view.size),
        str(view.moment),
        camera + (", with distortion" if view.camera.distortion else ""),
        ", ".join(name for name, given in helps.items() if given) or "the image alone",
    ]


def _model(name: str, bone: BoneResult) -> str:
    segments = [swatch([255 * share for share in each.color], escape(each.name)) for each in bone.partition.segments]
    return (
        f"<p>Model of the {name}: {len(bone.model.modes)} modes. Segments: {' '.join(segments)}"
        f"<br><small>{escape(str(bone.model.notice))}</small></p>"
    )


def _numbers(values: Any) -> str:
    return ", ".join(f"{value:.1f}" for value in np.ravel(values))


def _list(texts: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>" if texts else ""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["".join(f"<th>{heading}</th>" for heading in headings)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"

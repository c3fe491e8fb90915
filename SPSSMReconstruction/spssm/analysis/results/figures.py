"""The report's pictures of a bone: coloured by uncertainty, with the measurements' axes drawn on as SVG."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from spssm.analysis.confidence.uncertainty import Margins
from spssm.analysis.measurements.anatomy import across, direction
from spssm.analysis.results.rendering import Frame, shaded
from spssm.fitting.result import BoneResult
from spssm.rigid import transform_points

SCALE_MM = (0.0, 1.0, 2.0, 3.0, 4.0)
SCALE_COLORS = ((70, 150, 235), (110, 215, 200), (250, 235, 120), (250, 160, 70), (225, 70, 60))
PREDICTED_COLOR = (205, 200, 210)
PLAIN_COLOR = (245, 228, 195)
LINE_COLORS = ("#b0179b", "#111111", "#0a7a2f", "#5a2ee0", "#a85400")
DRAWN = {
    "front": ("neck_shaft_angle_deg", "head_diameter_mm", "bicondylar_width_mm", "plateau_width_mm"),
    "lateral side": ("bow_deg", "posterior_slope_deg"),
    "top": ("anteversion_deg", "plateau_width_mm"),
}
"""From where the bone is shown, and the measurements that are drawn there."""


def bone_figures(bone: BoneResult, margins: Margins | None, axes: Mapping[str, Any]) -> list[str]:
    """HTML figures. `axes` are the bone's in report.json."""
    colors = np.tile(PLAIN_COLOR, (len(bone.seen), 1))
    if margins:
        colors = np.column_stack([np.interp(margins.surface, SCALE_MM, each) for each in np.transpose(SCALE_COLORS)])
    colors[bone.seen == 0] = PREDICTED_COLOR
    to_model, (x, y, z) = np.linalg.inv(bone.poses[bone.placement]), np.eye(3)
    imaged = bone.shape.vertices[bone.seen > 0 if bone.seen.any() else slice(None)]
    framed = np.vstack([imaged - 12 * z, imaged + 12 * z])
    sights = {"front": (y, z), "lateral side": (-x if bone.model.side == "left" else x, z), "top": (-z, -y)}
    if "anteversion_deg" in axes:
        head, knee = transform_points(to_model, np.array(axes["anteversion_deg"]["lines"]["mechanical axis"]))
        sights["top"] = direction(head, knee), across(-y, direction(head, knee))
    # A femur that was imaged only at the knee is seen from below, where its hip does not hide it.
    if bone.model.bone == "femur" and imaged[:, 2].max() < bone.shape.vertices[:, 2].max() - 100:
        del sights["top"]
        sights["bottom"] = z, -y
    figures = []
    for name, (sight, up) in sights.items():
        frame = Frame.around(framed, sight, up, (360, 540) if up is z else (250, 250))
        picture = data_url(shaded(bone.shape, colors, frame))
        shown = [axes[key] for key in DRAWN.get(name, ()) if key in axes]
        lines = {label: line for each in shown for label, line in each["lines"].items()}
        marks, legend = [], [f"From the {name}"]
        for (label, line), color in zip(lines.items(), LINE_COLORS, strict=False):
            (x1, y1, _), (x2, y2, _) = frame.place(transform_points(to_model, np.array(line)))
            marks.append(f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{color}"/>')
            legend.append(f'<span style="color:{color}">{label}</span>')
        for sphere in (sphere for each in shown for sphere in each["spheres"]):
            column, row, _ = frame.place(transform_points(to_model, np.array(sphere["centre"])))
            radius = sphere["radius"] * frame.pixels_per_mm
            marks.append(f'<circle cx="{column:.1f}" cy="{row:.1f}" r="{radius:.1f}" stroke="{LINE_COLORS[0]}"/>')
        size = 'width="{}" height="{}"'.format(*frame.size)
        figures.append(
            f'<figure><svg {size} role="img" aria-label="The {bone.model.bone} from the {name}">'
            f'<image {size} href="{picture}"/><g fill="none" stroke-width="1.5">{"".join(marks)}</g></svg>'
            f"<figcaption>{'<br>'.join(legend)}</figcaption></figure>"
        )
    return figures


def swatch(color: Sequence[float], label: str) -> str:
    channels = ",".join(f"{channel:.0f}" for channel in color)
    return f'<span class="swatch" style="border-color:rgb({channels})">{label}</span>'


def color_key(with_scale: bool) -> str:
    steps = [swatch(color, f"±{mm:.0f} mm") for mm, color in zip(SCALE_MM, SCALE_COLORS, strict=True)]
    imaged = f"95% interval of the surface: {' '.join(steps)}or more" if with_scale else swatch(PLAIN_COLOR, "imaged")
    return f"<p>{imaged} {swatch(PREDICTED_COLOR, 'predicted: in no view')}</p>"


def data_url(picture: Image.Image) -> str:
    stream = io.BytesIO()
    picture.convert("RGB").save(stream, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()

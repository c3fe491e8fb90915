"""Draw each measurement's definition on the shipped mean bones: `python Resources/make_measurement_figures.py`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from spssm.analysis.measurements import Measurement, measure
from spssm.analysis.measurements.anatomy import across, direction
from spssm.rigid import unit
from spssm.shape.model_files import shipped_model
from spssm.shape.surface import Surface

FOLDER = Path(__file__).parents[1] / "docs" / "images"
BONE, USED = np.array([0.93, 0.9, 0.84]), np.array([0.62, 0.8, 0.95])
LINE_COLOURS = ("#d1302b", "#1a7f37", "#7a3fc4")
FRONT, BACK, MEDIAL, LATERAL = np.array([[0, -1, 0], [0, 1, 0], [-1, 0, 0], [1, 0, 0]], float)
PROXIMAL = np.array([0.0, 0.0, 1.0])


def draw(axes: Axes, bone: Surface, measurement: Measurement, eye: np.ndarray, heights: tuple[float, float]) -> None:
    """The bone between two heights as seen from the direction `eye`, with the parts used in blue."""
    up = across(FRONT if abs(eye[2]) > 0.9 else PROXIMAL, eye)
    screen = np.array([np.cross(up, eye), up])
    corners = bone.vertices[bone.triangles]
    order = np.argsort(corners.mean(axis=1) @ eye)
    order = order[(heights[0] < corners[order, 0, 2]) & (corners[order, 0, 2] < heights[1])]
    used = np.isin(bone.triangles, np.concatenate(list(measurement.parts.values()))).all(axis=1)
    light = 0.45 + 0.55 * np.abs(unit(bone.area_vectors) @ unit(eye + 0.4 * up))
    colours = (np.where(used[:, None], USED, BONE) * light[:, None])[order]
    axes.add_collection(PolyCollection(corners[order] @ screen.T, facecolors=colours, edgecolors=colours, lw=0.2))
    for (name, line), colour in zip(measurement.lines.items(), LINE_COLOURS, strict=False):
        axes.plot(*(line @ screen.T).T, "o-", color=colour, markersize=3, label=name)
    for centre, radius in measurement.spheres:
        axes.add_patch(Circle(screen @ centre, radius, fill=False, color=LINE_COLOURS[0], lw=1.5))
        axes.plot(*screen @ centre, "+", color=LINE_COLOURS[0], label="fitted sphere")
    axes.set_title(f"{measurement.label}\n{measurement.value:.1f} {measurement.unit}".replace(" °", "°"), size=10)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, fontsize=8)
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale()
    axes.axis("off")


def main() -> None:
    femur, tibia = shipped_model("femur"), shipped_model("tibia")
    on_femur = measure(femur, femur.mean.vertices)
    whole = (-np.inf, np.inf)
    views = {
        femur: {
            "anteversion_deg": (direction(*on_femur["anteversion_deg"].lines["mechanical axis"][::-1]), whole),
            "anteversion_murphy_deg": (direction(*on_femur["anteversion_murphy_deg"].lines["long axis"][::-1]), whole),
            "neck_shaft_angle_deg": (FRONT, (50, np.inf)),
            "head_diameter_mm": (FRONT, (130, np.inf)),
            "offset_mm": (FRONT, (50, np.inf)),
            "length_mm": (FRONT, whole),
            "bow_deg": (LATERAL, whole),
            "bicondylar_width_mm": (BACK, (-np.inf, -130)),
        },
        tibia: {
            "length_mm": (FRONT, whole),
            "plateau_width_mm": (FRONT, (80, np.inf)),
            "medial_slope_deg": (MEDIAL, (15, np.inf)),
            "posterior_slope_deg": (PROXIMAL, (110, np.inf)),
        },
    }
    FOLDER.mkdir(exist_ok=True)
    for model, shown in views.items():
        measurements, rows = measure(model, model.mean.vertices), len(shown) // 4
        figure = Figure(figsize=(11, 4.2 * rows), layout="constrained")
        for axes, (key, view) in zip(figure.subplots(rows, 4).flat, shown.items(), strict=True):
            draw(axes, model.mean, measurements[key], *view)
        figure.savefig(FOLDER / f"{model.bone}-measurements.png", dpi=100)


if __name__ == "__main__":
    main()

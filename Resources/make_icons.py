"""Draw the extension's icon and the examples' thumbnails: `python Resources/make_icons.py`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from spssm import shipped_model
from spssm.analysis.examples import femur_example, knee_example
from spssm.imaging.camera import look_at

FOLDER = Path(__file__).parent
ICONS = FOLDER.parent / "SPSSMReconstruction" / "Resources" / "Icons"
SIZE = 512


def icon() -> Image.Image:
    """A proximal femur in its segments' colours, where two beams cross."""
    picture = Image.new("RGB", (SIZE, SIZE), "#1c2330")
    pen = ImageDraw.Draw(picture, "RGBA")
    for source, far in ((30, SIZE), (SIZE - 30, 0)):
        pen.polygon([(source, SIZE - 60), (abs(far - 0.85 * SIZE), 0), (far, 0), (far, 0.8 * SIZE)], "#ffd96630")
        pen.ellipse((source - 20, SIZE - 80, source + 20, SIZE - 40), "#ffd966")
    model = shipped_model("femur")
    bone, partition = model.mean, model.partitions["anatomical"]
    top = bone.vertices[bone.vertices[:, 2] > bone.vertices[:, 2].max() - 70]
    camera = look_at(
        (top.min(axis=0) + top.max(axis=0)) / 2 - (0, 0, 25), (0, 1, 0), (0, 0, 1), 800, 2800, (SIZE, SIZE)
    )
    pixels, light = camera.project(bone.vertices), 0.45 + 0.55 * (bone.normals @ (-0.3, -0.85, 0.43)).clip(0)
    for triangle in bone.triangles[np.argsort(-bone.vertices[bone.triangles, 1].mean(axis=1))]:
        color = 255 * light[triangle].mean() * np.array(partition.segments[partition.labels[triangle[0]]].color)
        pen.polygon(pixels[triangle].ravel().tolist(), tuple(color.astype(int).tolist()))
    corners = Image.new("L", picture.size)
    ImageDraw.Draw(corners).rounded_rectangle((0, 0, SIZE, SIZE), SIZE // 6, 255)
    picture.putalpha(corners)
    return picture.resize((128, 128), Image.Resampling.LANCZOS)


if __name__ == "__main__":
    for path in (FOLDER / "SPSSM.png", ICONS / "SPSSMReconstruction.png"):
        icon().save(path, optimize=True)
    for name, example in (("Femur", femur_example), ("Knee", knee_example)):
        thumbnail = Image.fromarray(example().study.views[0].image.astype(np.uint8))
        thumbnail.thumbnail((200, 200))
        thumbnail.save(ICONS / f"SPSSM{name}.png", optimize=True)

"""Studies as JSON files with their images beside them."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageDraw

from spssm.errors import InputError, about
from spssm.imaging.calibration.intrinsics import CALIBRATION_VERSION
from spssm.imaging.camera import Camera
from spssm.imaging.masks import read_bone_mask, read_mask
from spssm.imaging.radiograph import read_radiograph, write_png
from spssm.imaging.study import MAX_VIEWS, Study, View
from spssm.storage import check_version, existing_file, read_json, staged_folder, write_json

STUDY_VERSION = 1
MAX_STUDY_PIXELS = 400 * 10**6
STUDY_KEYS = ("version", "side", "bones", "views", "start", "fractured", "opposite", "notes")
VIEW_KEYS = (
    *("image", "name", "frame", "moment", "camera", "projection", "distortion", "uncertainty"),
    *("masks", "outlines", "rough_outlines", "landmarks", "ignore", "segments"),
)

Value = TypeVar("Value")


def read_study(path: Path | str) -> Study:
    content, folder = read_json(path, "study"), Path(path).parent
    check_version(content, STUDY_VERSION, f"study {path}")
    with _located(str(path)):
        _refuse_misspelt(content, STUDY_KEYS)
        if len(content["views"]) > MAX_VIEWS:
            raise InputError(f"a study has at most {MAX_VIEWS} views")
        views = []
        for number, entry in enumerate(content["views"], 1):
            with _located(f"view {number}"):
                views.append(_read_view(entry, folder, number))
            if sum(view.image.size for view in views) > MAX_STUDY_PIXELS:
                raise InputError(f"a study has at most {MAX_STUDY_PIXELS // 10**6} megapixels in all")
        return Study(
            content["side"].strip().lower(),
            _names(content["bones"]),
            tuple(views),
            start=_per_bone(content, "start", lambda pose: _numbers(pose, (4, 4), "a start pose")),
            fractured=_names(content.get("fractured", [])),
            opposite=_per_bone(content, "opposite", lambda name: existing_file(folder / name, "opposite bone")),
            notes=tuple(map(str, _listed(content.get("notes", [])))),
        )


def write_study(path: Path | str, study: Study) -> None:
    """Write the study with copies of its images and surfaces, without their headers and file names."""
    path = Path(path)
    with staged_folder(path.parent) as folder:
        opposite = {
            bone: _write_opposite(file, folder / f"{path.stem}-opposite-{bone}.ply")
            for bone, file in study.opposite.items()
        }
        views = [_write_view(view, folder, f"{path.stem}-{number}") for number, view in enumerate(study.views, 1)]
        optional = {"start": study.start, "fractured": study.fractured, "opposite": opposite, "notes": study.notes}
        required = {"version": STUDY_VERSION, "side": study.side, "bones": study.bones, "views": views}
        write_json(folder / path.name, required | {key: value for key, value in optional.items() if value})


def ignored_region(shapes: list[Mapping[str, Any]], size: tuple[int, int], folder: Path = Path()) -> np.ndarray:
    """The union of `{"polygon": [[column, row], ...]}`, `{"circle": [column, row, radius]}` and `{"mask": file}`."""
    canvas = Image.new("1", size)
    pen = ImageDraw.Draw(canvas)
    for shape in shapes:
        if "polygon" in shape:
            pen.polygon(_numbers(shape["polygon"], (-1, 2), "a polygon").ravel().tolist(), fill=1)
        elif "circle" in shape:
            column, row, radius = _numbers(shape["circle"], (3,), "a circle")
            pen.ellipse((column - radius, row - radius, column + radius, row + radius), fill=1)
        elif "mask" in shape:
            mask = Image.fromarray(read_mask(folder / shape["mask"]))
            if mask.size != size:
                raise InputError(f"the ignore mask {shape['mask']} is not the size of the image")
            canvas.paste(1, mask=mask)
        else:
            raise InputError("each entry of 'ignore' is a 'polygon', a 'circle' or a 'mask'")
    return np.asarray(canvas) > 0


def _read_view(entry: dict[str, Any], folder: Path, number: int) -> View:
    _refuse_misspelt(entry, VIEW_KEYS)
    camera_file = read_json(folder / entry["camera"], "camera") if "camera" in entry else {}
    check_version(camera_file, CALIBRATION_VERSION, "its camera file")
    camera = Camera.from_json(camera_file | entry)
    frames = np.atleast_1d(entry["frame"]).tolist() if "frame" in entry else None
    image = read_radiograph(folder / entry["image"], frames)
    if tuple(camera_file.get("image_size", image.shape[::-1])) != image.shape[::-1]:
        raise InputError(f"camera {entry['camera']} was calibrated for images of another size than {entry['image']}")
    moment = entry.get("moment", 0)
    if not isinstance(moment, int):
        raise InputError(f"'moment' must be a whole number, not {moment!r}")

    def polylines(lines: list[Any]) -> list[np.ndarray]:
        return [_numbers(line, (-1, 2), "an outline") for line in lines]

    def points(named: dict[str, Any]) -> dict[str, np.ndarray]:
        return {name.lower(): _numbers(pixel, (2,), f"landmark {name!r}") for name, pixel in named.items()}

    return View(
        image,
        camera,
        # A file's name often names the patient.
        name=str(entry.get("name", f"view-{number}")),
        moment=moment,
        masks=_per_bone(entry, "masks", lambda name: read_bone_mask(folder / name)),
        outlines=_per_bone(entry, "outlines", polylines),
        rough_outlines=_per_bone(entry, "rough_outlines", polylines),
        landmarks=_per_bone(entry, "landmarks", points),
        ignored=ignored_region(entry["ignore"], (image.shape[1], image.shape[0]), folder)
        if "ignore" in entry
        else None,
        segments=_per_bone(entry, "segments", _listed),
    )


def _write_view(view: View, folder: Path, stem: str) -> dict[str, Any]:
    def saved_mask(suffix: str, mask: np.ndarray) -> str:
        write_png(folder / f"{stem}-{suffix}.png", mask.astype(np.uint8) * 255)
        return f"{stem}-{suffix}.png"

    low, high = float(view.image.min()), float(view.image.max())
    if low >= 0 and high < 2**16 and np.array_equal(view.image, np.round(view.image)):
        image_name = f"{stem}.png"
        write_png(folder / image_name, view.image.astype(np.uint8 if high < 256 else np.uint16))
    else:
        image_name = f"{stem}.tif"
        Image.fromarray(view.image.astype(np.float32)).save(folder / image_name)
    optional = {
        "moment": view.moment,
        "masks": {bone: saved_mask(bone, mask) for bone, mask in view.masks.items()},
        "outlines": view.outlines,
        "rough_outlines": view.rough_outlines,
        "landmarks": view.landmarks,
        "ignore": [] if view.ignored is None else [{"mask": saved_mask("ignore", view.ignored)}],
        "segments": view.segments,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"image": image_name, "name": view.name, **view.camera.to_json(), **given}


def _write_opposite(source: Path, target: Path) -> str:
    from spssm.shape.surface_files import read_surface, write_surface

    write_surface(target, read_surface(source))
    return target.name


def _listed(texts: list[str] | str) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def _names(names: list[str] | str) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in _listed(names))


def _per_bone(entry: Mapping[str, Any], key: str, read: Callable[[Any], Value]) -> dict[str, Value]:
    by_bone = entry.get(key) or {}
    if not isinstance(by_bone, dict):
        raise InputError(f"{key!r} must be an object with a key per bone")
    return {bone.strip().lower(): read(value) for bone, value in by_bone.items()}


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """`value` as finite numbers of this shape, in which -1 means two or more."""
    array = np.array(value, float)
    sizes = zip(array.shape, shape, strict=False)
    shaped = array.ndim == len(shape) and all(have >= 2 if want < 0 else have == want for have, want in sizes)
    if not shaped or not (np.abs(array) < 1e6).all():
        raise InputError(f"{what} must be {'×'.join('N' if size < 0 else str(size) for size in shape)} finite numbers")
    return array


def _refuse_misspelt(entry: Mapping[str, Any], known: tuple[str, ...]) -> None:
    """Other programs may add keys, but a misspelt one of ours would silently change the fit."""
    for key in entry:
        meant = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.85)
        if meant and key not in known:
            raise InputError(f"unknown key {key!r}: did you mean {meant[0]!r}?")


@contextmanager
def _located(place: str) -> Iterator[None]:
    with about(place):
        try:
            yield
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{error} is missing") from error
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"a value has the wrong form: {error}") from error

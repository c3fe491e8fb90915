"""Studies as JSON files with their images beside them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageDraw

from spssm.errors import InputError, about
from spssm.imaging.camera import Camera
from spssm.imaging.camera_files import read_camera
from spssm.imaging.keys import refuse_misspelt
from spssm.imaging.masks import read_bone_mask, read_mask
from spssm.imaging.radiograph import Choice, Run, check_total_pixels, write_png
from spssm.imaging.study import Study, View, check_view_count
from spssm.storage import check_version, existing_file, read_json, staged_folder, write_json

STUDY_VERSION = 1
MAX_IGNORED_SHAPES = 1000
MAX_POLYGON_POINTS = 10_000
"""Of all the polygons that one view ignores."""
MAX_COORDINATE = 1e5
STUDY_KEYS = ("version", "side", "bones", "views", "start", "fractured", "opposite", "notes")
VIEW_KEYS = (
    *("image", "name", "frame", "moment", "camera", "projection", "distortion", "uncertainty"),
    *("masks", "outlines", "rough_outlines", "landmarks", "ignore", "segments"),
)
FREE_KEYS = ("version", "name", "notes")
"""They change no fit, so other programs may put them anywhere."""

Value = TypeVar("Value")


def read_study(path: Path | str) -> Study:
    content, folder = read_json(path, "study"), Path(path).parent
    check_version(content, STUDY_VERSION, f"study {path}")
    with _located(str(path)):
        _check_keys(content, STUDY_KEYS, VIEW_KEYS, "a view")
        side, open_run = str(content["side"]).strip().lower(), cache(Run)
        entries = dict(enumerate(content["views"], 1))
        check_view_count(len(entries))
        choices, views = {}, []
        for number, entry in entries.items():
            with _located(f"view {number}"):
                _check_keys(entry, VIEW_KEYS, STUDY_KEYS, "the study as a whole")
                frames = (
                    [_whole(each, "frame") for each in np.ravel(entry["frame"]).tolist()] if "frame" in entry else None
                )
                choices[number] = open_run(named_file(folder, entry["image"])).choose(frames)
                choices[number].check_side(side)
        check_total_pixels(choices.values())
        for number, entry in entries.items():
            with _located(f"view {number}"):
                views.append(_read_view(entry, choices[number], folder, number))
        return Study(
            side,
            _names(content["bones"]),
            tuple(views),
            start=_per_bone(content, "start", lambda pose: _numbers(pose, (4, 4), "a start pose")),
            fractured=_names(content.get("fractured", [])),
            opposite=_per_bone(
                content, "opposite", lambda name: existing_file(named_file(folder, name), "opposite bone")
            ),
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


def named_file(folder: Path, name: str) -> Path:
    """The file that a study in `folder` names, also if the study was written on Windows."""
    return folder / name.replace("\\", "/")


def named_files(path: Path) -> list[Path]:
    """All that a study file names, with the content of folders."""
    content = read_json(path, "study")
    with _located(str(path)):
        names = list(_per_bone(content, "opposite", str).values())
        for entry in content.get("views", ()):
            names += [entry[key] for key in ("image", "camera") if key in entry]
            names += _per_bone(entry, "masks", str).values()
            names += [shape["mask"] for shape in entry.get("ignore") or () if "mask" in shape]
        named = [named_file(path.parent, name) for name in names]
    return [file for each in named for file in (sorted(each.rglob("*")) if each.is_dir() else [each])]


def ignored_region(shapes: list[Mapping[str, Any]], size: tuple[int, int], folder: Path = Path()) -> np.ndarray:
    """The union of `{"polygon": [[column, row], ...]}`, `{"circle": [column, row, radius]}` and `{"mask": file}`."""
    if not all(
        isinstance(shape, Mapping) and len(shape.keys() & {"polygon", "circle", "mask"}) == 1 for shape in shapes
    ):
        raise InputError("'ignore' is a list, and each entry is one 'polygon', 'circle' or 'mask'")
    if len(shapes) > MAX_IGNORED_SHAPES or sum(len(shape.get("polygon", ())) for shape in shapes) > MAX_POLYGON_POINTS:
        raise InputError(f"'ignore' has at most {MAX_IGNORED_SHAPES} entries and {MAX_POLYGON_POINTS} polygon points")
    canvas = Image.new("1", size)
    pen = ImageDraw.Draw(canvas)
    for shape in shapes:
        if "polygon" in shape:
            pen.polygon(_numbers(shape["polygon"], (-1, 2), "a polygon").ravel().tolist(), fill=1)
        elif "circle" in shape:
            column, row, radius = _numbers(shape["circle"], (3,), "a circle")
            pen.ellipse((column - radius, row - radius, column + radius, row + radius), fill=1)
        else:
            mask = Image.fromarray(read_mask(named_file(folder, shape["mask"])))
            if mask.size != size:
                raise InputError(f"the ignore mask {shape['mask']} is not the size of the image")
            canvas.paste(1, mask=mask)
    return np.asarray(canvas) > 0


def _read_view(entry: dict[str, Any], choice: Choice, folder: Path, number: int) -> View:
    filed = read_camera(named_file(folder, entry["camera"]), choice.size).to_json() if "camera" in entry else {}
    camera = Camera.from_json(filed | entry)

    def polylines(lines: list[Any]) -> list[np.ndarray]:
        return [_numbers(line, (-1, 2), "an outline") for line in lines]

    def points(named: dict[str, Any]) -> dict[str, np.ndarray]:
        return {name.lower(): _numbers(pixel, (2,), f"landmark {name!r}") for name, pixel in named.items()}

    return View(
        choice.read(),
        camera,
        # A file's name often names the patient.
        name=str(entry.get("name", f"view-{number}")),
        moment=_whole(entry.get("moment", 0), "moment"),
        masks=_per_bone(entry, "masks", lambda name: read_bone_mask(named_file(folder, name))),
        outlines=_per_bone(entry, "outlines", polylines),
        rough_outlines=_per_bone(entry, "rough_outlines", polylines),
        landmarks=_per_bone(entry, "landmarks", points),
        ignored=ignored_region(entry["ignore"], choice.size, folder) if entry.get("ignore") else None,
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


def _whole(value: Any, key: str) -> int:
    """Some programs write 2 as 2.0."""
    if type(value) not in (int, float) or value % 1 != 0:
        raise InputError(f"{key!r} must be a whole number, not {value!r:.20}")
    return int(value)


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
    if not shaped or not (np.abs(array) < MAX_COORDINATE).all():
        raise InputError(f"{what} must be {'×'.join('N' if size < 0 else str(size) for size in shape)} finite numbers")
    return array


def _check_keys(entry: Mapping[str, Any], known: tuple[str, ...], elsewhere: tuple[str, ...], owner: str) -> None:
    refuse_misspelt(entry, known)
    for key, value in entry.items():
        names_coordinates = key == "frame" and isinstance(value, str)
        if key in elsewhere and key not in FREE_KEYS and not names_coordinates:
            raise InputError(f"{key!r} belongs to {owner}")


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

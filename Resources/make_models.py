"""Make the shipped models from the LLP26 training shapes: `python Resources/make_models.py LLP26_FOLDER`."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from vtkmodules.vtkFiltersModeling import vtkButterflySubdivisionFilter

from spssm.rigid import unit
from spssm.shape.model import ShapeModel, align_shapes, principal_components
from spssm.shape.model_files import SHIPPED_FOLDER, write_model
from spssm.shape.partition import Partition, Segment
from spssm.shape.remesh import VERTEX_COUNT, remesh
from spssm.shape.surface import Surface
from spssm.shape.surface_files import from_polydata, read_surface, to_polydata
from spssm.shape.training import TRAINING_FILE, TRAINING_VERSION
from spssm.storage import write_archive

NOTICE = (
    "Derived from the training shapes of the LLP26 model in musculoskeletal-models 0.2.4, Auckland Bioengineering "
    "Institute. Subject to the Mozilla Public License, v. 2.0: https://mozilla.org/MPL/2.0/"
)
RED, AMBER, GREEN, TEAL, BLUE = (
    (0.9, 0.35, 0.3),
    (0.95, 0.7, 0.2),
    (0.45, 0.78, 0.35),
    (0.2, 0.75, 0.75),
    (0.35, 0.55, 0.95),
)


def smoothly_divided(surface: Surface) -> Surface:
    divide = vtkButterflySubdivisionFilter()
    divide.SetInputData(to_polydata(surface))
    divide.Update()
    return from_polydata(divide.GetOutput())


def upright_model(files: list[Path]) -> tuple[ShapeModel, np.ndarray]:
    """The model and its shapes' coefficients. They are near LPS already; their long axis becomes z exactly."""
    surfaces = [smoothly_divided(read_surface(file)) for file in files]
    shapes = align_shapes([surface.vertices for surface in surfaces])
    mean, carried = remesh(surfaces[0].with_vertices(shapes.mean(axis=0)), VERTEX_COUNT, np.hstack(shapes))
    up = np.linalg.svd(mean.vertices - mean.centroid, full_matrices=False)[2][0]
    up *= np.sign(up[2])
    back = unit(np.cross(up, (1, 0, 0)))
    shapes = (carried.reshape(len(carried), -1, 3).swapaxes(0, 1) - mean.centroid) @ np.array(
        [np.cross(back, up), back, up]
    ).T
    shapes = align_shapes([shapes.mean(axis=0), *shapes])[1:]
    model = principal_components(shapes, mean.triangles)
    return model, np.array([model.coefficients(shape) for shape in shapes])


def farthest(mean: Surface, direction: tuple[float, float, float], among: np.ndarray) -> np.ndarray:
    return np.array([np.where(among, mean.vertices @ direction, -np.inf).argmax()])


def partition(mean: Surface, *regions: tuple[Segment, np.ndarray | bool]) -> Partition:
    """A vertex goes to the first region that holds it."""
    labels = np.select([np.broadcast_to(region, len(mean.vertices)) for _, region in regions], range(len(regions)))
    return Partition(mean, labels.astype(np.uint8), tuple(segment for segment, _ in regions))


def halves(mean: Surface) -> Partition:
    z = mean.vertices[:, 2]
    upper = z > (z.min() + z.max()) / 2
    return partition(
        mean, (Segment("proximal", RED, blend_mm=100), upper), (Segment("distal", BLUE, blend_mm=100), True)
    )


def annotated_femur(model: ShapeModel) -> ShapeModel:
    mean, points = model.mean, model.mean.vertices
    x, y, z = points.T
    below_top, above_bottom = z.max() - z, z - z.min()
    centre, radius = points[z.argmax()] - (0, 0, 23), 23.0
    for _ in range(10):
        on_head = points[(np.abs(np.linalg.norm(points - centre, axis=1) - radius) < 3) & (x < centre[0] + 8)]
        solution = np.linalg.lstsq(np.column_stack([2 * on_head, np.ones(len(on_head))]), (on_head**2).sum(axis=1))[0]
        centre, radius = solution[:3], np.sqrt(solution[3] + solution[:3] @ solution[:3])
    from_centre = np.linalg.norm(points - centre, axis=1)
    neck = np.abs(from_centre - 1.25 * radius) < 1
    along_neck = (points - centre) @ unit(np.average(points[neck], axis=0, weights=mean.vertex_areas[neck]) - centre)
    head = (along_neck < 0.85 * radius) & (from_centre < 1.4 * radius)
    knee, middle = above_bottom < 45, x[above_bottom < 45].mean()
    landmarks = {
        "head_centre": np.flatnonzero(head & (np.abs(along_neck) < 4)),
        "greater_trochanter": farthest(mean, (0, 0, 1), x > centre[0] + 35),
        "lesser_trochanter": farthest(mean, (-1, 1, 0), (below_top > 68) & (below_top < 110)),
        "medial_epicondyle": farthest(mean, (-1, 0, 0), knee & (above_bottom > 22)),
        "lateral_epicondyle": farthest(mean, (1, 0, 0), knee & (above_bottom > 22)),
        "medial_condyle": farthest(mean, (0, 1, 0), knee & (x < middle)),
        "lateral_condyle": farthest(mean, (0, 1, 0), knee & (x > middle)),
        "notch": farthest(mean, (0, 0, -1), (np.abs(x - middle) < 2) & (np.abs(y - y[knee].mean() + 5) < 6)),
    }
    ends = (
        (Segment("head", RED, blend_mm=20), head),
        (Segment("neck and trochanters", AMBER, blend_mm=40), below_top < 105),
    )
    condyles = Segment("condyles", BLUE, blend_mm=50), True
    partitions = {
        "default": partition(
            mean,
            *ends,
            (Segment("upper shaft", GREEN, blend_mm=100), below_top < above_bottom),
            (Segment("lower shaft", TEAL, blend_mm=100), above_bottom > 80),
            condyles,
        ),
        "halves": halves(mean),
        "head": partition(mean, ends[0], (Segment("rest", BLUE, blend_mm=20), True)),
        "anatomical": partition(mean, *ends, (Segment("shaft", GREEN, blend_mm=50), above_bottom > 80), condyles),
    }
    return replace(model, bone="femur", landmarks=landmarks, partitions=partitions)


def annotated_tibia(model: ShapeModel) -> ShapeModel:
    mean = model.mean
    x, y, z = mean.vertices.T
    below_top, above_bottom = z.max() - z, z - z.min()
    ankle = above_bottom < 30
    landmarks = {
        "eminence": farthest(mean, (0, 0, 1), below_top < 25),
        "medial_plateau": farthest(mean, (-1, 0, 0), below_top < 25),
        "lateral_plateau": farthest(mean, (1, 0, 0), below_top < 25),
        "tuberosity": farthest(mean, (0, -1, 0), (below_top > 40) & (below_top < 60)),
        "medial_malleolus": farthest(mean, (0, 0, -1), ankle),
        "plafond": farthest(mean, (0, 0, -1), np.hypot(x - x[ankle].mean() - 3, y - y[ankle].mean()) < 3),
    }
    plateau = Segment("plateau", RED, blend_mm=50), below_top < 70
    foot_end = Segment("ankle", BLUE, blend_mm=50), True
    partitions = {
        "default": partition(
            mean,
            plateau,
            (Segment("upper shaft", GREEN, blend_mm=100), below_top < above_bottom),
            (Segment("lower shaft", TEAL, blend_mm=100), above_bottom > 60),
            foot_end,
        ),
        "halves": halves(mean),
        "anatomical": partition(mean, plateau, (Segment("shaft", GREEN, blend_mm=50), above_bottom > 60), foot_end),
    }
    return replace(model, bone="tibia", landmarks=landmarks, partitions=partitions)


def subject_of(file: Path) -> str:
    return file.stem.split("_")[0]


def main(llp26: Path) -> None:
    training = {}
    for bone, annotated in (("femur", annotated_femur), ("tibia", annotated_tibia)):
        files = sorted(llp26.glob(f"{bone}*/*.ply"))
        model, coefficients = upright_model(files)
        model, subjects = annotated(model), list(map(subject_of, files))
        training[bone] = coefficients[np.argsort(subjects)]
        modes = model.modes.astype(np.float16)  # Halves the file, and moves no vertex by 0.02 mm.
        write_model(SHIPPED_FOLDER / f"{bone}.npz", replace(model, modes=modes, side="left", notice=NOTICE))
        print(f"{bone}: {len(model.mean.vertices)} vertices, {len(model.modes)} modes")
    trusted = sorted(map(subject_of, llp26.glob("femur/*.ply")))
    header = {"notice": NOTICE, "subjects": sorted(subjects), "trusted": trusted}
    write_archive(TRAINING_FILE, "training set", TRAINING_VERSION, header, training)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Whether painting pays: `python -m benchmarks.painting [SUBJECTS]`.

Left-out femurs get a deformity that no preset is made for, and the default method fits their images with no partition,
with the default preset, and with that preset edited as docs/partitions.md describes. The error is taken round the
deformity.
"""

import sys

import numpy as np

from spssm.analysis.examples import femur_example
from spssm.fitting.reconstruction import reconstruct
from spssm.shape.deformities import with_coxa_vara, with_malunion
from spssm.shape.distance import surface_error
from spssm.shape.editing.cleanup import fixed, problems
from spssm.shape.editing.draft import Draft
from spssm.shape.editing.regions import plane_side, standard_cuts
from spssm.shape.training import trusted_subjects

MALUNION_HEIGHT, MALUNION_DEG, VARA_DEG = 0.28, 20.0, 25.0
REGION_MM = 50.0


def at_malunion(mean):
    heights = mean.vertices[:, 2]
    return heights - heights.min() - MALUNION_HEIGHT * np.ptp(heights)


def with_new_segment(model, region, blend_mm):
    draft = Draft.of(model.partitions["default"]).with_segment()
    draft = draft.assigned(region, len(draft.segments) - 1).with_settings(len(draft.segments) - 1, blend_mm=blend_mm)
    while found := problems(draft):
        draft = fixed(draft, found[0])
    return draft.partition


def painted_malunion(model):
    return with_new_segment(model, np.abs(at_malunion(model.mean)) < 12, 30)


def painted_neck(model):
    (point, normal), vertex = standard_cuts(model)["neck"]
    near = np.linalg.norm(model.mean.vertices - point - 22 * normal, axis=1) < 44
    neck = plane_side(model.mean, (point - 20 * normal, normal), vertex, connected=True) & near
    return with_new_segment(model, neck & (model.partitions["default"].labels != 0), 25)


CASES = {
    "malunion": (
        lambda femur, side: with_malunion(femur, MALUNION_HEIGHT, MALUNION_DEG),
        painted_malunion,
        lambda model: np.abs(at_malunion(model.mean)) < 5,
    ),
    "coxa vara": (
        lambda femur, side: with_coxa_vara(femur, side, VARA_DEG),
        painted_neck,
        lambda model: model.landmarks["head_centre"],
    ),
}


def errors(subject, deformity, paint, site):
    example = femur_example(deformity, subject=subject)
    model, truth = example.models["femur"], example.truth["femur"]
    region = truth.vertices[site(model)].mean(axis=0), REGION_MM
    fits = (reconstruct(example.study, example.models, partition) for partition in ("none", "default", paint(model)))
    return [surface_error(fit.bones["femur"].surface, truth, region) for fit in fits]


def main(count):
    for name, case in CASES.items():
        print(f"{name}: RMS mm within {REGION_MM:.0f} mm, with no partition, the default preset, the painted one")
        rows = []
        for subject in trusted_subjects()[:count]:
            rows.append(errors(subject, *case))
            print(f"  {subject}", *(f"{error:6.2f}" for error in rows[-1]), flush=True)
        none, preset, painted = means = np.mean(rows, axis=0)
        print("  mean ", *(f"{error:6.2f}" for error in means))
        print(f"  painting lowers it by {1 - painted / preset:.0%} from the preset, {1 - painted / none:.0%} from none")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else None)

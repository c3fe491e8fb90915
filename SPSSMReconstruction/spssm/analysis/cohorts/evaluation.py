"""The papers' experiments on any folder of bones, each left out of the model that is fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from spssm import __version__
from spssm.analysis.cohorts.comparisons import SUMMARY_COLUMNS, TEST_COLUMNS, paired_tests, summary
from spssm.analysis.cohorts.experiments import EXPERIMENTS, Scene, suitable_experiments
from spssm.analysis.cohorts.jobs import Answer, Job, Workers, fingerprint, run_jobs
from spssm.analysis.cohorts.plots import error_plot
from spssm.analysis.cohorts.spreadsheets import write_table
from spssm.analysis.folders import indexed_folder
from spssm.analysis.setups import simulated_study
from spssm.errors import InputError
from spssm.fitting.methods import method_named
from spssm.fitting.published.limits import LEAST_SHAPES, NEED_MASKS
from spssm.fitting.reconstruction import reconstruct
from spssm.imaging.study import Study
from spssm.progress import Progress, silent
from spssm.rigid import procrustes
from spssm.shape.build import TrainingSet, training_set
from spssm.shape.distance import mean_squared_distance, surface_error
from spssm.shape.model import ShapeModel
from spssm.shape.model_files import read_model, write_model
from spssm.shape.surface_files import read_surface, surface_paths, write_surface
from spssm.storage import output_folder

MIN_SURFACES = 3
TOO_FEW = f"leaving one out needs at least {MIN_SURFACES} usable surfaces, and one of them to test"
TWIN_MM = 0.25
"""Shapes that differ by less than this along their normals are copies of one bone."""
FIT_COLUMNS = ("experiment", "condition", "method", "subject", "error_mm", "two_way_error_mm", "trusted", "failure")


@dataclass(frozen=True)
class Evaluation:
    bone: str
    fits: list[Answer]
    summary: list[Answer]
    tests: list[Answer]
    unused: dict[str, str]
    """The surfaces and methods that have no part in it, and why."""


@dataclass(frozen=True)
class Plan:
    surfaces: Sequence[Path]
    also_train: Sequence[Path] = ()
    """Surfaces that join every model and are never tested."""
    label: int | None = None
    subjects: int | None = None
    """How many of the surfaces are tested, if not all."""
    experiment: str | None = None
    methods: Sequence[str] = ()
    masks: bool = False

    def __post_init__(self) -> None:
        for method in self.methods:
            method_named(method)
        if self.subjects is not None and self.subjects < 1:
            raise InputError("at least one subject must be left out")


def evaluate(plan: Plan, out: Path, workers: Workers, progress: Progress = silent) -> Evaluation:
    """Write the tables and plots. Fits that `out` has on record are not repeated."""
    testable, extra = ([file.resolve() for file in surface_paths(given)] for given in (plan.surfaces, plan.also_train))
    out = output_folder(out).resolve()
    work = out / "work" / fingerprint([plan.label, len(testable)], testable + extra)[:12]
    prepare = partial(_prepare, plan, testable, extra, work, progress)
    prepared = Job(prepare, work / "subjects.json", fingerprint(plan.subjects))()
    names = suitable_experiments(read_model(work / "0" / "model.npz"), plan.experiment)
    wanted = [(name, method) for name in names for method in plan.methods or EXPERIMENTS[name].methods]
    shapes = prepared["shapes_per_model"]
    skipped = {
        method: f"it needs a model of {LEAST_SHAPES[method]} shapes, and these have {shapes}"
        for _, method in wanted
        if shapes < LEAST_SHAPES.get(method, 0)
    }
    if plan.methods and skipped:
        raise InputError("cannot run {}: {}".format(*skipped.popitem()))
    jobs = {
        (name, condition, method, subject): _job(work / str(number), name, condition, method, plan.masks)
        for number, subject in enumerate(prepared["subjects"])
        for name in names
        for condition in EXPERIMENTS[name].conditions
        for method in plan.methods or EXPERIMENTS[name].methods
        if method not in skipped
    }
    answers = {}
    for key, answer in run_jobs(jobs, workers):
        answers[key] = {"failure": answer["error"]} if "error" in answer else answer
        progress(len(answers) / len(jobs), f"{len(answers)}/{len(jobs)} {key[3]}, {key[1]}, {key[2]}")
    fits = [dict(zip(FIT_COLUMNS, key, strict=False)) | answers[key] for key in jobs]
    bone, unused = prepared["bone"], prepared["unused"] | skipped
    result = Evaluation(bone, fits, summary(fits, bone), paired_tests(fits), unused)
    with indexed_folder(out, "evaluation.json") as (scratch, index):
        index |= {"version": 1, "spssm": __version__, "masks": plan.masks, **prepared, "unused": unused}
        write_table(scratch / "fits.csv", FIT_COLUMNS, fits)
        write_table(scratch / "summary.csv", SUMMARY_COLUMNS, result.summary)
        write_table(scratch / "tests.csv", TEST_COLUMNS, result.tests)
        for name in names:
            own = ([row for row in rows if row["experiment"] == name] for rows in (fits, result.summary))
            plot = error_plot(f"{EXPERIMENTS[name].title}: {result.bone}", *own)
            (scratch / f"{name}.svg").write_text(plot, encoding="utf-8")
    return result


def _prepare(plan: Plan, testable: list[Path], extra: list[Path], work: Path, progress: Progress) -> Answer:
    """Write each tested bone, upright and of the model's side, and the model of all the others."""
    files = testable + extra
    if len(files) < MIN_SURFACES:
        raise InputError(TOO_FEW)
    training = training_set(files, plan.label, lambda _, step: progress(0, step))
    candidates = [index for index, each in enumerate(training.used) if Path(each.name) in testable]
    if len(training.used) < MIN_SURFACES or not candidates:
        raise InputError(TOO_FEW)
    whole = training.model()
    suitable_experiments(whole, plan.experiment)
    # A higher limit adds subjects to those of a lower one, whose fits are then kept.
    tested = np.random.default_rng(0).permutation(candidates)[: plan.subjects]
    for index in tested:
        _refuse_twin(training, index)
    for number, index in enumerate(tested):
        model, registration = training.model(without=index), training.used[index]
        bone = read_surface(registration.name, plan.label)
        bone = bone.mirrored() if registration.mirrored else bone
        upright = bone.transformed(procrustes(registration.shape, model.mean.vertices))
        write_model(work / str(number) / "model.npz", model)
        write_surface(work / str(number) / "bone.ply", upright)
    named_alike = len({file.name for file in files}) < len(files)
    names = {str(file): str(file) if named_alike else file.name for file in files}
    return {
        "bone": whole.bone,
        "shapes_per_model": len(training.used) - 1,
        "subjects": [names[training.used[index].name] for index in tested],
        "unused": {names[each.name]: each.fault for each in training.correspondence.registrations if each.fault},
    }


def _refuse_twin(training: TrainingSet, index: int) -> None:
    """A copy under another name would put the tested bone into its own model."""
    normals = training.correspondence.template.with_vertices(training.shapes[index]).normals
    gaps = np.sqrt(np.mean(np.einsum("svd,vd->sv", training.shapes - training.shapes[index], normals) ** 2, axis=1))
    gaps[index] = np.inf
    if gaps.min() < TWIN_MM:
        first, second = (training.used[each].name for each in (index, gaps.argmin()))
        raise InputError(f"{first} and {second} are the same bone: remove one")


def _job(subject: Path, experiment: str, condition: str, method: str, masks: bool) -> Job:
    settings = experiment, condition, method, masks or method in NEED_MASKS
    inputs = fingerprint(settings)
    return Job(partial(_fit, subject, *settings), subject / f"{method}-{inputs[:12]}.json", inputs)


def _fit(subject: Path, experiment: str, condition: str, method: str, masks: bool) -> Answer:
    model, scene, study = _simulated(subject, experiment, condition)
    if not masks:
        study = replace(study, views=tuple(replace(view, masks={}) for view in study.views))
    result = reconstruct(study, {str(model.bone): model}, scene.partitions.get(method), method)
    found = result.bones[str(model.bone)].surface
    scored = np.isin(found.triangles, model.cap).sum(axis=1) == 0
    if scene.region:
        centre, radius = scene.region
        scored &= np.linalg.norm(found.vertices[found.triangles].mean(axis=1) - centre, axis=1) < radius
    if not scored.any():
        raise InputError("the fit lies far from the bone")
    return {
        "error_mm": round(mean_squared_distance(found, scene.truth, scored) ** 0.5, 4),
        "two_way_error_mm": round(surface_error(found, scene.truth, scene.region), 4),
        "trusted": result.trusted,
    }


@lru_cache(maxsize=1)
def _simulated(subject: Path, experiment: str, condition: str) -> tuple[ShapeModel, Scene, Study]:
    """Every method gets the same images."""
    model = read_model(subject / "model.npz")
    scene = EXPERIMENTS[experiment].conditions[condition](read_surface(subject / "bone.ply"), model)
    return model, scene, simulated_study({str(model.bone): scene.truth}, str(model.side), scene.shots, masks=True)

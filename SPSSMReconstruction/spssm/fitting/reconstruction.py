"""The main job: from a study to its bones and a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path

from spssm.fitting.choices import ModelChoice, PartitionChoice, bone_priors
from spssm.fitting.methods import method_named
from spssm.fitting.published.limits import refuse_unsuited
from spssm.fitting.result import BoneResult, Reconstruction, ViewResult
from spssm.fitting.sides import side_reasons
from spssm.fitting.solving.fractures import break_notes, break_reasons, fragment_reaches, ring_at
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.refinement import JUDGING
from spssm.fitting.start.bones import find_bones, joined
from spssm.fitting.verdict import DEFAULT_LIMITS, PUBLISHED_LIMITS, judge
from spssm.fitting.views.evidence import study_evidence
from spssm.imaging.study import Study
from spssm.imaging.study_files import read_study
from spssm.progress import Progress, silent
from spssm.shape.partition import Partition

PUBLISHED_NOTE = (
    "This published method is for comparison. Its verdict says only that the bone was found; "
    "errors of several millimetres are normal for it."
)


def reconstruct(
    study: Study | Path | str,
    models: Mapping[str, ModelChoice] | None = None,
    partition: PartitionChoice | None = None,
    method: str = "default",
    progress: Progress = silent,
    preview: Callable[[Reconstruction], None] | None = None,
) -> Reconstruction:
    """Fit every bone of a study, or of a study file. Raises `InputError` on input that cannot be used.

    `models` replaces the shipped model of a bone. `partition` is a preset's name, "none", a file or a `Partition`.
    `preview` gets the unjudged bones as they converge. Check `trusted` before using the result.
    """
    chosen = method_named(method)
    progress(0.0, "Reading the study")
    given = study if isinstance(study, Study) else read_study(study)
    priors = bone_priors(given, models or {}, partition, chosen.preset)
    if chosen.published:
        refuse_unsuited(method, given, priors)
    views = study_evidence(given)
    progress(0.1, "Looking for the " + " and ".join(given.bones))

    def unjudged(fit: Fit) -> Reconstruction:
        bones = {bone: _bone_result(given, fit, bone, chosen.partitioned) for bone in fit.bones}
        cameras = tuple(ViewResult(fit.camera(view)) for view in views)
        return Reconstruction(given, method, bones, cameras, ("the fit has not finished",), given.notes)

    def watch(fraction: float, fit: Fit) -> None:
        progress(0.5 + 0.4 * fraction, "Fitting the shape")
        if preview:
            preview(unjudged(fit))

    with ThreadPool(1) as helper:
        for prior in priors.values() if not chosen.published else ():
            helper.apply_async(prior.prepare)
        trials = find_bones(given, priors, views)
        side_check = helper.apply_async(side_reasons, (trials, given.side))
        start = joined(trials, priors, views)
        watch(0.0, start)
        fit = chosen.run(start, watch)
        progress(0.95, "Checking the fit")
        doubts = side_check.get()
    judged, reasons = judge(fit, PUBLISHED_LIMITS if chosen.published else DEFAULT_LIMITS)
    reaches = fragment_reaches(fit, JUDGING)
    result = replace(unjudged(fit), views=judged, reasons=(*doubts, *break_reasons(reaches), *reasons))
    notes = [
        f"Fragments do not show their own torsion: the restored {name} rests on {bone.restored_from}."
        for name, bone in result.bones.items()
        if bone.restored_from
    ]
    progress(1.0, "Done")
    return replace(result, notes=(*given.notes, *notes, *break_notes(reaches), *[PUBLISHED_NOTE] * chosen.published))


def _bone_result(study: Study, fit: Fit, bone: str, partitioned: bool) -> BoneResult:
    state = fit.bones[bone]
    shape = state.surface.with_vertices(state.surface.vertices.astype(float))
    breaks = {
        fragment: float(shape.vertices[ring_at(state.prior, reach.height), 2].mean())
        for (name, fragment), reach in fragment_reaches(fit, JUDGING).items()
        if name == bone
    }
    restored_from = ("the mirrored opposite leg" if bone in study.opposite else "the population") if breaks else None
    poses = dict(sorted(state.poses.items(), key=lambda item: (item[0].moment, item[0].fragment == "distal")))
    partition = state.prior.partition if partitioned else Partition.whole(state.prior.model.mean)
    return BoneResult(
        state.prior.model,
        partition,
        shape,
        poses,
        fit.times_seen(bone),
        breaks,
        restored_from,
        fit.posteriors.get(bone),
    )

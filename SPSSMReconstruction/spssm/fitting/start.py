"""The automatic start: several hypotheses per bone, kept until the evidence separates them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from spssm.errors import InputError
from spssm.fitting.evidence import ViewEvidence
from spssm.fitting.fractures import least_fragment
from spssm.fitting.knee import KNEE_ENDS, across_the_knee, knee_centre
from spssm.fitting.landmarks import LANDMARK_MM, landmark_anchors, landmark_misses, landmark_poses
from spssm.fitting.prior import COARSE, ShapePrior
from spssm.fitting.problem import Anchor, Fit, Sighting
from spssm.fitting.refinement import TRIAL, merit, refined
from spssm.fitting.search import seeded, swept
from spssm.fitting.solver import BoneState, Placement
from spssm.fitting.templates import ENDS, Candidate, EndTemplate
from spssm.imaging.study import Study
from spssm.rigid import make_pose, procrustes, transform_points, unit

TRIALS = 5
RIVAL = 0.7
"""A hypothesis is tried if its reward is this share of the best."""
KNEE_GAP_MM = 25.0


@dataclass(frozen=True, eq=False)
class Trial:
    """A coarse fit of one bone or fragment at one moment."""

    fit: Fit
    merit: float

    @property
    def state(self) -> BoneState:
        return next(iter(self.fit.bones.values()))

    def end_pose(self, template: EndTemplate) -> np.ndarray:
        """The similarity that lays the template on this fit."""
        knob, pose = template.vertices[::7], next(iter(self.state.poses.values()))
        return pose @ procrustes(self.state.prior.mean[knob], self.state.surface.vertices[knob], scale=True)


class Seeker:
    """Finds one bone, or one fragment of it, in the views of one moment."""

    def __init__(self, bone: str, prior: ShapePrior, placement: Placement, views: Sequence[ViewEvidence]) -> None:
        self.bone, self.prior, self.placement = bone, prior, placement
        self.views = [v for v in views if v.view.moment == placement.moment and v.view.shows(bone, placement.fragment)]
        ends = (EndTemplate(bone, prior.model, end) for end in ENDS if placement.fragment in ("", end))
        self.templates = {template.end: template for template in ends if not template.is_cut}
        self.landmarks = landmark_anchors(prior.model, (Sighting(view, bone, placement) for view in self.views))

    def searched(self) -> list[Trial]:
        return self.tried(swept(list(self.templates.values()), self.views)) if len(self.views) > 1 else []

    def near(self, poses: Sequence[np.ndarray] | np.ndarray) -> list[Trial]:
        return self.near_ends(dict.fromkeys(self.templates, poses)) if len(poses) else []

    def near_ends(self, poses: Mapping[str, Sequence[np.ndarray] | np.ndarray]) -> list[Trial]:
        ends = [(self.templates[end], np.array(poses[end])) for end in poses if end in self.templates]
        return self.tried([each for template, seeds in ends for each in seeded(template, seeds, self.views)])

    def near_trial(self, trial: Trial) -> list[Trial]:
        return self.near_ends({end: [trial.end_pose(template)] for end, template in self.templates.items()})

    def tried(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """Coarse fits from the best single ends and pairs of ends, best first."""
        by_end = [[each for each in candidates if each.template.end == end][:6] for end in ENDS]
        pairs = [pair for pair in product(*by_end) if _one_bone(*pair)]
        hypotheses: list[tuple[Candidate, ...]] = [*pairs, *((each,) for ends in by_end for each in ends)]
        rewards = [sum(each.reward for each in ends) - self._landmark_cost(ends) for ends in hypotheses]
        order = np.argsort(rewards)[::-1][:TRIALS]
        rivals = [
            index for index in order if rewards[index] >= rewards[order[0]] - (1 - RIVAL) * abs(rewards[order[0]])
        ]
        fits = [refined(self._begun(hypotheses[index]), TRIAL) for index in rivals]
        return ranked([Trial(fit, merit(fit)) for fit in fits])

    def _landmark_cost(self, ends: Sequence[Candidate]) -> float:
        if not self.landmarks:
            return 0.0
        misses = [np.linalg.norm(landmark_misses(self.landmarks, self.prior.model, e.pose), axis=1) for e in ends]
        return float(10 * np.log1p((np.min(misses, axis=0) / LANDMARK_MM) ** 2).sum())

    def _begun(self, ends: Sequence[Candidate]) -> Fit:
        anchors = []
        for candidate, view in product(ends, self.views):
            vertices = candidate.template.vertices[::60]
            points = transform_points(candidate.poses[view.index], self.prior.mean[vertices])
            if candidate.template.in_view(candidate.poses[view.index], view):
                anchors.append(
                    Anchor(
                        Sighting(view, self.bone, self.placement), vertices[:, None], view.camera.project(points), 4.0
                    )
                )
        rotation = unit(ends[0].pose[:3, :3])
        pose = make_pose(rotation, ends[0].centre - rotation @ ends[0].template.centre)
        return unfitted(self.views, {self.bone: self.prior}, {self.bone: {self.placement: pose}}).anchored(
            anchors, 1 + len(ends)
        )


def unfitted(
    views: Sequence[ViewEvidence], priors: Mapping[str, ShapePrior], poses: Mapping[str, Mapping[Placement, np.ndarray]]
) -> Fit:
    """Mean shapes at these poses."""
    states = {bone: BoneState(priors[bone], np.zeros(priors[bone].count(COARSE)), poses[bone]) for bone in poses}
    broken = {(bone, each.fragment) for bone in poses for each in poses[bone] if each.fragment}
    return replace(Fit.begin(views, states), fragments={(b, f): least_fragment(priors[b], f) for b, f in broken})


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.merit)


def find_bones(
    study: Study, priors: Mapping[str, ShapePrior], views: Sequence[ViewEvidence]
) -> dict[tuple[str, Placement], Trial]:
    """The best trial of each bone or fragment at each moment that shows it."""
    parts = [(bone, fragment) for bone in priors for fragment in (ENDS if bone in study.fractured else ("",))]
    found: dict[tuple[str, Placement], Trial] = {}
    latest: dict[tuple[str, str], Trial] = {}
    # A moment with more views is the surer one to begin with.
    for moment in sorted(study.moments, key=lambda moment: -min(2, sum(v.view.moment == moment for v in views))):
        seekers = {part: Seeker(part[0], priors[part[0]], Placement(moment, part[1]), views) for part in parts}
        trials = {part: _trials(study, seeker, latest.get(part)) for part, seeker in seekers.items() if seeker.views}
        knee = [part for part in trials if part[0] in KNEE_ENDS and KNEE_ENDS[part[0]] in seekers[part].templates]
        if len(knee) == 2:
            trials |= zip(
                knee, _one_knee([seekers[part] for part in knee], [trials[part] for part in knee]), strict=True
            )
        for part, options in trials.items():
            if not options:
                raise InputError(
                    f"found no {' '.join(filter(None, part[::-1]))} at moment {moment}: at least two views of one "
                    "moment must show an end of it with some shaft; check the cameras, or give three landmarks"
                )
            found[part[0], seekers[part].placement] = latest[part] = options[0]
    for bone, fragment in set(parts) - latest.keys():
        raise InputError(f"no view shows the {f'{fragment} {bone}'.strip()}")
    return found


def joined(
    trials: Mapping[tuple[str, Placement], Trial], priors: Mapping[str, ShapePrior], views: Sequence[ViewEvidence]
) -> Fit:
    """One fit, with one shape per bone, that lies where the separate trials lie."""
    poses: dict[str, dict[Placement, np.ndarray]] = {}
    anchors = []
    for (bone, placement), trial in sorted(trials.items(), key=lambda item: item[0][1]):
        poses.setdefault(bone, {})[placement] = trial.state.poses[placement]
        for sighting in trial.fit.sightings():
            contour = trial.fit.contour(sighting)
            anchors.append(Anchor(sighting, contour.vertices[::3, None], contour.pixels[::3], 1.5))
    return unfitted(views, priors, {bone: poses[bone] for bone in priors}).anchored(anchors)


def _trials(study: Study, seeker: Seeker, earlier: Trial | None) -> list[Trial]:
    """The user's word comes first, then where the bone was a moment ago, and then the search."""
    hints = landmark_poses(seeker.landmarks, seeker.prior.model, seeker.views)
    if seeker.bone in study.start and not earlier:
        hints.append(study.start[seeker.bone])
    trials = seeker.near(hints)
    if trials:
        return trials
    if earlier:
        trials = seeker.near_trial(earlier)
        if trials and trials[0].merit / len(seeker.views) > 0.7 * earlier.merit / len(earlier.fit.views) > 0:
            return trials
    return ranked(trials + seeker.searched())


def _one_knee(seekers: Sequence[Seeker], trials: Sequence[list[Trial]]) -> list[list[Trial]]:
    """Femur and tibia that meet. Where the best two do not, each bone is also sought across the knee from the other."""

    def knee_pose(which: int, trial: Trial) -> np.ndarray:
        return trial.end_pose(seekers[which].templates[KNEE_ENDS[seekers[which].bone]])

    def meet(pair: Sequence[Trial]) -> bool:
        poses = [knee_pose(which, trial) for which, trial in enumerate(pair)]
        centres = [transform_points(pose, knee_centre(s.prior.model)) for pose, s in zip(poses, seekers, strict=True)]
        across = unit(poses[0][:3, 0]) @ unit(poses[1][:3, 0])
        return bool(np.linalg.norm(centres[0] - centres[1]) < KNEE_GAP_MM and across > 0.6)

    if all(trials) and meet([options[0] for options in trials]):
        return list(trials)
    options = [list(each) for each in trials]
    for known, sought in ((0, 1), (1, 0)):
        for trial in trials[known][:2]:
            seeds = across_the_knee(seekers[known].prior.model, knee_pose(known, trial), seekers[sought].prior.model)
            options[sought] += seekers[sought].near_ends({KNEE_ENDS[seekers[sought].bone]: seeds})
    if not all(options):
        return options
    apart_cost = 0.3 * max(abs(trial.merit) for each in options for trial in each)
    best = max(product(*options), key=lambda pair: sum(trial.merit for trial in pair) - apart_cost * (not meet(pair)))
    return [[trial] for trial in best]


def _one_bone(proximal: Candidate, distal: Candidate) -> bool:
    """Whether two ends can belong to one bone, however twisted."""
    span = proximal.centre - distal.centre
    length = np.linalg.norm(span) / np.linalg.norm(proximal.template.centre - distal.template.centre)
    in_line = all(unit(each.pose[:3, 2]) @ unit(span) > np.cos(np.radians(35)) for each in (proximal, distal))
    return bool(0.55 < length < 1.4 and in_line and unit(proximal.pose[:3, 0]) @ unit(distal.pose[:3, 0]) > 0.1)

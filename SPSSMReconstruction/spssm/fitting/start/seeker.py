"""The search for one bone, or one fragment of it, in the views of one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from spssm.fitting.ends import ENDS
from spssm.fitting.shapes.prior import ShapePrior
from spssm.fitting.solving.landmarks import LANDMARK_MM, landmark_anchors, landmark_misses
from spssm.fitting.solving.problem import Anchor, Fit, Sighting
from spssm.fitting.solving.refinement import TRIAL, refined
from spssm.fitting.solving.solver import Placement
from spssm.fitting.start.search import seeded, swept
from spssm.fitting.start.segment_search import with_segments_found
from spssm.fitting.start.templates import Candidate, EndTemplate
from spssm.fitting.start.trial import Trial, ranked, unfitted
from spssm.fitting.views.evidence import ViewEvidence
from spssm.rigid import make_pose, transform_points, unit
from spssm.shape.surface import spread_points

MOST_VIEWS = 8
"""The search pairs views, so it takes only the most varied: half as many if all aim at one place. The fit takes all."""
MOST_TRIALS = 8
CLOSE_RIVAL, FAR_RIVAL = 0.85, 0.55
"""A hypothesis is tried if its reward is this share of the best: the second applies while the best is in doubt."""
OTHER_TURNS_DEG = (-40, 40)

Poses = Sequence[np.ndarray] | np.ndarray


class Seeker:
    """Each method gives trials, best first."""

    def __init__(self, bone: str, prior: ShapePrior, placement: Placement, views: Sequence[ViewEvidence]) -> None:
        self.bone, self.prior, self.placement = bone, prior, placement
        showing = [v for v in views if v.view.moment == placement.moment and v.view.shows(bone, placement.fragment)]
        self.views = _most_varied(showing)
        ends = (EndTemplate(bone, prior.model, end) for end in ENDS if placement.fragment in ("", end))
        self.templates = {template.end: template for template in ends if not template.is_cut}
        self.landmarks = landmark_anchors(prior.model, (Sighting(view, bone, placement) for view in self.views))

    def searched(self, thorough: bool = True) -> list[Trial]:
        if len(self.views) < 2 or not self.templates:
            return []
        candidates = swept(list(self.templates.values()), self.views)
        if not thorough:
            return self._tried(candidates, 3)
        trials = self._tried(candidates, MOST_TRIALS, FAR_RIVAL)
        for pair in _paired_with_best(candidates)[:3]:
            if trials[0].is_doubtful:
                trials = ranked([*trials, with_segments_found(Trial(refined(self._begun(pair), TRIAL)))])
        return self.reconsidered(trials)

    def near(self, poses: Mapping[str, Poses], most: int = 3) -> list[Trial]:
        """From rough poses of each end."""
        ends = [(self.templates[end], np.array(poses[end])) for end in self.templates if len(poses.get(end, ()))]
        found = [each for template, seeds in ends for each in seeded(template, seeds, self.views)]
        return self._tried(found, most)

    def end_poses(self, trial: Trial, turns_deg: Sequence[float] = (0,)) -> dict[str, Poses]:
        """Where the trial has each end that is in view, turned about its shaft."""
        seen = {end: template for end, template in self.templates.items() if end in trial.end_scores}
        return {end: trial.end_pose(template) @ template.turns(turns_deg) for end, template in seen.items()}

    def reconsidered(self, trials: list[Trial]) -> list[Trial]:
        """If the best is in doubt, try it afresh from its knobs alone, whose shaft may have strayed, and turned."""
        if not trials or not trials[0].is_doubtful or not trials[0].end_scores:
            return trials
        knobs = [
            Candidate(self.templates[end], {view.index: poses[0] for view in self.views}, 0.0)
            for end, poses in self.end_poses(trials[0]).items()
        ]
        if knobs:
            trials = ranked([*trials, with_segments_found(Trial(refined(self._begun(knobs), TRIAL[1:])))])
        for turn in OTHER_TURNS_DEG:
            if trials[0].is_doubtful:
                trials = ranked(trials + self.near(self.end_poses(trials[0], [turn])))
        return trials

    def _tried(self, candidates: Sequence[Candidate], most: int, least_share: float = CLOSE_RIVAL) -> list[Trial]:
        """Coarse fits from the best single ends and pairs of ends."""
        by_end = [[each for each in candidates if each.template.end == end][:6] for end in ENDS]
        pairs = [pair for pair in product(*by_end) if _one_bone(*pair)]
        hypotheses: list[tuple[Candidate, ...]] = [*pairs, *((each,) for ends in by_end for each in ends)]
        rewards = np.array([sum(each.reward for each in ends) - self._landmark_cost(ends) for ends in hypotheses])
        trials: list[Trial] = []
        for index in np.argsort(-rewards)[:most]:
            share = least_share if trials and trials[0].is_doubtful else CLOSE_RIVAL
            if rewards[index] < rewards.max() - (1 - share) * abs(rewards.max()):
                break
            trial = Trial(refined(self._begun(hypotheses[index]), TRIAL))
            promising = not trials or trial.merit > 0.7 * trials[0].merit
            trials = ranked([*trials, with_segments_found(trial) if promising else trial])
        return trials

    def _landmark_cost(self, ends: Sequence[Candidate]) -> float:
        if not self.landmarks:
            return 0.0
        misses = [np.linalg.norm(landmark_misses(self.landmarks, self.prior.model, e.pose), axis=1) for e in ends]
        return float(10 * np.log1p((np.min(misses, axis=0) / LANDMARK_MM) ** 2).sum())

    def _begun(self, ends: Sequence[Candidate]) -> Fit:
        anchors = []
        for candidate, view in product(ends, self.views):
            vertices, pose = candidate.template.vertices[::60], candidate.poses[view.index]
            if candidate.template.in_view(pose, view):
                pixels = view.camera.project(transform_points(pose, self.prior.mean[vertices]))
                anchors.append(Anchor(Sighting(view, self.bone, self.placement), vertices[:, None], pixels, 4.0))
        rotation = unit(ends[0].pose[:3, :3])
        pose = make_pose(rotation, ends[0].centre - rotation @ ends[0].template.centre)
        mean = unfitted(self.views, {self.bone: self.prior}, {self.bone: {self.placement: pose}})
        return mean.anchored(anchors, 1 + len(ends))


def _most_varied(views: list[ViewEvidence]) -> list[ViewEvidence]:
    one_field = len(views) > 0 and np.ptp([view.aim for view in views], axis=0).max() < 60
    most = (
        MOST_VIEWS // 2
        if one_field and not any(v.view.landmarks or v.camera.uncertainty for v in views)
        else MOST_VIEWS
    )
    if len(views) <= most:
        return views
    places = np.array([np.append(view.aim, 200 * np.outer(view.camera.axis, view.camera.axis)) for view in views])
    return [views[index] for index in sorted(spread_points(places, 1.0)[:most])]


def _paired_with_best(candidates: Sequence[Candidate]) -> list[tuple[Candidate, ...]]:
    """A deformed end is often found in its place, but turned wrongly and ranked low. The better end gives the turn."""
    pairs: list[tuple[Candidate, ...]] = []
    best = max(candidates, key=lambda each: each.reward, default=None)
    for other in candidates:
        if best and other.template is not best.template:
            turns = other.template.turns(range(0, 360, 15))
            turn = turns[((other.pose @ turns)[:, :3, 0] @ best.pose[:3, 0]).argmax()]
            turned = replace(other, poses={index: pose @ turn for index, pose in other.poses.items()})
            pairs.append((best, turned) if best.template.end == ENDS[0] else (turned, best))
    return [pair for pair in pairs if _one_bone(*pair)]


def _one_bone(proximal: Candidate, distal: Candidate) -> bool:
    """Whether two ends can belong to one bone, however twisted."""
    span = proximal.centre - distal.centre
    length = np.linalg.norm(span) / np.linalg.norm(proximal.template.centre - distal.template.centre)
    in_line = all(unit(each.pose[:3, 2]) @ unit(span) > np.cos(np.radians(35)) for each in (proximal, distal))
    return bool(0.55 < length < 1.4 and in_line and unit(proximal.pose[:3, 0]) @ unit(distal.pose[:3, 0]) > 0.1)

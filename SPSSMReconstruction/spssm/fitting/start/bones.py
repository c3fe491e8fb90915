"""The automatic start: several hypotheses per bone, kept until the evidence separates them."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np

from spssm.errors import InputError
from spssm.fitting.ends import ENDS
from spssm.fitting.parallel import in_parallel
from spssm.fitting.shapes.prior import ShapePrior
from spssm.fitting.solving.knee import KNEE_ENDS, across_the_knee, knee_centre
from spssm.fitting.solving.landmarks import landmark_poses
from spssm.fitting.solving.problem import Anchor, Fit
from spssm.fitting.solving.solver import Placement
from spssm.fitting.start.seeker import Seeker
from spssm.fitting.start.segment_search import with_segments_settled
from spssm.fitting.start.trial import Trial, ranked, unfitted
from spssm.fitting.views.evidence import ViewEvidence
from spssm.imaging.study import Study
from spssm.rigid import transform_points, unit

KNEE_GAP_MM = 25.0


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
        shown = [part for part in parts if seekers[part].views]
        trials = dict(zip(shown, in_parallel(partial(_trials, study, latest), map(seekers.get, shown)), strict=True))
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
    for bone, placement in sorted(trials, key=lambda part: part[1]):
        trial = with_segments_settled(trials[bone, placement])
        poses.setdefault(bone, {})[placement] = trial.state.poses[placement]
        for sighting in trial.fit.sightings():
            contour = trial.fit.contour(sighting)
            anchors.append(Anchor(sighting, contour.vertices[::3, None], contour.pixels[::3], 1.5))
    return unfitted(views, priors, {bone: poses[bone] for bone in priors}).anchored(anchors)


def _trials(study: Study, latest: Mapping[tuple[str, str], Trial], seeker: Seeker) -> list[Trial]:
    """The user's word comes first, then where the bone was a moment ago, and then the search."""
    earlier = latest.get((seeker.bone, seeker.placement.fragment))
    hints = landmark_poses(seeker.landmarks, seeker.prior.model, seeker.views)
    if seeker.bone in study.start and not earlier:
        hints.append(study.start[seeker.bone])
    trials = seeker.reconsidered(seeker.near(dict.fromkeys(ENDS, hints)))
    if trials:
        return trials
    if earlier:
        trials = seeker.near(seeker.end_poses(earlier))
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
        # A tibia that has shrunk onto the fibula also lies at the knee.
        smaller, larger = sorted(np.linalg.norm(pose[:3, 0]) for pose in poses)
        return bool(np.linalg.norm(centres[0] - centres[1]) < KNEE_GAP_MM and across > 0.6 and smaller > 0.7 * larger)

    if all(trials) and meet([options[0] for options in trials]) and not any(each[0].is_doubtful for each in trials):
        return list(trials)
    options = [list(each) for each in trials]
    for known, sought in ((0, 1), (1, 0)):
        for trial in trials[known][:2]:
            seeds = across_the_knee(seekers[known].prior.model, knee_pose(known, trial), seekers[sought].prior.model)
            options[sought] += seekers[sought].near({KNEE_ENDS[seekers[sought].bone]: seeds})
    if not all(options):
        return options
    apart_cost = 0.5 * max(abs(trial.merit) for each in options for trial in each)
    best = max(product(*options), key=lambda pair: sum(trial.merit for trial in pair) - apart_cost * (not meet(pair)))
    return [[trial] for trial in best]

"""Whether the mirror image of the stated bone explains the views better."""

from collections.abc import Mapping

from spssm.fitting.solving.solver import Placement
from spssm.fitting.start.seeker import Seeker
from spssm.fitting.start.trial import Trial, ranked
from spssm.shape.model import other_side

MIRROR_TURNS_DEG = (-35, 0, 35, 145, 180, 215)
"""A bone is mirrored from side to side, or, after half a turn, from front to back."""
CLOSE = 0.7
"""A rival with this share of the merit is worth a search of its own."""
END_MARGIN = 0.02
"""By how much support one end of the mirror image must be ahead."""


def side_reasons(trials: Mapping[tuple[str, Placement], Trial], side: str) -> list[str]:
    """Swapping two cameras mirrors the bone between them, so the images cannot tell that from a wrong side."""
    pairs: dict[tuple[str, str], tuple[Trial, Trial]] = {}
    for (bone, placement), trial in trials.items():
        # Femur and tibia share their side and their cameras, so one whole bone can settle it for both.
        if any(not part[1] and part[0] != bone and _settles(*pair) for part, pair in pairs.items()):
            continue
        if (bone, placement.fragment) not in pairs and (rival := _mirrored(bone, placement, trial)):
            pairs[bone, placement.fragment] = trial, rival
    other = other_side(side)
    causes = "the side is wrong, two cameras are swapped, or the cameras mirror the world"
    own, mirrored = (sum(pair[which].merit for pair in pairs.values()) for which in (0, 1))
    if mirrored > own:
        if mirrored < 1.15 * own:
            return [f"the images fit a {other} bone as well as a {side} one: {causes}, or the bone is another"]
        return [f"a {other} {' and '.join(dict(pairs.keys()))} would fit the images better than a {side} one: {causes}"]
    return [
        f"the {end} end of the {bone} looks like a {other} one: the cameras of its views may be swapped"
        for (bone, _), (trial, rival) in pairs.items()
        if len(trial.end_scores) == 2
        for end, score in trial.end_scores.items()
        if rival.end_scores.get(end, 0) > score + END_MARGIN
    ]


def _settles(trial: Trial, rival: Trial) -> bool:
    return not trial.is_doubtful and rival.merit < CLOSE * trial.merit


def _mirrored(bone: str, placement: Placement, trial: Trial) -> Trial | None:
    views, prior = trial.fit.views, trial.state.prior
    seeker = Seeker(bone, prior.mirrored(), placement, views)
    # Two ends leave far less doubt about the pose than one.
    turns, most = (MIRROR_TURNS_DEG[1::3], 1) if len(trial.end_scores) == 2 else (MIRROR_TURNS_DEG, 3)
    rivals = seeker.near(Seeker(bone, prior, placement, views).end_poses(trial, turns), most)
    share = rivals[0].merit / max(trial.merit, 1) if rivals else 0
    if share <= 1 and (trial.is_doubtful or share > CLOSE):
        rivals = ranked(rivals + seeker.searched(thorough=False))
    return rivals[0] if rivals else None

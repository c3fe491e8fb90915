from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from spssm.errors import InputError
from spssm.shape.distance import Locator
from spssm.shape.editing.brush import Brush
from spssm.shape.editing.cleanup import Problem, fixed, problems, smoothed, without_islands
from spssm.shape.editing.draft import Draft
from spssm.shape.editing.history import MAX_UNDO_STEPS, History
from spssm.shape.editing.picking import Picker
from spssm.shape.editing.preview import Preview
from spssm.shape.editing.regions import connected_part, enclosed, pieces, plane_side, standard_cuts
from spssm.shape.model_files import shipped_model
from spssm.shape.partition import MAX_SEGMENTS, Partition, border_edges
from spssm.shape.surface import Surface

FEMUR = shipped_model("femur")
MEAN = FEMUR.mean
BALL_MM = 40


@cache
def ball(count=4000):
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    points = BALL_MM * np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])
    return Surface(points, ConvexHull(points).simplices)


@cache
def brush_on(surface):
    return Brush(surface)


def dab(surface, point, radius):
    return brush_on(surface).footprint(Locator(surface).closest(np.array([point], float)), radius)


def arc_to(points, direction):
    return BALL_MM * np.arccos(np.clip(points @ direction / np.linalg.norm(points, axis=1), -1, 1))


def from_front(x, z):
    return np.array([[x, -300.0, z], [x, 300.0, z]])


def blank(surface, extra=1):
    draft = Draft.of(Partition.whole(surface))
    for _ in range(extra):
        draft = draft.with_segment()
    return draft


@pytest.mark.parametrize("radius", [4, 10, 30, 50])
def test_the_brush_is_round_and_its_radius_runs_along_the_surface(radius):
    for direction in np.linalg.qr(np.random.default_rng(radius).normal(size=(3, 3)))[0]:
        footprint = dab(ball(), BALL_MM * direction, radius)
        arcs = arc_to(ball().vertices, direction)
        assert arcs[footprint.vertices].max() <= 1.01 * radius
        assert set(np.flatnonzero(arcs < 0.92 * radius)) <= set(footprint.vertices)
        assert arc_to(footprint.rim.on(ball().vertices), direction) == pytest.approx(radius, rel=0.08)


def test_the_brush_stays_off_the_far_side_of_a_thin_part():
    lens = ball().with_vertices(ball().vertices * (1, 1, 0.02))
    assert (lens.vertices[dab(lens, (0, 0, 5), 20).vertices, 2] > 0).all()


def test_the_brush_does_not_cross_the_notch():
    x, y, z = MEAN.vertices.T
    middle = FEMUR.landmark("notch", MEAN.vertices)[0]
    walls = (z < z.min() + 25) & (y > FEMUR.landmark("lateral_condyle", MEAN.vertices)[1] - 8)
    start = MEAN.vertices[np.where(walls & (x < middle), x, -np.inf).argmax()]
    across = np.flatnonzero(walls & (x > middle))
    radius = np.linalg.norm(MEAN.vertices[across] - start, axis=1).min() + 2
    assert not set(dab(MEAN, start, radius).vertices) & set(across)


@pytest.mark.parametrize("radius", [1, 3, 8])
def test_a_fast_stroke_leaves_no_gap(radius):
    places = Picker(ball()).sweep(from_front(-90, -20), from_front(90, 25), radius / 2)
    painted = np.isin(np.arange(4000), brush_on(ball()).footprint(places, radius).vertices)
    assert len(set(pieces(ball(), painted)[painted])) == 1
    assert np.ptp(ball().vertices[painted, 0]) > 1.8 * BALL_MM
    assert ball().vertices[painted, 1].max() < radius + 2


def test_a_ray_picks_the_first_place_on_it_or_nothing():
    picker = Picker(ball())
    assert picker.pick(from_front(10, 20)).points[0] == pytest.approx((10, -(1100**0.5), 20), abs=0.05)
    assert picker.pick(from_front(50, 0)) is None
    assert picker.sweep(from_front(50, 0), from_front(50, 30), 2) is None


def test_the_neck_cut_takes_the_head_alone_only_if_limited_to_the_connected_part():
    plane, vertex = standard_cuts(FEMUR)["neck"]
    head, preset = plane_side(MEAN, plane, vertex, connected=True), FEMUR.partitions["head"].labels == 0
    assert (head & preset).sum() > 0.85 * (head | preset).sum()
    level = MEAN.vertices[MEAN.vertices[:, 2].argmin()] + (0, 0, 10), np.array([0, 0, 1.0])
    condyle, both = (plane_side(MEAN, level, MEAN.vertices[:, 2].argmin(), limited) for limited in (True, False))
    assert 0 < condyle.sum() < both.sum()


def test_the_mid_shaft_cut_gives_the_halves():
    upper = plane_side(MEAN, *standard_cuts(FEMUR)["mid-shaft"], connected=True)
    assert np.array_equal(upper, FEMUR.partitions["halves"].labels == 0)
    assert list(standard_cuts(shipped_model("tibia"))) == ["mid-shaft"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_closed_curve_encloses_its_smaller_side(order):
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)[::order]
    circle = BALL_MM * np.column_stack([0.6 * np.cos(turns), 0.6 * np.sin(turns), np.full(24, 0.8)])
    inside = enclosed(ball(), (circle @ ball().vertices.T).argmax(axis=1))
    heights = ball().vertices[:, 2]
    assert inside[heights > 33.5].all() and not inside[heights < 30].any()
    with pytest.raises(InputError, match="three points"):
        enclosed(ball(), np.array([5, 5, 9]))


def test_smoothing_shortens_a_ragged_border_and_keeps_its_place():
    noise = np.random.default_rng(0).normal(0, 2, 4000)
    ragged = blank(ball()).assigned(ball().vertices[:, 2] + noise > 10, 1)
    smooth = smoothed(ragged, 6)
    circle = len(border_edges(ball(), ball().vertices[:, 2] > 10))
    assert len(border_edges(ball(), smooth.labels)) < 1.05 * circle < 0.8 * len(border_edges(ball(), ragged.labels))
    assert smooth.areas == pytest.approx(ragged.areas, rel=0.03)


def test_islands_go_to_the_segment_round_them_and_larger_pieces_stay():
    x, _, z = ball().vertices.T
    clean = blank(ball(), 2).assigned(np.abs(z) > 25, 1).assigned(x > 39, 2)
    specked = clean.assigned([0], 0).assigned([x.argmin()], 1)
    assert without_islands(specked, 500).same_as(clean)


def test_each_problem_is_found_and_fixed_in_one_step():
    z = MEAN.vertices[:, 2]
    draft = blank(MEAN, 3).assigned(np.abs(z + 100) < 20, 1).assigned([z.argmax()], 2)
    assert problems(draft) == [Problem("split", 0), Problem("tiny", 2), Problem("empty", 3)]
    for remaining in (2, 1, 0):
        draft = fixed(draft, problems(draft)[0])
        assert len(problems(draft)) == remaining
    assert draft.names == ["whole", "segment 1", "whole 2"]
    assert np.array_equal(draft.labels == 1, np.abs(z + 100) < 20)


@pytest.mark.parametrize("bone", ["femur", "tibia"])
def test_the_presets_have_no_problem(bone):
    assert not any(problems(Draft.of(preset)) for preset in shipped_model(bone).partitions.values())


def test_a_removed_segment_is_shared_by_its_neighbours():
    draft = Draft.of(FEMUR.partitions["default"])
    fewer = draft.removed(2)
    assert {fewer.names[label] for label in fewer.labels[draft.labels == 2]} == {"neck and trochanters", "lower shaft"}
    assert not problems(fewer)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda draft: draft.with_settings(1, name=" whole "), "already called"),
        (lambda draft: draft.with_settings(1, name=" \n"), "1 to 60 characters"),
        (lambda draft: draft.with_settings(1, blend_mm=float("nan")), "0 to 200 mm"),
        (lambda draft: draft.removed(0), "no unlocked neighbour"),
        (lambda draft: draft.with_settings(1, locked=True).merged([0, 1]), "is locked"),
        (lambda draft: blank(draft.surface, MAX_SEGMENTS), "at most 32"),
    ],
)
def test_an_impossible_edit_is_refused_with_its_cause(edit, message):
    with pytest.raises(InputError, match=message):
        edit(blank(ball()))


def test_a_stroke_is_one_step_and_the_history_is_bounded():
    history = History(blank(ball()))
    for vertex in range(5):
        history.record(history.draft.assigned([vertex], 1), gesture="stroke")
    history.record(history.draft.assigned([0], 1))
    assert len(history.past) == 1
    history.undo()
    history.record(history.draft.assigned([7], 1), gesture="stroke")
    assert len(history.past) == 1 and not history.future
    for vertex in range(2 * MAX_UNDO_STEPS):
        history.record(history.draft.assigned([vertex], 1))
    assert len(history.past) == MAX_UNDO_STEPS


def edited(draft, kind, segment, vertex, size):
    surface, count = draft.surface, len(draft.segments)
    segment, point = segment % count, surface.vertices[vertex]
    if kind in ("paint", "erase"):
        under = dab(surface, point, size).vertices
        return draft.assigned(under, segment if kind == "paint" else draft.heirs(draft.labels == segment)[under])
    return {
        "cut": lambda: draft.assigned(plane_side(surface, (point * size / 50, point), vertex, size % 2), segment),
        "fill": lambda: draft.assigned(connected_part(surface, draft.labels, vertex), segment),
        "curve": lambda: draft.assigned(enclosed(surface, (vertex + size * np.arange(4)) % 500), segment),
        "smooth": lambda: smoothed(draft, size),
        "islands": lambda: without_islands(draft, 30 * size),
        "add": draft.with_segment,
        "remove": lambda: draft.removed(segment),
        "merge": lambda: draft.merged([segment, vertex % count]),
        "rename": lambda: draft.with_settings(segment, name=f"segment {size % 4}"),
        "lock": lambda: draft.with_settings(segment, locked=not draft.segments[segment].locked),
        "fix": lambda: next((fixed(draft, problem) for problem in problems(draft)), draft),
    }[kind]()


TOOLS = ["paint", "paint", "erase", "cut", "fill", "curve", "smooth", "islands"]
KINDS = [*TOOLS, "add", "remove", "merge", "rename", "lock", "fix"]
EDITS = st.tuples(st.sampled_from(KINDS), st.integers(0, 7), st.integers(0, 499), st.integers(1, 40))


@given(st.lists(EDITS, min_size=10, max_size=40))
def test_any_edits_keep_a_valid_partition_and_its_locks_and_undo_restores_each_step_exactly(edits):
    history = History(blank(ball(500), 2))
    snapshot = lambda: (history.draft.labels.tobytes(), history.draft.segments)  # noqa: E731
    steps = [snapshot()]
    for edit in edits:
        before = history.draft
        with suppress(InputError):
            history.record(edited(before, *edit))
        after = history.draft
        assert after.partition.labels.shape == (500,) and after.labels.max() < len(after.segments)
        assert after.areas.sum() == pytest.approx(before.areas.sum())
        for segment in set(after.segments) & {segment for segment in before.segments if segment.locked}:
            assert np.array_equal(*(draft.labels == draft.segments.index(segment) for draft in (before, after)))
        if snapshot() != steps[-1]:
            steps.append(snapshot())
    for step in steps[::-1]:
        assert snapshot() == step
        history.undo()
    for step in steps:
        assert snapshot() == step
        history.redo()


def test_the_preview_moves_the_whole_bone_or_one_segment_and_its_band():
    partition = FEMUR.partitions["head"]
    preview = Preview(FEMUR, partition)
    preview.set(None, 1, 3.0)
    preview.set(None, 1, -2.0)
    assert np.abs(preview.vertices - FEMUR.instance(np.array([0, -2.0])).vertices).max() < 1e-3
    preview.set(None, 1, 0.0)
    preview.set(0, 0, 1.0)
    moved = np.linalg.norm(preview.vertices - MEAN.vertices, axis=1) > 1e-3
    assert moved[partition.labels == 0].all()
    assert not moved[MEAN.vertices[:, 2] < MEAN.vertices[:, 2].max() - 90].any()

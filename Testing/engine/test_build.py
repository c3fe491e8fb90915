import numpy as np
import pytest

from spssm.cli import main
from spssm.errors import InputError
from spssm.rigid import procrustes, transform_points
from spssm.shape.build import build_model, training_set
from spssm.shape.deformation import folded_triangles
from spssm.shape.deformities import twisted, with_malunion, with_scaled_head
from spssm.shape.distance import Locator, surface_error
from spssm.shape.matching import recognise
from spssm.shape.model import principal_components
from spssm.shape.model_files import read_model, shipped_model
from spssm.shape.quality import model_quality
from spssm.shape.registration import register_model
from spssm.shape.surface import Surface
from spssm.shape.surface_files import write_surface
from spssm.shape.transfer import transfer_partition
from support.surfaces import ball, one_end, random_bone, random_pose, renumbered, rms

FEMUR = shipped_model("femur")


def saved(folder, surfaces):
    """Each in a pose of its own, and every second one mirrored."""
    for index, surface in enumerate(surfaces):
        write_surface(folder / f"{index}.ply", surface.transformed(random_pose(index, mirrored=index % 2)))
    return folder


def hollowed(lower_end):
    """With a marrow canal 70 mm deep that opens on the cut face."""
    outer = lower_end.part(lower_end.vertices[:, 2] < lower_end.vertices[:, 2].max() - 0.01)
    floor = outer.vertices[:, 2].max() - 70
    wall = outer.with_vertices(outer.vertices - 5 * outer.normals)
    tube = wall.triangles[(outer.vertices[wall.triangles, 2] > floor).all(axis=1)]
    starts, ends = outer.triangles.ravel(), outer.triangles[:, [1, 2, 0]].ravel()
    count = len(outer.vertices)
    on_rim = ~np.isin(starts * count + ends, ends * count + starts)
    first, second = starts[on_rim], ends[on_rim]
    cut_face = np.vstack([np.c_[second, first, first + count], np.c_[second, first + count, second + count]])
    triangles = np.vstack([outer.triangles, cut_face, tube[:, ::-1] + count])
    return Surface(np.vstack([outer.vertices, wall.vertices]), triangles)


@pytest.fixture(scope="module")
def knees(tmp_path_factory):
    ends = [one_end(random_bone("femur", seed), -1, length) for seed, length in enumerate((150, 95, 120))]
    ends[0] = hollowed(ends[0])
    return training_set([saved(tmp_path_factory.mktemp("knees"), ends)])


def test_mixed_sides_and_poses_give_an_upright_left_model_of_the_true_shapes(tmp_path, capsys):
    bones = [random_bone("femur", seed) for seed in range(3)]
    folder = saved(tmp_path, [*(renumbered(bone, seed) for seed, bone in enumerate(bones)), ball()])
    assert main(["build", str(folder), "--out", str(tmp_path / "model.npz")]) == 0
    lines, model = capsys.readouterr().out.splitlines(), read_model(tmp_path / "model.npz")
    assert [line.split()[0] for line in lines[1:4]] == ["left", "right", "left"]
    assert lines[4] == f"Left out {folder / '3.ply'}: it does not look like a femur."
    assert (model.bone, model.side, len(model.modes)) == ("femur", "left", 2)
    assert model.landmarks.keys() == FEMUR.landmarks.keys() and model.partitions.keys() == FEMUR.partitions.keys()
    assert rms(model.mean.vertices, np.mean([bone.vertices for bone in bones], axis=0)) < 1.5
    assert model.mean.volume > 0 and not folded_triangles(model.mean).any()


def test_surfaces_in_correspondence_keep_it(tmp_path):
    bones = [random_bone("tibia", seed) for seed in range(4)]
    training = training_set([saved(tmp_path, bones)])
    assert training.correspondence.reference is None
    assert [each.side for each in training.used] == ["left", "right", "left", "right"]
    for shape, bone in zip(training.shapes, bones, strict=True):
        assert rms(transform_points(procrustes(shape, bone.vertices), shape), bone.vertices) < 1
    without_first = training.model(without=0)
    assert len(without_first.modes) == 2
    assert rms(without_first.mean.vertices, training.shapes[1:].mean(axis=0)) < 0.05


def test_ends_cut_at_differing_heights_give_a_capped_model_of_the_common_part(knees):
    model = knees.model()
    heights = model.mean.vertices[:, 2]
    assert len(knees.used) == 3 and max(each.error_mm for each in knees.used) < 0.3
    assert 85 < np.ptp(knees.shapes[1, :, 2]) < 97 and 9000 < len(heights) <= 10_000
    cap = model.mean.vertices[model.cap]
    _, spreads, axes = np.linalg.svd(cap - cap.mean(axis=0), full_matrices=False)
    assert spreads[2] / np.sqrt(len(cap)) < 0.2 and abs(axes[2, 2]) > 0.98 and cap[:, 2].mean() > heights.max() - 4
    assert 2 * len(model.mean.topology.edges) == 3 * len(model.mean.triangles)
    assert "notch" in model.landmarks and "head_centre" not in model.landmarks
    assert "head" not in model.partitions["default"].names


def test_a_model_of_one_end_registers_to_a_whole_bone_of_the_other_side(knees):
    model, bone = knees.model(), random_bone("femur", 9).transformed(random_pose(9, mirrored=True))
    registered = register_model(model, bone)
    assert Locator(bone).distances(np.delete(registered.vertices, model.cap, axis=0)).mean() < 0.1
    assert np.linalg.norm(model.landmark("notch", registered.vertices) - FEMUR.landmark("notch", bone.vertices)) < 3
    assert registered.volume > 0


def test_another_bone_gets_a_model_without_a_name_or_side(tmp_path, monkeypatch):
    monkeypatch.setattr("spssm.shape.matching.VERTEX_COUNT", 3000)

    def bent(amount):
        x, y, z = ball(20, (0, 0, 0)).vertices.T
        return ball().with_vertices(np.column_stack([0.8 * x + amount * z**2 / 60, 0.5 * y + z**3 / 1000, 2 * z]))

    model = build_model([saved(tmp_path, [renumbered(bent(amount), 10 * amount) for amount in (1, 2)])])
    assert (model.bone, model.side, len(model.modes)) == (None, None, 1)


@pytest.mark.parametrize(
    ("surfaces", "cause"),
    [
        (lambda: [FEMUR.mean], "needs 2 to"),
        (lambda: [FEMUR.mean, FEMUR.mean], "same shape"),
        (lambda: [FEMUR.mean, shipped_model("tibia").mean], "1.ply is a tibia"),
        (lambda: [one_end(FEMUR.mean, end, 120) for end in (1, -1)], "opposite ends"),
        (lambda: [FEMUR.mean.with_vertices(FEMUR.mean.vertices / 10), ball()], "millimetres"),
        (lambda: [FEMUR.mean, FEMUR.mean.with_vertices(FEMUR.mean.vertices / 10)], "all in millimetres"),
    ],
)
def test_a_set_that_makes_no_model_leaves_the_earlier_one(tmp_path, capsys, surfaces, cause):
    (tmp_path / "model.npz").write_text("earlier")
    assert main(["build", str(saved(tmp_path, surfaces())), "--out", str(tmp_path / "model.npz")]) == 2
    assert cause in capsys.readouterr().err and (tmp_path / "model.npz").read_text() == "earlier"


@pytest.mark.parametrize(
    "deform",
    [
        lambda bone: twisted(bone, "left", 60),
        lambda bone: with_scaled_head(bone, "left", 0.8),
        lambda bone: with_malunion(bone, 0.5, 20),
    ],
)
def test_registration_finds_the_same_anatomy_on_a_deformed_femur(deform):
    bone = deform(random_bone("femur", 5)).transformed(random_pose(5, mirrored=True))
    registered = register_model(FEMUR, renumbered(bone, 0))
    assert surface_error(registered, bone) < 0.1 and not folded_triangles(registered).any()
    assert rms(registered.vertices, bone.vertices) < 3


def test_a_bare_shaft_or_a_dumbbell_is_not_recognised():
    x, y, z = ball(25, (0, 0, 0)).vertices.T
    widths = 0.5 + 2 * (z / 25) ** 4
    assert recognise(ball().with_vertices(np.column_stack([x * widths, y * widths, 7 * z]))) is None
    assert recognise(one_end(one_end(FEMUR.mean, 1, 320), -1, 200)) is None


def test_a_partition_follows_the_anatomy_to_another_mesh():
    partition, bone = FEMUR.partitions["anatomical"], random_bone("femur", 3).transformed(random_pose(3, True))
    other = renumbered(bone, 0)
    order = np.random.default_rng(0).permutation(len(bone.vertices))
    assert np.mean(transfer_partition(partition, other).labels == partition.labels[order]) > 0.98
    assert transfer_partition(partition, one_end(FEMUR.mean, -1, 120)).names == ["shaft", "condyles"]
    with pytest.raises(InputError, match="another bone"):
        transfer_partition(partition, shipped_model("tibia").mean)


def test_generalisation_is_what_leaving_each_shape_out_gives():
    shapes = np.array([random_bone("tibia", seed).vertices for seed in range(6)])
    misses = []
    for index, shape in enumerate(shapes):
        model = principal_components(np.delete(shapes, index, axis=0), shipped_model("tibia").mean.triangles)
        misses.append([rms(model.instance(model.coefficients(shape)[:count]).vertices, shape) for count in (1, 3, 5)])
    quality = model_quality(shapes, 5)
    assert quality.generalisation_mm[::2] == pytest.approx(np.mean(misses, axis=0), rel=1e-3)
    assert quality.compactness[-1] == pytest.approx(1) and (quality.specificity_mm > 0).all()

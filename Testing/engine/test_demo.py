import shlex

import numpy as np
import pytest
from scipy.spatial import KDTree

from spssm import InputError, read_surface, shipped_model
from spssm.analysis.examples import SUBJECT, knee_example
from spssm.cli import main
from spssm.shape.distance import surface_error
from spssm.shape.model import BONES
from spssm.shape.training import model_without, training_shape, trusted_subjects
from spssm.storage import read_json


@pytest.mark.parametrize("bone", BONES)
def test_a_model_without_a_subject_can_make_the_others_but_not_that_one(bone):
    model = model_without(SUBJECT, bone)
    misses = {}
    for subject in trusted_subjects():
        shape = training_shape(subject, bone).vertices
        misses[subject] = np.linalg.norm(model.project(shape).vertices - shape, axis=1).mean()
    assert misses.pop(SUBJECT) > 0.5
    assert max(misses.values()) < 0.01
    assert len(model.modes) == len(shipped_model(bone).modes) - 1


def test_an_unknown_subject_is_refused():
    with pytest.raises(InputError, match="no subject"):
        model_without("nobody", "femur")


def test_the_example_knee_has_a_joint_gap():
    femur, tibia = knee_example("right").truth.values()
    assert 3 < KDTree(femur.vertices).query(tibia.vertices)[0].min() < 4
    assert min(femur.volume, tibia.volume) > 0


def test_the_demo_ranks_the_methods_and_its_command_repeats_its_result(tmp_path, capsys):
    out = tmp_path / "démo folder"
    out.mkdir()
    (out / "demo-truth.ply").write_text("mine")
    assert main(["demo", "--out", str(out)]) == 0
    printed = capsys.readouterr().out
    plain, partitioned, ours = (each["error_mm"] for each in read_json(out / "demo.json", "index")["outcomes"])
    assert max(partitioned, ours) < min(0.75 * plain, 2.0)
    assert all(f"{error:.2f} mm" in printed for error in (plain, partitioned, ours))
    assert (out / "earlier-1" / "demo-truth.ply").read_text() == "mine"
    assert main([word.strip('"') for word in shlex.split(printed.splitlines()[-1], posix=False)[1:]]) == 0
    again = surface_error(read_surface(out / "mine" / "femur.ply"), read_surface(out / "demo-truth.ply"))
    assert again == pytest.approx(ours, abs=0.1)

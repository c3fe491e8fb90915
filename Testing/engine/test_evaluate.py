import json
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from spssm.analysis.cohorts.comparisons import matching, paired_tests, summary
from spssm.analysis.cohorts.experiments import EXPERIMENTS
from spssm.analysis.measurements import measure
from spssm.cli import main
from spssm.rigid import procrustes, transform_points
from spssm.shape.distance import surface_error
from spssm.shape.model_files import read_model, shipped_model
from spssm.shape.surface_files import read_surface, write_surface
from support.surfaces import random_bone, random_pose, rms

CONDITIONS = list(EXPERIMENTS["pairs"].conditions)


def knee_fits(errors):
    """From errors by subject, condition and method."""
    return [
        {
            "experiment": "pairs",
            "subject": subject,
            "condition": CONDITIONS[pairs],
            "method": ("two-phase-1", "two-phase")[phase],
            **({"failure": "none found"} if np.isnan(error) else {"error_mm": error, "trusted": error < 1}),
        }
        for (subject, pairs, phase), error in np.ndenumerate(errors)
    ]


def test_paired_tests_and_the_trend_agree_with_scipy():
    errors = np.random.default_rng(0).normal([[1.0], [0.9], [0.7]], 0.1, (6, 3, 2))
    tests = paired_tests(knee_fits(errors))
    (phases,) = matching(tests, within="2 pairs")
    assert phases["p"] == pytest.approx(stats.ttest_rel(errors[:, 1, 1], errors[:, 1, 0]).pvalue, rel=0.01)
    (trend,) = matching(tests, test="linear trend", within="two-phase")
    slopes = np.polyfit([1, 2, 3], errors[:, :, 1].T, 1)[0]
    assert trend["change_mm"] == pytest.approx(slopes.mean(), abs=0.001)
    assert trend["p"] == pytest.approx(stats.ttest_1samp(slopes, 0).pvalue, rel=0.01)


def test_untrusted_fits_count_towards_the_mean_and_failed_ones_are_counted():
    errors = np.full((3, 3, 2), 0.5)
    errors[:2, 0, 1] = np.nan, 2.5
    (row,) = matching(summary(knee_fits(errors), "tibia"), condition="1 pair", method="two-phase")
    assert [row[key] for key in ("fits", "not_trusted", "failed", "mean_mm", "paper_mean_mm")] == [2, 1, 1, 1.5, 0.72]
    assert matching(paired_tests(knee_fits(errors)), within="1 pair")[0]["subjects"] == 2


def test_the_deformities_are_the_first_papers():
    model = shipped_model("femur")
    plain, turned, small, large = (
        measure(model, bone.vertices)
        for bone in (
            model.mean,
            *(make(model.mean, model).truth for make in EXPERIMENTS["deformities"].conditions.values()),
        )
    )
    assert turned["anteversion_deg"].value - plain["anteversion_deg"].value == pytest.approx(30, abs=2)
    sizes = [each["head_diameter_mm"].value / plain["head_diameter_mm"].value for each in (small, large)]
    assert sizes == pytest.approx([0.8, 1.2], abs=0.01)


@pytest.fixture
def tibias(tmp_path):
    for seed in range(6):
        bone = random_bone("tibia", seed).transformed(random_pose(seed, mirrored=True))
        write_surface(tmp_path / "bones" / f"={seed}.ply", bone)
    return tmp_path / "bones"


def test_evaluate_fits_a_bone_that_its_model_has_not_seen(tibias, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["evaluate", str(tibias), "--out", str(out), "--subjects", "1", "--workers", "1"]) == 0
    assert "Did not use two-phase: it needs a model of 21 shapes" in capsys.readouterr().out
    lines = (out / "fits.csv").read_text(encoding="utf-8").splitlines()[1:]
    assert len(lines) == 3 and all("\"'=" in line and float(line.split(",")[4]) < 1.5 for line in lines)
    assert len(ElementTree.parse(out / "pairs.svg").findall("{*}circle")) == 3

    (subject,) = out.glob("work/*/0")
    model, (tested,) = read_model(subject / "model.npz"), json.loads((out / "evaluation.json").read_text())["subjects"]
    assert len(model.modes) == 4
    assert surface_error(read_surface(subject / "bone.ply"), model.mean) < 6
    for seed in range(6):
        shape = random_bone("tibia", seed).vertices
        shape = transform_points(procrustes(shape, model.mean.vertices), shape)
        assert (rms(model.project(shape).vertices, shape) > 1) == (tested == f"={seed}.ply")


def test_a_second_copy_of_a_tested_bone_is_refused(tibias, tmp_path, capsys):
    write_surface(tibias / "copy.ply", random_bone("tibia", 2))
    assert main(["evaluate", str(tibias), "--out", str(tmp_path / "out")]) == 2
    assert "the same bone" in capsys.readouterr().err


def test_too_few_bones_are_refused_with_the_number_that_is_needed(tibias, tmp_path, capsys):
    assert main(["evaluate", str(next(tibias.iterdir())), "--out", str(tmp_path / "out")]) == 2
    assert "at least 3" in capsys.readouterr().err

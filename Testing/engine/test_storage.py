"""What a bad place to write, a full disk or a damaged file can and cannot do."""

import io
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from spssm import InputError, read_surface
from spssm.cli import main
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.calibration.results import write_calibrations
from spssm.shape.model_files import shipped_model
from spssm.shape.surface_files import write_surface
from spssm.storage import read_archive, refuse_replacing, staged_folder, write_archive

FEMUR = shipped_model("femur").mean


@pytest.mark.parametrize(
    "command",
    [
        "reconstruct study.json --out taken",
        "demo --out taken/demo",
        "batch . --out taken",
        "build . --out taken/model.npz",
        "build . --out taken",
        "calibrate taken --grid --out taken",
        "simulate taken --side left --bones femur --out taken",
        "study taken taken --side left --bones femur --out study.json --mayacam taken",
        "study a b --frames 0 --side left --bones femur --out taken",
    ],
)
def test_an_output_that_is_another_file_is_refused_before_any_work(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("taken").write_text("mine")
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "taken is a file" in line or "--out names" in line
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_read_only_folder_is_refused_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)  # No folder is read-only to root.
    assert main(["reconstruct", "study.json", "--out", str(tmp_path / "new")]) == 2
    assert f"{tmp_path} is read-only" in capsys.readouterr().err


def test_a_closed_pipe_ends_in_one_line(tmp_path, monkeypatch, capsys):
    class ClosedPipe(io.StringIO):
        def flush(self):
            raise BrokenPipeError

    monkeypatch.setattr("spssm.cli.demo.run", lambda options: 0)
    monkeypatch.setattr(sys, "stdout", ClosedPipe())
    assert main(["demo", "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "pipe" in line
    assert sys.stdout.closed


def test_a_wrong_option_ends_in_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["study", "a.png", "--side", "middle"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "--side" in line


def test_batch_says_that_a_file_is_no_folder(tmp_path, capsys):
    assert main(["batch", __file__, "--out", str(tmp_path)]) == 2
    assert "is a file" in capsys.readouterr().err


def test_a_shipped_phantom_is_named_in_any_letter_case():
    assert np.array_equal(read_phantom("Cage"), read_phantom("cage"))


def test_a_calibration_does_not_replace_a_study_of_its_name(tmp_path):
    (tmp_path / "knee.json").write_text('{"views": []}')
    with pytest.raises(InputError, match="not a calibration"):
        write_calibrations(tmp_path, [SimpleNamespace(shot=SimpleNamespace(name="knee"))])


def test_a_folder_in_the_way_of_one_file_stops_all(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="it is a folder"), staged_folder(tmp_path) as scratch:
        for name in "ab":
            (scratch / name).touch()
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_full_disk_leaves_the_earlier_surface(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "femur.ply").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(OSError):
            write_surface(tmp_path / "femur.ply", FEMUR)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_output_that_is_an_input_under_another_name_is_refused(tmp_path):
    (tmp_path / "bone.ply").touch()
    (tmp_path / "femur.ply").hardlink_to(tmp_path / "bone.ply")
    refuse_replacing([tmp_path / "bone.ply"], [tmp_path / "tibia.ply"])
    with pytest.raises(InputError, match="is an input"):
        refuse_replacing([tmp_path / "bone.ply"], [tmp_path / "femur.ply"])


def test_an_archive_with_any_byte_changed_reads_the_same_or_is_refused(tmp_path):
    file, values = tmp_path / "model.npz", np.arange(5)
    write_archive(file, "model", 1, {}, {"values": values})
    content, refused = file.read_bytes(), 0
    for at in range(len(content)):
        file.write_bytes(content[:at] + bytes([content[at] ^ 0x41]) + content[at + 1 :])
        try:
            assert all(np.array_equal(each, values) for each in read_archive(file, "model", 1)[1].values())
        except InputError:
            refused += 1
    assert refused > len(content) / 2


def test_a_picture_named_as_a_mesh_is_refused(tmp_path):
    (tmp_path / "femur.vtk").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    with pytest.raises(InputError, match="not a surface"):
        read_surface(tmp_path / "femur.vtk")


def test_a_path_prints_on_a_pipe_of_any_code_page(tmp_path, monkeypatch):
    write_surface(tmp_path / "femur.ply", FEMUR)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    options = ["--side", "left", "--bones", "femur", "--size", "64", "64", "--out", str(tmp_path / "Łódź")]
    assert main(["simulate", str(tmp_path / "femur.ply"), *options]) == 0


def test_a_misspelt_bone_is_refused_when_the_study_is_made(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["simulate", "bone.ply", "--side", "left", "--bones", "femer", "--out", "study"])
    assert "femer" in capsys.readouterr().err

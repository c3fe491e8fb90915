"""What a kill, Ctrl-C or a locked file at any moment of writing can and cannot do."""

import json
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from spssm.staging import scratch_folder, swap_in
from support import REPOSITORY

OLD = {"femur.ply": "old", "tibia.ply": "old", "report.json": "old"}
NEW = {"femur.ply": "new", "overlay-1.png": "new", "report.json": "new"}
MOVES = len(OLD) + len(NEW)
WRITER = f"""
import signal, sys
from pathlib import Path
from spssm.staging import scratch_folder, swap_in

# A job that a shell put in the background starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
moves_left, rename = int(sys.argv[2]), Path.rename

def pausing_rename(source, target):
    global moves_left
    moves_left -= 1
    if moves_left == -1:
        print(flush=True)
        sys.stdin.read()
    return rename(source, target)

Path.rename = pausing_rename
with scratch_folder(Path(sys.argv[1])) as scratch:
    for name, text in {NEW}.items():
        (scratch / name).write_text(text)
    swap_in(scratch, kept=["tibia.ply"])
"""


def contents(folder):
    return {file.name: file.read_text() for file in folder.glob("*") if file.is_file()}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def paused_writer(folder, moves):
    fill(folder, OLD | {"notes.txt": "mine"})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-S", "-c", WRITER, folder, str(moves)]
    writer = subprocess.Popen(command, cwd=REPOSITORY / "SPSSMReconstruction", **pipes)
    assert writer.stdout.readline()
    return writer


@pytest.mark.parametrize("moves", range(MOVES))
def test_a_kill_loses_nothing_and_mixes_nothing_and_the_next_run_tidies_up(tmp_path, moves):
    with paused_writer(tmp_path, moves) as writer:
        (writer.kill if moves % 2 else writer.terminate)()
        writer.wait()
    left, shelved = contents(tmp_path), contents(tmp_path / "earlier-1")
    assert left.pop("notes.txt") == "mine"
    assert len(set(left.values())) <= 1 and ("report.json" not in left or left == OLD)
    assert left | shelved == OLD or shelved == OLD
    with scratch_folder(tmp_path):
        pass
    assert contents(tmp_path) == NEW | {"notes.txt": "mine"} and contents(tmp_path / "earlier-1") == OLD
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(sys.platform == "win32", reason="a test cannot send Ctrl-C there")
def test_ctrl_c_puts_the_earlier_result_back(tmp_path):
    with paused_writer(tmp_path, MOVES - 1) as writer:
        writer.send_signal(signal.SIGINT)
    assert contents(tmp_path) == OLD | {"notes.txt": "mine"} and len(list(tmp_path.iterdir())) == 4


def test_the_scratch_of_a_run_that_lives_is_left_alone(tmp_path):
    (tmp_path / ".spssm-notes").mkdir()
    with paused_writer(tmp_path, 0), scratch_folder(tmp_path):
        assert len(list(tmp_path.glob(".spssm-*"))) == 3
    assert contents(tmp_path) == NEW | {"notes.txt": "mine"} and contents(tmp_path / "earlier-1") == {
        "tibia.ply": "old"
    }
    assert [path.name for path in tmp_path.glob(".*")] == [".spssm-notes"]


@pytest.mark.parametrize("failing", range(MOVES))
def test_a_file_that_cannot_move_leaves_the_folder_as_it_was(tmp_path, monkeypatch, failing):
    moves, rename = count(), Path.rename

    def held_open_on_windows(source, target):
        if next(moves) == failing:
            raise PermissionError(source)
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", held_open_on_windows)
    fill(tmp_path, OLD)
    with pytest.raises(PermissionError), scratch_folder(tmp_path) as scratch:
        fill(scratch, NEW)
        swap_in(scratch, kept=["tibia.ply"])
    assert contents(tmp_path) == OLD and len(list(tmp_path.iterdir())) == 3


def test_leftovers_move_nothing_outside_their_folder(tmp_path):
    work = tmp_path / "out" / ".spssm-0"
    (work / "new").mkdir(parents=True)
    fill(tmp_path, {"notes.txt": "mine", work / "new" / "a": "", work / "moves": json.dumps([["../notes.txt", "a"]])})
    with scratch_folder(work.parent):
        assert contents(tmp_path) == {"notes.txt": "mine"} and not work.exists()

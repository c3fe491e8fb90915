import csv
import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spssm.analysis.cohorts import batch
from spssm.analysis.cohorts.jobs import Workers, run_jobs
from spssm.analysis.cohorts.spreadsheets import write_table
from spssm.cli import main
from support.cohorts import kill_a_worker, loopback_cluster, write_small_study
from support.toy_jobs import squares


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_a_job_that_fails_or_kills_its_worker_spoils_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    answers = list(run_jobs(squares(tmp_path, [1, "crash", 2, "text", 3], pause=0.05), Workers(2)))
    by_key = dict(answers)
    assert len(answers) == len(by_key) == 5
    assert [by_key[number] for number in (1, 2, 3)] == [{"square": n * n, "threads": "1"} for n in (1, 2, 3)]
    assert "died" in by_key["crash"]["error"] and "TypeError" in by_key["text"]["error"]
    assert os.environ["OPENBLAS_NUM_THREADS"] == "8"


def test_an_interrupted_run_resumes_and_repeats_only_what_changed(tmp_path):
    jobs = squares(tmp_path, range(6))
    run = run_jobs(jobs, Workers(1))
    next(run), next(run), run.close()
    times = [jobs[number].record.stat().st_mtime_ns for number in (0, 1)]
    assert not jobs[5].record.exists()
    jobs[1] = replace(jobs[1], inputs="other")
    assert sorted(answer["square"] for _, answer in run_jobs(jobs, Workers(1))) == [0, 1, 4, 9, 16, 25]
    assert [jobs[number].record.stat().st_mtime_ns == times[number] for number in (0, 1)] == [True, False]


def test_a_dask_cluster_that_loses_a_worker_gives_each_answer_once(tmp_path):
    pytest.importorskip("distributed")
    answers = []
    with loopback_cluster() as cluster:
        for key, answer in run_jobs(squares(tmp_path, range(100), 0.02), Workers(scheduler=cluster.scheduler_address)):
            answers.append((key, answer["square"]))
            if len(answers) == 30:
                kill_a_worker(cluster)
    assert sorted(answers) == [(number, number**2) for number in range(100)]


def test_a_batch_lists_every_study_once_and_resumes(tmp_path):
    studies, out = tmp_path / "études", tmp_path / "études" / "out"
    write_small_study(studies / "=1+1.json", 0)
    (studies / "cut.JSON").write_text('{"side": "le')
    (studies / "camera.json").write_text('{"projection": []}')
    command = ["batch", str(studies), "--out", str(out), "--workers", "1"]
    out.mkdir()
    (out / "results.csv").write_text("my own table")
    assert main(command) == 2
    good, bad = table(out / "results.csv")
    assert (good["study"], good["status"], bad["study"], bad["status"]) == ("'=1+1", "trusted", "cut", "failed")
    assert "not valid JSON" in bad["reasons"] and "tibia_length_mm: no view shows" in good["withheld"]
    low, width, high = (float(good[f"tibia_plateau_width_mm{end}"]) for end in ("_low", "", "_high"))
    assert 60 < low < width < high < 100
    assert (out / "earlier-1" / "results.csv").read_text() == "my own table"

    (studies / "cut.JSON").unlink()
    written = (out / "=1+1" / "tibia.ply").stat().st_mtime_ns
    assert main(command) == 0
    assert table(out / "results.csv") == [good] and (out / "=1+1" / "tibia.ply").stat().st_mtime_ns == written

    mask = studies / "=1+1-1-tibia.png"
    before, rows_midway = mask.stat(), []
    mask.write_bytes(bytes(before.st_size))
    os.utime(mask, ns=(before.st_atime_ns, before.st_mtime_ns))
    batch.run_batch(studies, out, {}, Workers(1), on_row=lambda *_: rows_midway.extend(table(out / "results.csv")))
    assert [row["status"] for row in (*rows_midway, *table(out / "results.csv"))] == ["not run", "failed"]
    assert not (out / "=1+1" / "tibia.ply").exists() and (out / "=1+1" / "earlier-1" / "tibia.ply").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "no study"),
        (["--workers", "0"], "workers"),
        (["--method", "best"], "unknown method"),
        (["--partition", "haed"], "halves, head"),
        (["--pattern", "."], "names no files"),
    ],
)
def test_a_batch_that_cannot_start_says_why_and_writes_nothing(tmp_path, capsys, options, cause):
    assert main(["batch", str(tmp_path), "--out", str(tmp_path / "out"), *options]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_studies_of_one_name_in_different_folders_stay_apart(tmp_path):
    for name in ("a/study.json", "b/study.json", "b/masked.json", ".trash/study.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"views": []}')
    assert list(batch.find_studies(tmp_path, "study.json")) == ["a/study", "b/study"]


@given(st.text('=+-@ \t\r\n",;a1é'), st.floats(-1e6, 1e6))
def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path_factory, text, number):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_table(path, ("text", "number"), [{"text": text, "number": number}])
    (row,) = table(path)
    assert not row["text"].lstrip().startswith(tuple("=+-@"))
    assert row["text"].removeprefix("'") == text and float(row["number"]) == number

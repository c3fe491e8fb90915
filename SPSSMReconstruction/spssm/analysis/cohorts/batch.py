"""Every study in a folder, reconstructed into a folder each and one table."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from spssm import __version__
from spssm.analysis.cohorts.jobs import Answer, Job, Workers, fingerprint, run_jobs
from spssm.analysis.cohorts.spreadsheets import write_table
from spssm.analysis.folders import digest, indexed_folder, set_aside
from spssm.analysis.inputs import input_files, protect_inputs
from spssm.analysis.measurements import DEFINITIONS
from spssm.analysis.results.output import REPORT, write_results
from spssm.errors import InputError, about
from spssm.fitting.choices import NO_PARTITION
from spssm.fitting.methods import method_named
from spssm.fitting.reconstruction import reconstruct
from spssm.shape.model import BONES
from spssm.shape.model_files import read_model, read_partition, shipped_model
from spssm.storage import output_folder, read_json

MAX_STUDIES = 100_000
TABLE = "results.csv"
TRUSTED, NOT_TRUSTED, FAILED, NOT_RUN = "trusted", "not trusted", "failed", "not run"
_REPORT_DIGEST = "report_sha256"
_NUMBERS = [(bone, each.key) for bone, own in DEFINITIONS.items() for each in own if each.key != "head_centre_mm"]
COLUMNS = (
    *("study", "status", "reasons", "side", "method"),
    *(f"{bone}_{key}{end}" for bone, key in _NUMBERS for end in ("", "_low", "_high")),
    *("withheld", "notes"),
)


def run_batch(
    folder: Path,
    out: Path,
    choices: Mapping[str, Any],
    workers: Workers,
    pattern: str = "*.json",
    on_row: Callable[[Answer, int, int], None] | None = None,
) -> list[Answer]:
    """The table's rows. `choices` are `reconstruct`'s; `on_row` gets each row, how many are done and of how many."""
    out, choices = output_folder(out).resolve(), _checked(**choices)
    jobs = {name: _job(study, out / name, choices) for name, study in find_studies(folder, pattern).items()}
    out.mkdir(parents=True, exist_ok=True)
    for job in jobs.values():
        if job.record.is_file() and not _describes_folder(job):
            job.record.unlink()
    rows = {name: {"study": name} | (job.recorded() or {"status": NOT_RUN}) for name, job in jobs.items()}
    # Were this run killed, the table of an earlier one would pass for its own.
    _write_rows(out, rows)
    try:
        for done, (name, answer) in enumerate(run_jobs(jobs, workers), 1):
            rows[name] |= {"status": FAILED, "reasons": answer["error"]} if "error" in answer else answer
            if on_row:
                on_row(rows[name], done, len(jobs))
    finally:
        _write_rows(out, rows)
    return list(rows.values())


def find_studies(folder: Path, pattern: str) -> dict[str, Path]:
    """By name, which is the path below `folder` without `.json`. A file that is not JSON counts, and will fail."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: give the folder that holds the studies")
    if not folder.is_dir():
        raise InputError(f"folder of studies not found: {folder}")
    if not Path(pattern).name:
        raise InputError(f"the pattern {pattern!r} names no files: write it like *.study.json")
    studies = {}
    for file in sorted(folder.rglob("*")):
        path = file.relative_to(folder)
        wanted = Path(str(path).lower()).match(pattern.lower()) and file.suffix.lower() == ".json"
        if wanted and not any(part.startswith(".") for part in path.parts) and _may_be_a_study(file):
            name = path.with_suffix("").as_posix()
            studies[path.as_posix() if name in studies else name] = folder.resolve() / path
        if len(studies) > MAX_STUDIES:
            raise InputError(f"{folder} holds more than {MAX_STUDIES} studies")
    if not studies:
        raise InputError(f"{folder} holds no study named like {pattern}")
    return studies


def _may_be_a_study(file: Path) -> bool:
    try:
        content = read_json(file, "study")
    except (InputError, OSError):
        return file.is_file()
    return bool(content.keys() & {"views", "bones"}) and "trusted" not in content


def _checked(
    models: Mapping[str, Path] | None = None, partition: str | None = None, method: str = "default"
) -> dict[str, Any]:
    """A bad choice stops the run before it fails every study."""
    method_named(method)
    models = models or {}
    chosen = [read_model(models[bone]) if bone in models else shipped_model(bone) for bone in {*BONES, *models}]
    presets = sorted({NO_PARTITION, *(name for model in chosen for name in model.partitions)})
    partition_file = None if partition in (None, *presets) else Path(str(partition)).resolve()
    if partition_file:
        with about(f"--partition is none of {', '.join(presets)}"):
            read_partition(partition_file)
    return {
        "models": {bone: file.resolve() for bone, file in models.items()},
        "partition": partition_file or partition,
        "method": method,
    }


def _job(study: Path, out: Path, choices: Mapping[str, Any]) -> Job:
    work = partial(_reconstruct, study, out, choices)
    try:
        return Job(work, out / ".done", fingerprint(choices, input_files(study, choices)))
    except OSError as error:
        # A file that cannot be read fails its own study, and no other.
        return Job(work, out / ".done", str(error))


def _describes_folder(job: Job) -> bool:
    """Whether the record is of these inputs, and the report beside it is still the one that it was made from."""
    row = job.recorded()
    return row is not None and row.get(_REPORT_DIGEST) == digest(job.record.with_name(REPORT))


def _write_rows(out: Path, rows: Mapping[str, Answer]) -> None:
    with indexed_folder(out, "batch.json") as (scratch, index):
        index |= {"version": 1, "spssm": __version__}
        write_table(scratch / TABLE, COLUMNS, rows.values())


def _reconstruct(study: Path, out: Path, choices: Mapping[str, Any]) -> Answer:
    protect_inputs(study, choices, out)
    try:
        report = write_results(reconstruct(study, **choices), out)
    except Exception:
        if out.is_dir():
            set_aside(out, REPORT)
        raise
    row = {
        _REPORT_DIGEST: digest(out / REPORT),
        "status": TRUSTED if report["trusted"] else NOT_TRUSTED,
        "reasons": "; ".join(report["reasons"]),
        "side": report["side"],
        "method": report["method"],
        "withheld": "; ".join(
            f"{bone}_{key}: {why}" for bone, own in report["withheld"].items() for key, why in own.items()
        ),
        "notes": "; ".join(report["notes"]),
    }
    for bone, key in _NUMBERS:
        if bone in report["bones"]:
            column = f"{bone}_{key}"
            row[column] = report["measurements"][bone][key]
            row[f"{column}_low"], row[f"{column}_high"] = report["intervals"][bone][key] or (None, None)
    return row

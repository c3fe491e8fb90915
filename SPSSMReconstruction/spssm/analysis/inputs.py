"""The files that a reconstruction reads: to tell when they have changed, and to keep its results off them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from spssm.errors import InputError
from spssm.imaging.study_files import named_files
from spssm.shape.model import BONES
from spssm.storage import refuse_replacing

_RESULT_PATTERNS = (
    *("report.json", "report.html", "overlay-*.png"),
    *(f"{bone}{end}" for bone in BONES for end in (".ply", "-proximal.ply", "-distal.ply", "-uncertainty.vtp")),
)


def input_files(study: Path, choices: Mapping[str, Any]) -> list[Path]:
    """The study, all that it names, and the models and partition among the `choices` of `reconstruct`."""
    files = [study, *choices["models"].values()]
    if choices["partition"]:
        files.append(Path(choices["partition"]))
    # The fit will say what is wrong with such a study.
    with suppress(InputError, OSError):
        files += named_files(study)
    return [file for file in files if file.is_file()]


def protect_inputs(study: Path, choices: Mapping[str, Any], out: Path) -> None:
    results = [file for pattern in _RESULT_PATTERNS for file in out.glob(pattern)]
    refuse_replacing(input_files(study, choices), results)

"""A patient's 3D femur or tibia from calibrated X-rays. See docs/python.md."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `spssm --help` and Slicer's start stay quick.
_HOMES = {
    "Camera": "imaging.camera",
    "InputError": "errors",
    "Study": "imaging.study",
    "View": "imaging.study",
    "build_model": "shape.build",
    "read_model": "shape.model_files",
    "read_study": "imaging.study_files",
    "read_surface": "shape.surface_files",
    "reconstruct": "fitting.reconstruction",
    "shipped_model": "shape.model_files",
    "write_model": "shape.model_files",
    "write_results": "analysis.results.output",
    "write_study": "imaging.study_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spssm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"spssm.{_HOMES[name]}"), name)

"""Imports run one way, and the engine needs only what Slicer bundles."""

import ast
import subprocess
import sys

import pytest

from support import REPOSITORY

ENGINE = REPOSITORY / "SPSSMReconstruction" / "spssm"
LAYERS = ("shape", "imaging", "fitting", "analysis", "cli")
BUNDLED = {"numpy", "scipy", "vtkmodules", "SimpleITK", "pydicom", "PIL", "spssm", *sys.stdlib_module_names}
OPTIONAL = {"distributed", "dask"}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_none_above_it(layer):
    above = tuple(f"spssm.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    found = [(file.name, name) for file in (ENGINE / layer).rglob("*.py") for name in imports(file)]
    assert found
    assert [(file, name) for file, name in found if name.startswith(above)] == []


def test_the_engine_imports_only_what_slicer_bundles():
    packages = {name.split(".")[0] for file in ENGINE.rglob("*.py") for name in imports(file)}
    assert packages - BUNDLED - OPTIONAL == set()


def test_help_loads_no_numerical_library():
    script = "import sys, spssm.cli\ntry: spssm.cli.main(['--help'])\nfinally: print('numpy' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "reconstruct" in printed and printed.endswith("False\n")

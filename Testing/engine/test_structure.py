"""Imports run one way, from panels to scene code to the engine, and the engine needs only what Slicer bundles."""

import ast
import subprocess
import sys

import pytest

from support import REPOSITORY

ENGINE = REPOSITORY / "SPSSMReconstruction" / "spssm"
LAYERS = ("shape", "imaging", "fitting", "analysis", "cli")
FITTING_PARTS = ("shapes", "views", "solving", "start", "published")
BUNDLED = {"numpy", "scipy", "vtkmodules", "SimpleITK", "pydicom", "PIL", "spssm", *sys.stdlib_module_names}
OPTIONAL = {"distributed", "dask"}
RECONSTRUCTION = REPOSITORY / "SPSSMReconstruction" / "SPSSMReconstructionLib"
EDITOR = REPOSITORY / "SPSSMPartitionEditor" / "SPSSMPartitionEditorLib"
NEEDS_THE_DESKTOP = {"qt", "ctk", "SPSSMReconstruction", "SPSSMPartitionEditor"}


def imports(file):
    """Dotted names, those inside functions too. `from a import b` gives `a.b`."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_through(parts, files):
    """The imports of these files whose dotted name has one of these parts."""
    found = [(file.name, name) for file in files for name in imports(file)]
    assert found
    return [(file, name) for file, name in found if set(parts) & set(name.split(".")[:2])]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_none_above_it(layer):
    assert imports_through(LAYERS[LAYERS.index(layer) + 1 :], (ENGINE / layer).rglob("*.py")) == []


@pytest.mark.parametrize("part", FITTING_PARTS)
def test_a_part_of_the_fit_imports_none_that_comes_later(part):
    later = {*FITTING_PARTS[FITTING_PARTS.index(part) + 1 :], "methods", "reconstruction", "sides", "verdict"}
    names = [name.split(".") for file in (ENGINE / "fitting" / part).glob("*.py") for name in imports(file)]
    assert names
    assert [name for name in names if name[:2] == ["spssm", "fitting"] and name[2] in later] == []


def test_what_the_layers_share_imports_none_of_them():
    assert imports_through(LAYERS, ENGINE.glob("[!_]*.py")) == []


@pytest.mark.parametrize("library", [RECONSTRUCTION, EDITOR], ids=lambda folder: folder.name)
def test_scene_code_imports_no_qt_and_no_panel(library):
    assert imports_through({*NEEDS_THE_DESKTOP, "panels", "self_tests"}, library.glob("*.py")) == []
    assert imports_through({"self_tests"}, library.glob("panels/*.py")) == []


def test_the_reconstruction_library_stands_without_the_editor():
    assert imports_through({EDITOR.name}, RECONSTRUCTION.glob("*.py")) == []


def test_the_engine_imports_only_what_slicer_bundles_and_never_slicer():
    packages = {name.split(".")[0] for file in ENGINE.rglob("*.py") for name in imports(file)}
    assert packages - BUNDLED - OPTIONAL == set()


def test_help_loads_no_numerical_library():
    script = "import sys, spssm.cli\ntry: spssm.cli.main(['--help'])\nfinally: print('numpy' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "reconstruct" in printed and printed.endswith("False\n")

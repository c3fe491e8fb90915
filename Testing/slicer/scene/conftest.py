"""Scene code against the real MRML of slicer-core: `make test-scene`.

No Python file may lie directly in Testing/slicer, since slicer-core would import it as a part of `slicer`.
"""

import pytest

pytest.importorskip("slicer_core", reason="slicer-core is not in this environment: run `make test-scene`")

import slicer


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


@pytest.fixture
def reopened(tmp_path):
    """Saves a scene as .mrb and reads it into a new one."""

    def reopen(scene):
        path, fresh = str(tmp_path / "scène 1.mrb"), slicer.vtkMRMLScene()
        assert scene.WriteToMRB(path)
        assert fresh.ReadFromMRB(path, True)
        return fresh

    return reopen

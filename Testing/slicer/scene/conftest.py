"""Scene code against the real MRML of slicer-core: `make test-scene`.

No Python file may lie directly in Testing/slicer, since slicer-core would import it as a part of `slicer`.
"""

import pytest

pytest.importorskip("slicer_core", reason="slicer-core is not in this environment: run `make test-scene`")

import slicer


@pytest.fixture
def new_scene(tmp_path):
    """Makes scenes with the module logics that register Slicer's node classes."""
    alive = []

    def make():
        scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        transfers, cache = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
        cache.SetRemoteCacheDirectory(str(tmp_path / "cache"))
        transfers.SetCacheManager(cache)
        scene.SetDataIOManager(transfers)
        application.SetHomeDirectory(str(tmp_path))
        application.SetMRMLScene(scene)
        for name, kind in (
            ("Colors", slicer.vtkSlicerColorLogic),
            ("Markups", slicer.vtkSlicerMarkupsLogic),
            ("Segmentations", slicer.vtkSlicerSegmentationsModuleLogic),
        ):
            logic = kind()
            logic.SetMRMLApplicationLogic(application)
            application.SetModuleLogic(name, logic)
            logic.SetMRMLScene(scene)
            alive.append(logic)
        alive.append(application)
        return scene

    yield make
    alive.clear()


@pytest.fixture
def scene(new_scene):
    return new_scene()


@pytest.fixture
def reopened(new_scene, tmp_path):
    """Saves a scene as .mrb and reads it into a new one."""

    def reopen(scene):
        path, fresh = str(tmp_path / "scène 1.mrb"), new_scene()
        assert scene.WriteToMRB(path)
        assert fresh.ReadFromMRB(path, True)
        return fresh

    return reopen

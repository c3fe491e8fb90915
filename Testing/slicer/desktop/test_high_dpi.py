"""The partition editor's brush on a screen with two device pixels to each of Qt's."""

import pytest

from support.desktop import SLICER, run_slicer

SCRIPT = (
    "from SPSSMPartitionEditorLib.self_tests import scenarios; scenarios.run(scenarios.transform_and_second_view); "
    "print('painted at scale', round(slicer.util.mainWindow().devicePixelRatioF()))"
)


@pytest.mark.skipif(not SLICER, reason="no desktop Slicer: set SLICER, or put it on the PATH")
def test_painting_is_right_on_a_high_dpi_screen(monkeypatch):
    monkeypatch.setenv("QT_SCALE_FACTOR", "2")
    run = run_slicer("--python-code", SCRIPT)
    assert run.returncode == 0 and "painted at scale 2" in run.stdout, run.stdout

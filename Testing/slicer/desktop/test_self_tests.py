"""Each module's self-tests in desktop Slicer: `$SLICER`, or `Slicer` on the PATH."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import REPOSITORY
from support.desktop import MODULES, SLICER, run_slicer

pytestmark = pytest.mark.skipif(not SLICER, reason="no desktop Slicer: set SLICER, or put it on the PATH")

SELF_TESTS = "import slicer.testing; slicer.testing.runUnitTest([], '{}')"
PAINTING = (
    "from SPSSMPartitionEditorLib.self_tests import scenarios as s; s.User.play(s.transform_and_second_view); "
    "print('painted at scale', round(slicer.util.mainWindow().devicePixelRatioF()))"
)


@pytest.fixture(scope="module")
def runs():
    """Two at a time, since a Slicer that waits for its fit leaves a core idle."""
    with ThreadPoolExecutor(2) as pool:
        started = {module: pool.submit(run_slicer, "--python-code", SELF_TESTS.format(module)) for module in MODULES}
        yield started | {"high DPI": pool.submit(run_slicer, "--python-code", PAINTING, screen_scale=2)}


@pytest.mark.parametrize("module", MODULES)
def test_every_self_test_runs_and_passes(runs, module):
    source, run = (REPOSITORY / module / f"{module}.py").read_text("utf-8"), runs[module].result()
    assert run.returncode == 0, run.stdout
    # Slicer's runner also passes when it finds no test.
    ran = set(re.findall(r"^test_\w+(?= \()", run.stdout, re.MULTILINE))
    assert len(ran) == len(re.findall(r"^    def test_", source, re.MULTILINE)) > 0, run.stdout


def test_painting_is_right_with_two_device_pixels_to_each_of_qts(runs):
    run = runs["high DPI"].result()
    assert run.returncode == 0 and "painted at scale 2" in run.stdout, run.stdout

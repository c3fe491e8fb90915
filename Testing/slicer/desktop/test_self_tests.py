"""Each module's self-tests in desktop Slicer: `$SLICER`, or `Slicer` on the PATH."""

import re

import pytest

from support import REPOSITORY
from support.desktop import MODULES, SLICER, run_slicer


@pytest.mark.skipif(not SLICER, reason="no desktop Slicer: set SLICER, or put it on the PATH")
@pytest.mark.parametrize("module", MODULES)
def test_every_self_test_runs_and_passes(module):
    expected = len(
        re.findall(r"^    def test_", (REPOSITORY / module / f"{module}.py").read_text("utf-8"), re.MULTILINE)
    )
    run = run_slicer("--python-code", f"import slicer.testing; slicer.testing.runUnitTest([], '{module}')")
    assert run.returncode == 0, run.stdout
    # Slicer's runner also passes when it finds no test.
    ran = set(re.findall(r"^test_\w+(?= \()", run.stdout, re.MULTILINE))
    assert len(ran) == expected > 0, run.stdout

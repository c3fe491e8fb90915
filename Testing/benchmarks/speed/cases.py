"""One feature at one size, and the part of its timing that runs inside Python or Slicer."""

import json
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.features import FEATURES

MARK = "TIMED "
FACTOR = 10
USUAL = "usual"


class Case(NamedTuple):
    name: str
    size: str
    """`USUAL`, or the dimension that is multiplied."""
    cache: str

    def feature(self, out):
        given = Path(self.cache, f"{self.name}-{self.size}")
        return FEATURES[self.name](given, Path(out), {} if self.size == USUAL else {self.size: FACTOR})

    def make_inputs(self):
        feature = self.feature(self.cache)
        if not (made := feature.given / ".made").exists():
            feature.given.mkdir(parents=True, exist_ok=True)
            feature.make()
            made.touch()


def timed(case, work):
    """Print when `work` began and ended, for the process that watches this one's memory."""
    began = time.time()
    work()
    print(MARK + json.dumps([case, began, time.time()]), flush=True)


def in_python(*fields):
    case = Case(*fields)
    with tempfile.TemporaryDirectory() as out:
        timed(case, case.feature(out).python)


def in_slicer(cases):
    """All in one session, since Slicer's start takes longer than most of them."""
    import slicer

    slicer.util.selectModule("SPSSMReconstruction")
    logic = slicer.util.getModuleLogic("SPSSMReconstruction")
    for case in map(Case._make, cases):
        slicer.mrmlScene.Clear()
        with tempfile.TemporaryDirectory() as out:
            steps = case.feature(out).slicer(logic)
            try:
                next(steps)
                slicer.app.processEvents()
                timed(case, lambda steps=steps: (next(steps, None), slicer.app.processEvents()))
            except Exception:
                traceback.print_exc()

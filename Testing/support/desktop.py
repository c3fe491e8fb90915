"""Desktop Slicer, run from tests, benchmarks and the screenshot script."""

import os
import shutil
import subprocess
import sys

from support import REPOSITORY

SLICER = os.environ.get("SLICER") or shutil.which("Slicer")
MODULES = ("SPSSMReconstruction", "SPSSMPartitionEditor")
MODULE_FOLDERS = tuple(REPOSITORY / name for name in MODULES)


def run_slicer(*arguments, folders=MODULE_FOLDERS, timeout=3600, screen_scale=1):
    """With these module folders and default settings, on a virtual screen if there is no real one."""
    command = [SLICER, "--no-splash", "--testing", *map(str, arguments)]
    if folders:
        command += ["--additional-module-paths", *map(str, folders)]
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1000x24", *command]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    return subprocess.run(command, env=os.environ | {"QT_SCALE_FACTOR": str(screen_scale)}, timeout=timeout, **output)

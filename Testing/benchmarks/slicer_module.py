"""What the reconstruction module costs in desktop Slicer: at start-up, in responsiveness, and against the command."""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MARK = "RESULT "


def in_slicer(repeats):
    """Runs inside Slicer."""
    import qt
    import slicer

    from spssm import write_model, write_study
    from SPSSMReconstructionLib.self_tests.driver import Driver

    for example in ("femur", "knee"):
        with tempfile.TemporaryDirectory() as scratch:
            user = Driver(Path(scratch))
            user.press(getattr(user.open("images"), f"{example}ExampleButton"))
            study = user.logic.study()
            write_study(user.folder / "study.json", study)
            command = [sys.executable, "-m", "spssm", "reconstruct", user.folder / "study.json", "--out", scratch]
            for bone in study.bones:
                write_model(user.folder / f"{bone}.npz", user.logic.model(bone)[1])
                command += ["--model", f"{bone}={user.folder / bone}.npz"]
            rows = []
            for _ in range(repeats):
                button, ticks, timer = user.open("fit").fitButton, [], qt.QTimer()
                user.settle(1)
                timer.connect("timeout()", lambda ticks=ticks: ticks.append((time.perf_counter(), time.thread_time())))
                ticks.append((time.perf_counter(), time.thread_time()))
                timer.start(5)
                button.click()
                user.wait_until(lambda user=user: not user.workflow.bar.busy)
                panel = time.perf_counter() - ticks[0][0]
                user.settle(0.5)
                timer.stop()
                began = time.perf_counter()
                subprocess.run(
                    command, cwd=Path(slicer.modules.spssmreconstruction.path).parent, capture_output=True, check=True
                )
                gaps = [max(b[clock] - a[clock] for a, b in itertools.pairwise(ticks)) for clock in (0, 1)]
                rows.append((panel, time.perf_counter() - began, *gaps))
            panel, command_line, gap, busy = map(statistics.median, zip(*rows, strict=True))
            print(
                f"{MARK}{example}: panel {panel:.2f} s, command line {command_line:.2f} s; "
                f"longest pause of the interface {gap:.3f} s ({busy:.3f} s of its thread's CPU)"
            )


def start_up():
    """Runs inside a Slicer without the module, and loads it the way that start-up does."""
    import qt
    import slicer

    path = Path(__file__).parents[2] / "SPSSMReconstruction" / "SPSSMReconstruction.py"
    factory, began, busy = slicer.app.moduleManager().factoryManager(), time.perf_counter(), time.thread_time()
    factory.registerModule(qt.QFileInfo(str(path)))
    factory.loadModules([path.stem])
    slicer.modules.SPSSMReconstructionInstance.register()
    print(f"{MARK}start-up: {time.perf_counter() - began:.3f} s ({time.thread_time() - busy:.3f} s of CPU)")


def main():
    from support.desktop import MODULE_FOLDERS, run_slicer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    for call, folders in (*[("['start_up']()", ())] * repeats, (f"['in_slicer']({repeats})", MODULE_FOLDERS)):
        run = run_slicer("--python-code", f"import runpy; runpy.run_path({__file__!r}){call}", folders=folders)
        if run.returncode:
            sys.exit(run.stdout)
        print(*(line.removeprefix(MARK) for line in run.stdout.splitlines() if line.startswith(MARK)), sep="\n")


if __name__ == "__main__":
    main()

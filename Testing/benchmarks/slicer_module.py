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
EXAMPLES = ["femur", "knee"]


def timed_fit(user):
    """Seconds for a fit in the panel, and the longest pause between two turns of the interface, by clock and by CPU."""
    import qt

    button, ticks, timer = user.open("fit").fitButton, [], qt.QTimer()

    def tick():
        ticks.append((time.perf_counter(), time.thread_time()))

    user.settle(1)
    timer.connect("timeout()", tick)
    tick()
    timer.start(5)
    user.press(button)
    seconds = time.perf_counter() - ticks[0][0]
    user.settle(0.5)
    timer.stop()
    return seconds, *(max(b[clock] - a[clock] for a, b in itertools.pairwise(ticks)) for clock in (0, 1))


def timed_command(user):
    import slicer

    from spssm import write_model, write_study

    study, folder = user.logic.study(), Path(tempfile.mkdtemp(dir=user.folder))
    write_study(folder / "study.json", study)
    command = [sys.executable, "-m", "spssm", "reconstruct", folder / "study.json", "--out", folder / "out"]
    for bone in study.bones:
        write_model(folder / f"{bone}.npz", user.logic.model(bone)[1])
        command += ["--model", f"{bone}={folder / bone}.npz"]
    began = time.perf_counter()
    subprocess.run(command, cwd=Path(slicer.modules.spssmreconstruction.path).parent, capture_output=True, check=True)
    return time.perf_counter() - began


def in_slicer(repeats, studies):
    """Runs inside Slicer."""
    from SPSSMReconstructionLib.self_tests.driver import Driver

    for study in studies:
        with tempfile.TemporaryDirectory() as scratch:
            user = Driver(Path(scratch))
            if study in EXAMPLES:
                user.press(getattr(user.open("images"), f"{study}ExampleButton"))
            else:
                user.logic.loadStudy(study)
            rows = [(*timed_fit(user), timed_command(user)) for _ in range(repeats)]
            panel, pause, busy, command_line = map(statistics.median, zip(*rows, strict=True))
            print(
                f"{MARK}{study}: panel {panel:.2f} s, command line {command_line:.2f} s; "
                f"longest pause of the interface {pause:.3f} s ({busy:.3f} s of its thread's CPU)"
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
    parser.add_argument("studies", nargs="*", type=Path, help="study files to fit in place of the examples")
    options = parser.parse_args()
    studies = [str(path.resolve()) for path in options.studies] or EXAMPLES
    fits = f"['in_slicer']({options.repeats}, {studies})", MODULE_FOLDERS
    for call, folders in (*[("['start_up']()", ())] * options.repeats, fits):
        run = run_slicer("--python-code", f"import runpy; runpy.run_path({__file__!r}){call}", folders=folders)
        if run.returncode:
            sys.exit(run.stdout)
        print(*(line.removeprefix(MARK) for line in run.stdout.splitlines() if line.startswith(MARK)), sep="\n")


if __name__ == "__main__":
    main()

"""How quick the partition editor is, without drawing: `python -m benchmarks.editing`, in the `scene` environment.

A brush move is timed from the view's mouse event to the recoloured mesh and the moved cursor.
"""

import time

import numpy as np
import slicer

from spssm.shape.model_files import shipped_model
from SPSSMPartitionEditorLib.partition_node import add_partition_node
from SPSSMPartitionEditorLib.session import Session
from SPSSMPartitionEditorLib.tools import Paint
from support.surfaces import finer_model
from support.views import View, application

PIXELS_PER_MM = 3
STROKES = ((8, 10), (8, 100), (25, 10))
"""The brush's radius in mm, and the mouse's step in pixels."""


def milliseconds(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return 1000 * (time.process_time() - start)


def spread(times):
    return f"median {np.median(times):.1f} ms, 95th percentile {np.percentile(times, 95):.1f} ms"


def measure(model):
    scene = slicer.vtkMRMLScene()
    logics = application(scene)
    session = Session(add_partition_node(scene, model, model.partitions["default"], "partition"))
    session.open()
    session.use(Paint(session))
    view = View(session, logics[0], (1000, 1400))
    view.look_at(np.zeros(3), distance=1400 / PIXELS_PER_MM / 2 / np.tan(np.radians(15)))
    print(f"{len(model.mean.vertices)} vertices")
    print(f"  first move, which prepares the brush: {milliseconds(view.send, 'MouseMove', (500, 700)):.0f} ms")
    for session.radius_mm, step in STROKES:
        moves, ends = [], []
        while len(moves) < 100:
            session.select((session.selected + 1) % 5)
            view.send("LeftButtonPress", (500, 200))
            moves += [milliseconds(view.send, "MouseMove", (500, y)) for y in range(200 + step, 1201, step)]
            ends.append(milliseconds(view.send, "LeftButtonRelease", (500, 1200)))
        print(f"  brush of {session.radius_mm} mm, {step} pixels a move: {spread(moves)}; release {max(ends):.0f} ms")
    for name, segment in (("whole bone", None), ("one segment", 0)):
        first, *later = (milliseconds(session.set_mode, segment, 1, value) for value in np.linspace(-3, 3, 61))
        print(f"  preview slider, {name}: {spread(later)}; first {first:.0f} ms")
    view.close()


def main():
    femur = shipped_model("femur")
    measure(femur)
    measure(finer_model(femur, 200_000))


if __name__ == "__main__":
    main()

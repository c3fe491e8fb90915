import time

import numpy as np
import pytest

from spssm import InputError, shipped_model
from SPSSMReconstructionLib.frames import read_surface_node, write_surface_node
from SPSSMReconstructionLib.jobs import TURN_S, Job
from SPSSMReconstructionLib.stored_files import store_model, stored_model


def test_a_job_returns_the_engines_value():
    assert (
        Job("spssm.shape.model_files:shipped_model", {"bone": "tibia"}, done=lambda model: model.bone).wait() == "tibia"
    )


def test_bad_input_to_a_job_arrives_as_one_line():
    with pytest.raises(InputError, match="no model is shipped for 'rib'"):
        Job("spssm.shape.model_files:shipped_model", {"bone": "rib"}).wait()


def test_a_crash_in_a_job_names_its_cause():
    with pytest.raises(ChildProcessError, match="TypeError"):
        Job("spssm.shape.model_files:shipped_model", {}).wait()


def test_a_cancelled_job_delivers_nothing_and_leaves_nothing():
    events = []
    job = Job("spssm.shape.model_files:shipped_model", {"bone": "tibia"}, events.append, ended=lambda: events.append(0))
    job.cancel()
    assert job._process.wait(60) != 0
    assert not job.poll()
    assert events == [0]
    assert not job._folder.exists()


def test_a_long_delivery_is_spread_over_many_polls():
    def done(model):
        for _ in range(3):
            time.sleep(TURN_S)
            yield
        return model.bone

    job, turns = Job("spssm.shape.model_files:shipped_model", {"bone": "tibia"}, done), 0
    while job.poll():
        turns += job.delivery is not None
        time.sleep(0.01)
    assert turns == 3 and job.result == "tibia"


def test_a_saved_scene_holds_surfaces_in_ras_and_each_model_once(scene, reopened):
    model, node = shipped_model("femur"), scene.AddNewNodeByClass("vtkMRMLModelNode", "mean")
    write_surface_node(node, model.mean)
    assert np.allclose(node.GetPolyData().GetPoint(0), model.mean.vertices[0] * (-1, -1, 1))
    stored = store_model(scene, model, "femur")
    assert store_model(scene, stored_model(stored), "again") is stored
    fresh = reopened(scene)
    assert np.allclose(read_surface_node(fresh.GetFirstNodeByName("mean")).vertices, model.mean.vertices, atol=1e-3)
    assert np.array_equal(stored_model(fresh.GetFirstNodeByName("femur")).modes, model.modes)

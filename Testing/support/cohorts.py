"""Small studies in numbers, and a Dask cluster on loopback to run them on."""

import logging
import os
import signal
from contextlib import contextmanager

from spssm.analysis.setups import shots_around, simulated_study
from spssm.imaging.study_files import write_study
from support.surfaces import random_bone


def write_small_study(path, seed):
    """The upper end of a random tibia in two small views, with masks."""
    tibia = random_bone("tibia", seed)
    shots = shots_around((0, 0, tibia.vertices[:, 2].max() - 60), (0, 90), (128, 192), field_mm=170, distance_mm=800)
    write_study(path, simulated_study({"tibia": tibia}, "left", shots, masks=True, seed=seed))


@contextmanager
def loopback_cluster():
    """Two worker processes of one thread each."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


def kill_a_worker(cluster):
    os.kill(cluster.workers[0].pid, getattr(signal, "SIGKILL", signal.SIGTERM))

"""Jobs that cost nothing, in a module that worker processes can import."""

import os
import time
from functools import partial

from spssm.analysis.cohorts.jobs import Job


def square(number, pause=0.0):
    time.sleep(pause)
    if number == "crash":
        os._exit(1)
    return {"square": number**2, "threads": os.environ.get("OPENBLAS_NUM_THREADS")}


def squares(folder, numbers, pause=0.0):
    return {number: Job(partial(square, number, pause), folder / f"{number}.json", "same") for number in numbers}
